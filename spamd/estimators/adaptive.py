"""The default estimator: two Laplace-smoothed counts for each feature and label.

One counts examples. The other adds up their surprise: how wrong the model was about each, as far
as it believed the label. The scoring page of the manual gives the formulas.
"""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Indices, compiled, compiled_nogil, inner
from spamd.estimators.authors import add_records, doubt_by_records
from spamd.estimators.bars import HIGHEST, OTHER, Bars, bars_of, plain_totals, spam_bar
from spamd.estimators.base import Estimator, Flags, Floats, LookUp, Scores, Totals
from spamd.estimators.corrections import apply_corrections, mostly_labelled, undisputed
from spamd.estimators.table import Counts
from spamd.estimators.weighing import weights_of
from spamd.features.fingerprint import HASHES
from spamd.features.keys import FAMILY, PLACE, Features
from spamd.features.passages import passages_of, with_a_middle
from spamd.features.tokenizer import AUTHOR, FIRST_DISGUISE, SUBJECT_PAIRS, SUBJECT_WORDS, TOKENS, tokenize
from spamd.message.document import Document
from spamd.text.words import Tokens
from spamd.weight import UNIT, Weight

_PLAIN_WEIGHT, _PLAIN_ALPHA, _PLAIN_BALANCE = 0.733, 0.4, 1.15
_SURPRISE_WEIGHT, _SURPRISE_ALPHA, _SURPRISE_BALANCE = 4.0, 1.75, 0.62
_LENGTH_EXPONENT, _SUBJECT_WEIGHT, _FEW = 0.52, 3.0, 3
_DISGUISE = 0.5
_KNOWN = 1024
_SPAM_AT_AN_END, _SPAM_WITHIN = 2.4, 5.5  # a long text has many inner passages, and some look bad by chance
_SPAM_IN_THE_MIDDLE, _SPAM_IN_A_RARE_LENGTH = 2.0, 1.0
_LONG, _RARE_LENGTH, _UNUSUAL_LENGTH = 200, 0.015, 0.05
_PASSAGES = (24, 48, 96, 192)  # in features
# A passage's damping, with the features of a whole message. Rounded, since NumPy's last digit depends on the CPU,
# and a loop is compiled again when a constant differs.
_ALONE = ((np.arange(2000) + 7.0) ** _LENGTH_EXPONENT).astype(np.float32).astype(np.float64)


class _Terms:
    """What scoring needs that changes only with the totals. A batch of one would spend a fifth of its time on it."""

    def __init__(self, estimator: Estimator, totals: Totals) -> None:
        settings, labels, self.examples = estimator.settings, len(estimator.labels), np.array(totals.counted)
        alpha, surprise = settings.alpha, totals.columns[labels:]
        scales = [share**_PLAIN_BALANCE / (_PLAIN_ALPHA * alpha) for share in _balance(plain_totals(totals))]
        scales += [share**_SURPRISE_BALANCE / (UNIT * _SURPRISE_ALPHA * alpha) for share in _balance(surprise)]
        self.scales = np.array(scales)
        """What a count is worth in each column."""
        self.known = np.zeros((2 * labels, _KNOWN), np.int32), np.zeros((2 * labels, _KNOWN))
        """For each column, some counts by their last bits, and their terms. This spares most logarithms."""
        self.maturity = 1 - _FEW / (_FEW + min(totals.counted) + 1)
        self.prior = np.log(self.examples + alpha) if settings.prior == "learnt" else np.zeros(labels)
        self.bars = bars_of(totals, estimator.spam, estimator.cut_off)


