"""The default estimator: two Laplace-smoothed counts for each feature and label.

One counts examples. The other adds up their surprise: how wrong the model was about each, as far
as it believed the label. The scoring page of the manual gives the formulas.
"""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Indices, compiled, inner
from spamd.estimators.authors import add_records, doubt_by_records
from spamd.estimators.bars import Bars, bars_of, plain_totals, spam_bar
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
_SPAM_AT_AN_END, _SPAM_WITHIN = 2.4, 5.5  # a long text has many inner passages, and some look bad by chance
_SPAM_IN_THE_MIDDLE, _SPAM_IN_A_RARE_LENGTH = 2.0, 1.0
_LONG, _RARE_LENGTH, _UNUSUAL_LENGTH = 200, 0.015, 0.05
_PASSAGES = (24, 48, 96, 192)  # in features
_ALONE = (np.arange(2000) + 7.0) ** _LENGTH_EXPONENT  # a passage's damping, with the features of a whole message


class Adaptive(Estimator):
    weighs = True

    def features(self, documents: Sequence[Document]) -> Features:
        return tokenize(documents, self.salt)

    def likelihood(self, features: Features, counts: Counts, totals: Totals) -> tuple[Floats, Floats]:
        learnt = self.settings.prior == "learnt"
        prior = np.log(np.array(totals.counted) + self.settings.alpha) if learnt else np.zeros(len(self.labels))
        evidence = _evidence(counts, features.offsets, features.spans, self._scales(totals), _maturity(totals))
        if self.spam >= 0:
            _suspect_disguises(evidence, counts, features.offsets, features.spans, self.spam)
        return evidence, prior

    def correct(self, features: Features, counts: Counts, evidence: Floats, prior: Floats) -> None:
        if self.spam >= 0:
            add_records(counts, features.offsets, features.spans, evidence, self.spam)
        standing = prior.copy()
        standing[self.spam] -= self.cut_off
        apply_corrections(counts, features.offsets, features.spans, evidence, standing)

    def doubt(self, features: Features, counts: Counts, scores: Scores, totals: Totals) -> Flags:
        bars, scales = bars_of(totals, self.spam, self.cut_off), self._scales(totals)
        given = counts, features.offsets, features.spans, *scores[:3], np.array(totals.counted)
        unsure = _doubt(*given, self.spam, bars, scales, _maturity(totals))
        if self.spam >= 0:
            doubt_by_records(counts, features.offsets, features.spans, scores.winners, self.spam, unsure)
        return unsure

    def called_normal(self, features: Features, counts: Counts) -> Flags:
        return mostly_labelled(counts, features.offsets, self.normal)

    def look_closer(self, features: Features, scores: Scores, look_up: LookUp, totals: Totals) -> None:
        tokens = cast("Tokens", features.tokens)
        if self.spam >= 0 and len(long := with_a_middle(tokens.tallies, scores.winners, scores.unsure, self.spam)):
            passages, owners = passages_of(tokens, long, self.salt)
            evidence = _evidence(
                look_up(passages), passages.offsets, passages.spans, self._scales(totals), _maturity(totals)
            )
            _doubt_passages(evidence, passages.offsets, owners, scores.winners, self.spam, scores.unsure)

    def weigh(
        self, features: Features, counts: Counts, scores: Scores, totals: Totals, labels: Indices, new: Flags
    ) -> list[Weight]:
        return weights_of(features, counts, scores, totals, labels, new, self.spam)

    def _scales(self, totals: Totals) -> Floats:
        """What a count is worth in each column."""
        alpha, surprise = self.settings.alpha, totals.columns[len(self.labels) :]
        scales = [share**_PLAIN_BALANCE / (_PLAIN_ALPHA * alpha) for share in _balance(plain_totals(totals))]
        scales += [share**_SURPRISE_BALANCE / (UNIT * _SURPRISE_ALPHA * alpha) for share in _balance(surprise)]
        return np.array(scales)


def _balance(totals: list[int]) -> list[float]:
    """What a count is worth under each label, if every label had an equal share of all counts."""
    return [(sum(totals) + len(totals)) / ((total + 1) * len(totals)) for total in totals]


def _maturity(totals: Totals) -> float:
    return 1 - _FEW / (_FEW + min(totals.counted) + 1)


@inner
def _damping(spans: Indices, start: int, end: int) -> float:
    while spans[end - 1, FAMILY] >= FIRST_DISGUISE:  # a disguise does not dilute what it hid
        end -= 1
    return float(float(end - start) ** -_LENGTH_EXPONENT)


@inner
def _family_weight(family: int) -> float:
    return _SUBJECT_WEIGHT if SUBJECT_WORDS <= family <= SUBJECT_PAIRS else 1.0