class Adaptive(Estimator):
    weighs = True
    _latest: tuple[list[int], _Terms] | None = None

    def features(self, documents: Sequence[Document]) -> Features:
        return tokenize(documents, self.salt)

    def likelihood(self, features: Features, counts: Counts, totals: Totals) -> tuple[Floats, Floats]:
        terms = self._terms(totals)
        given = counts, features.offsets, features.spans, terms.scales, *terms.known, terms.maturity
        return _evidence(*given, self.spam), terms.prior

    def correct(self, features: Features, counts: Counts, evidence: Floats, prior: Floats) -> None:
        _correct(counts, features.offsets, features.spans, evidence, prior, self.spam, self.cut_off)

    def doubt(self, features: Features, counts: Counts, scores: Scores, totals: Totals) -> Flags:
        terms = self._terms(totals)
        given = counts, features.offsets, features.spans, *scores[:3], terms.examples
        return _doubt(*given, self.spam, terms.bars, terms.scales, terms.maturity)

    def called_normal(self, features: Features, counts: Counts) -> Flags:
        return mostly_labelled(counts, features.offsets, self.normal)

    def look_closer(self, features: Features, scores: Scores, look_up: LookUp, totals: Totals) -> None:
        tokens = cast("Tokens", features.tokens)
        if self.spam >= 0 and len(long := with_a_middle(tokens.tallies, scores.winners, scores.unsure, self.spam)):
            passages, owners = passages_of(tokens, long, self.salt)
            evidence, _ = self.likelihood(passages, look_up(passages), totals)
            _doubt_passages(evidence, passages.offsets, owners, scores.winners, self.spam, scores.unsure)

    def weigh(
        self, features: Features, counts: Counts, scores: Scores, totals: Totals, labels: Indices, new: Flags
    ) -> list[Weight]:
        return weights_of(features, counts, scores, totals, labels, new, self.spam)

    def _terms(self, totals: Totals) -> _Terms:
        key = [*totals.examples, *totals.columns, *totals.counted, *totals.with_one_band]
        if not (latest := self._latest) or latest[0] != key:
            self._latest = latest = key, _Terms(self, totals)
        return latest[1]


def _balance(totals: list[int]) -> list[float]:
    """What a count is worth under each label, if every label had an equal share of all counts."""
    return [(sum(totals) + len(totals)) / ((total + 1) * len(totals)) for total in totals]


@inner
def _damping(spans: Indices, start: int, end: int) -> float:
    while spans[end - 1, FAMILY] >= FIRST_DISGUISE:  # a disguise does not dilute what it hid
        end -= 1
    return float(float(end - start) ** -_LENGTH_EXPONENT)


@inner
def _family_weight(family: int) -> float:
    return _SUBJECT_WEIGHT if SUBJECT_WORDS <= family <= SUBJECT_PAIRS else 1.0


@compiled_nogil
def _evidence(
    counts: Counts,
    offsets: Indices,
    spans: Indices,
    scales: Floats,
    known: Counts,
    terms: Floats,
    maturity: float,
    spam: int,
) -> Floats:
    """Relative to the first label, which spares its logarithms."""
    labels, known_counts, known_terms = len(scales) // 2, known.reshape(-1), terms.reshape(-1)

    def term(feature: int, column: int) -> float:
        count = counts[feature, np.uint64(column)]  # unsigned: Numba then skips its test for a negative index
        at = np.uint64(column * _KNOWN + (count & _KNOWN - 1))
        if known_counts[at] != count:
            weight = _PLAIN_WEIGHT if column < labels else _SURPRISE_WEIGHT
            known_counts[at], known_terms[at] = count, weight * math.log(1 + count * scales[column])
        return float(known_terms[at])

    evidence = np.zeros((len(counts), labels))
    for message in range(len(offsets) - 1):
        start, end = offsets[message], offsets[message + 1]
        damping = maturity * _damping(spans, start, end)
        while spans[end - 1, FAMILY] >= AUTHOR:  # neither an author nor a fingerprint is a word
            end -= 1
        for label in range(1, labels):
            for feature in range(np.uint32(start), np.uint32(end)):
                plain = term(feature, label) - term(feature, 0)
                surprise = term(feature, labels + label) - term(feature, labels)
                evidence[feature, label] = (plain + surprise) * damping * _family_weight(spans[feature, FAMILY])
    if spam >= 0:
        _suspect_disguises(evidence, counts, offsets, spans, spam)
    return evidence


@inner
def _suspect_disguises(evidence: Floats, counts: Counts, offsets: Indices, spans: Indices, spam: int) -> None:
    """A disguise speaks for spam before any example has it, and until other labels' examples do."""
    for message in range(len(offsets) - 1):
        at = offsets[message + 1] - 1
        while spans[at, FAMILY] >= FIRST_DISGUISE:
            if spans[at, FAMILY] < AUTHOR:
                evidence[at, spam] += _DISGUISE / (1 + counts[at, : counts.shape[1] // 2].sum() - counts[at, spam])
            at -= 1


@compiled
def _correct(
    counts: Counts, offsets: Indices, spans: Indices, evidence: Floats, prior: Floats, spam: int, cut_off: float
) -> None:
    if spam >= 0:
        add_records(counts, offsets, spans, evidence, spam)
    standing = prior.copy()
    standing[spam] -= cut_off
    apply_corrections(counts, offsets, spans, evidence, standing)


@compiled_nogil
def _doubt(
    counts: Counts,
    offsets: Indices,
    spans: Indices,
    evidence: Floats,
    posteriors: Floats,
    winners: Indices,
    examples: NDArray[np.int64],
    spam: int,
    bars: Bars,
    scales: Floats,
    maturity: float,
) -> Flags:
    unsure, labels, sums = np.zeros(len(winners), np.bool_), posteriors.shape[1], np.empty(len(counts) + 1)
    for message, winner in enumerate(winners):
        start, end = offsets[message], offsets[message + 1] - HASHES
        odds = math.log(posteriors[message, winner] / (1 - posteriors[message, winner]))
        if winner != spam:
            unsure[message] = odds <= bars[OTHER]
        elif odds <= bars[HIGHEST]:  # few are, so only their plain counts are summed by themselves
            rival, plain = 1 if spam == 0 else 0, 0.0
            for label in range(labels):
                rival = label if label != spam and posteriors[message, label] > posteriors[message, rival] else rival
            for at in range(start, end - (spans[end - 1, FAMILY] >= AUTHOR)):
                ratio = (1 + counts[at, spam] * scales[spam]) / (1 + counts[at, rival] * scales[rival])
                plain += math.log(ratio) * _family_weight(spans[at, FAMILY])
            plain *= _PLAIN_WEIGHT * maturity * _damping(spans, start, end)
            unsure[message] = odds <= spam_bar(bars, plain, undisputed(counts, end, spam))
        if not unsure[message] and spam >= 0 and winner != spam and end - start >= 2 * _PASSAGES[0]:
            total, body, as_long, undamp = 0.0, 0, 0, float(end - start) ** _LENGTH_EXPONENT
            # Unsigned, here and below: Numba then skips its test for a negative index.
            for at in range(np.uint32(start), np.uint32(end)):
                sums[np.uint32(at - start)] = total
                total += undamp * (evidence[at, np.uint32(spam)] - evidence[at, np.uint32(winner)])
                body += spans[at, PLACE] >= 0
                as_long += counts[at, winner] if spans[at, FAMILY] == TOKENS else 0
            sums[end - start] = total
            unsure[message] = _hides_spam(sums[: end - start + 1], body, as_long / examples[winner])
    if spam >= 0:
        doubt_by_records(counts, offsets, spans, winners, spam, unsure)
    return unsure


@inner
def _hides_spam(sums: Floats, body: int, as_long: float) -> bool:
    """Padding can outvote a spam, but cannot change what its passage would score alone.

    ``as_long`` is the share of the winner's examples that are about as long. Where few are, less is suspect.
    """
    found, within = False, _SPAM_AT_AN_END if as_long < _UNUSUAL_LENGTH else _SPAM_WITHIN
    within = _SPAM_IN_A_RARE_LENGTH if body >= _LONG and as_long < _RARE_LENGTH else within
    for size in range(1, min(body // 2, len(_ALONE)) if body >= 2 * _PASSAGES[0] else 0):
        found |= max(sums[size], sums[body] - sums[np.uint64(body - size)]) > _SPAM_AT_AN_END * _ALONE[size]
    for size in _PASSAGES:
        bar = within * _ALONE[size - 7]
        for start in range(len(sums) - size if len(sums) > 2 * size else 0):
            found |= sums[np.uint64(start + size)] - sums[start] > bar
    return found


@compiled
def _doubt_passages(
    evidence: Floats, offsets: Indices, owners: Indices, winners: Indices, spam: int, unsure: Flags
) -> None:
    """Each passage is judged alone, and together with a few before it."""
    sums = np.zeros(len(offsets))
    for passage, owner in enumerate(owners):
        start, end, own = offsets[passage], offsets[passage + 1], 0.0
        for at in range(start, end):
            own += evidence[at, spam] - evidence[at, winners[owner]]
        sums[passage + 1] = sums[passage] + own * float(end - start) ** _LENGTH_EXPONENT
        for first in range(max(passage - 7, 0), passage + 1):
            together = (sums[passage + 1] - sums[first]) / _ALONE[end - offsets[first]]
            unsure[owner] |= owners[first] == owner and together > _SPAM_IN_THE_MIDDLE