@compiled
def _evidence(counts: Counts, offsets: Indices, spans: Indices, scales: Floats, maturity: float) -> Floats:
    """Relative to the first label, which spares its logarithms."""
    labels = len(scales) // 2

    def term(column: int, count: int) -> float:
        return (_PLAIN_WEIGHT if column < labels else _SURPRISE_WEIGHT) * math.log(1 + count * float(scales[column]))

    # Most counts are small, so a large batch takes their logarithms once.
    known = np.zeros((len(scales), 1 + min(len(counts) // 16, 1023)))
    for column in range(len(scales)):
        for count in range(1, known.shape[1]):
            known[column, count] = term(column, count)

    def looked_up(column: int, count: int) -> float:
        return float(known[column, np.uint32(count)]) if count < known.shape[1] else term(column, count)

    evidence = np.zeros((len(counts), labels))
    for message in range(len(offsets) - 1):
        start, end = offsets[message], offsets[message + 1]
        damping = maturity * _damping(spans, start, end)
        while spans[end - 1, FAMILY] >= AUTHOR:  # neither an author nor a fingerprint is a word
            end -= 1
        for label in range(1, labels):
            for feature in range(np.uint32(start), np.uint32(end)):
                plain = looked_up(label, counts[feature, label]) - looked_up(0, counts[feature, 0])
                surprise = looked_up(labels + label, counts[feature, labels + label]) - looked_up(
                    labels, counts[feature, labels]
                )
                evidence[feature, label] = (plain + surprise) * damping * _family_weight(spans[feature, FAMILY])
    return evidence


@compiled
def _suspect_disguises(evidence: Floats, counts: Counts, offsets: Indices, spans: Indices, spam: int) -> None:
    """A disguise speaks for spam before any example has it, and until other labels' examples do."""
    for message in range(len(offsets) - 1):
        at = offsets[message + 1] - 1
        while spans[at, FAMILY] >= FIRST_DISGUISE:
            if spans[at, FAMILY] < AUTHOR:
                evidence[at, spam] += _DISGUISE / (1 + counts[at, : counts.shape[1] // 2].sum() - counts[at, spam])
            at -= 1


@compiled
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
    unsure, labels = np.zeros(len(winners), np.bool_), posteriors.shape[1]
    for message, winner in enumerate(winners):
        start, end = offsets[message], offsets[message + 1] - HASHES
        odds = math.log(posteriors[message, winner] / (1 - posteriors[message, winner]))
        if winner != spam:
            unsure[message] = odds <= bars.other
        elif odds <= bars.highest:  # few are, so only their plain counts are summed by themselves
            rival, plain = 1 if spam == 0 else 0, 0.0
            for label in range(labels):
                rival = label if label != spam and posteriors[message, label] > posteriors[message, rival] else rival
            for at in range(start, end - (spans[end - 1, FAMILY] >= AUTHOR)):
                ratio = (1 + counts[at, spam] * scales[spam]) / (1 + counts[at, rival] * scales[rival])
                plain += math.log(ratio) * _family_weight(spans[at, FAMILY])
            plain *= _PLAIN_WEIGHT * maturity * _damping(spans, start, end)
            unsure[message] = odds <= spam_bar(bars, plain, undisputed(counts, end, spam))
        if not unsure[message] and spam >= 0 and winner != spam and end - start >= 2 * _PASSAGES[0]:
            sums, body, as_long, undamp = np.zeros(end - start + 1), 0, 0, float(end - start) ** _LENGTH_EXPONENT
            for at in range(end - start):
                sums[at + 1] = sums[at] + undamp * (evidence[start + at, spam] - evidence[start + at, winner])
                body += spans[start + at, PLACE] >= 0
                as_long += counts[start + at, winner] if spans[start + at, FAMILY] == TOKENS else 0
            unsure[message] = _hides_spam(sums, body, as_long / examples[winner])
    return unsure


@inner
def _hides_spam(sums: Floats, body: int, as_long: float) -> bool:
    """Padding can outvote a spam, but cannot change what its passage would score alone.

    ``as_long`` is the share of the winner's examples that are about as long. Where few are, less is suspect.
    """
    found, within = False, _SPAM_AT_AN_END if as_long < _UNUSUAL_LENGTH else _SPAM_WITHIN
    within = _SPAM_IN_A_RARE_LENGTH if body >= _LONG and as_long < _RARE_LENGTH else within
    for size in range(1, min(body // 2, len(_ALONE)) if body >= 2 * _PASSAGES[0] else 0):
        found |= max(sums[size], sums[body] - sums[body - size]) > _SPAM_AT_AN_END * _ALONE[size]
    for size in _PASSAGES:
        for stop in range(size, len(sums) if len(sums) > 2 * size else 0):
            found |= sums[stop] - sums[stop - size] > within * _ALONE[size - 7]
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
