"""The default estimator: two Laplace-smoothed counts for each feature and label.

One counts examples. The other adds up their surprise: how wrong the model was about each, as far
as it believed the label. The scoring page of the manual gives the formulas.
"""

import math
from collections.abc import Sequence

import numpy as np

from spamd.compiled import Indices, compiled
from spamd.estimators.base import Estimator, Flags, Floats, Scores, Totals
from spamd.estimators.corrections import apply_corrections
from spamd.estimators.table import Counts
from spamd.estimators.weighing import weights_of
from spamd.features.fingerprint import BANDS, HASHES
from spamd.features.keys import FAMILY, PLACE, Features
from spamd.features.tokenizer import FIRST_DISGUISE, SUBJECT_FAMILY, tokenize
from spamd.message.document import Document
from spamd.weight import UNIT, Weight

_PLAIN_WEIGHT, _PLAIN_ALPHA, _PLAIN_BALANCE = 0.55, 0.4, 1.0
_SURPRISE_WEIGHT, _SURPRISE_ALPHA, _SURPRISE_BALANCE = 3.0, 1.75, 0.6
_LENGTH_EXPONENT, _SUBJECT_WEIGHT, _FEW = 0.52, 3.0, 3
_SURE_SPAM, _SURE_SPAM_EARLY, _GROWN, _LOPSIDED = 3.1, 1.6, 1100, 1.7
_SURE_OTHER = 1.6
_SPAM_AT_AN_END, _SPAM_WITHIN = 2.4, 5.5  # a long text has many inner passages, and some look bad by chance
_PASSAGES = (24, 48, 96, 192)  # in features
_ALONE = (np.arange(2000) + 7.0) ** _LENGTH_EXPONENT  # a passage's damping, with the features of a whole message


class Adaptive(Estimator):
    weighs = True

    def features(self, documents: Sequence[Document]) -> Features:
        return tokenize(documents, self.salt)

    def likelihood(self, features: Features, counts: Counts, totals: Totals) -> tuple[Floats, Floats]:
        labels, alpha = len(self.labels), self.settings.alpha
        words = [total - BANDS * examples for total, examples in zip(totals.columns, totals.examples, strict=False)]
        scales = [share**_PLAIN_BALANCE / (_PLAIN_ALPHA * alpha) for share in _balance(words)]
        scales += [
            share**_SURPRISE_BALANCE / (UNIT * _SURPRISE_ALPHA * alpha) for share in _balance(totals.columns[labels:])
        ]
        learnt = self.settings.prior == "learnt"
        prior = np.log(np.array(totals.counted) + alpha) if learnt else np.zeros(labels)
        maturity = 1 - _FEW / (_FEW + min(totals.counted) + 1)
        return _evidence(counts, features.offsets, features.spans, np.array(scales), maturity), prior

    def correct(self, features: Features, counts: Counts, evidence: Floats, prior: Floats) -> None:
        standing = prior.copy()
        standing[self.spam] -= self.cut_off
        apply_corrections(counts, features.offsets, evidence, standing)

    def doubt(self, features: Features, scores: Scores, totals: Totals) -> Flags:
        examples, spam = sum(totals.counted) + 1, totals.counted[self.spam]
        young = math.sqrt(20 / examples)
        # Scores spread as a model grows, those of normal messages too.
        usual = _SURE_SPAM - (_SURE_SPAM - _SURE_SPAM_EARLY) / (1 + (examples / _GROWN) ** 2) + young
        # Where spam is reported and little else, normal words are missing from the model and look like spam.
        lopsided = _LOPSIDED * math.log((spam + 1) / (examples - spam))
        sure_spam, sure_other = max(usual, lopsided, self.cut_off), _SURE_OTHER + young
        return _doubt(features.offsets, features.spans, *scores[:3], self.spam, sure_spam, sure_other)

    def weigh(
        self, features: Features, counts: Counts, scores: Scores, totals: Totals, labels: Indices, new: Flags
    ) -> list[Weight]:
        return weights_of(features, counts, scores, totals, labels, new)


def _balance(totals: list[int]) -> list[float]:
    """What a count is worth under each label, if every label had an equal share of all counts."""
    totals = [max(total, 0) + 1 for total in totals]
    return [sum(totals) / (total * len(totals)) for total in totals]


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
        size = end - start
        while spans[start + size - 1, FAMILY] >= FIRST_DISGUISE:  # a disguise does not dilute what it hid
            size -= 1
        damping = maturity * float(size) ** -_LENGTH_EXPONENT
        if size < end - start:
            end -= HASHES
        for label in range(1, labels):
            for feature in range(np.uint32(start), np.uint32(end)):
                plain = looked_up(label, counts[feature, label]) - looked_up(0, counts[feature, 0])
                surprise = looked_up(labels + label, counts[feature, labels + label]) - looked_up(
                    labels, counts[feature, labels]
                )
                in_subject = spans[feature, FAMILY] // 2 == SUBJECT_FAMILY // 2
                evidence[feature, label] = (plain + surprise) * damping * (_SUBJECT_WEIGHT if in_subject else 1.0)
    return evidence


@compiled
def _doubt(
    offsets: Indices,
    spans: Indices,
    evidence: Floats,
    posteriors: Floats,
    winners: Indices,
    spam: int,
    sure_spam: float,
    sure_other: float,
) -> Flags:
    unsure = np.empty(len(winners), np.bool_)
    spam_bar, other_bar = 1 / (1 + math.exp(-sure_spam)), 1 / (1 + math.exp(-sure_other))
    for message, winner in enumerate(winners):
        start, end = offsets[message], offsets[message + 1] - HASHES
        unsure[message] = posteriors[message, winner] <= (spam_bar if winner == spam else other_bar)
        if not unsure[message] and spam >= 0 and winner != spam and end - start >= 2 * _PASSAGES[0]:
            sums, body, undamp = np.zeros(end - start + 1), 0, float(end - start) ** _LENGTH_EXPONENT
            for at in range(end - start):
                sums[at + 1] = sums[at] + undamp * (evidence[start + at, spam] - evidence[start + at, winner])
                body += spans[start + at, PLACE] >= 0
            unsure[message] = _hides_spam(sums, body)
    return unsure


@compiled
def _hides_spam(sums: Floats, body: int) -> bool:
    """Padding can outvote a spam, but cannot change what its passage would score alone."""
    found = False
    for size in range(1, min(body // 2, len(_ALONE)) if body >= 2 * _PASSAGES[0] else 0):
        found |= max(sums[size], sums[body] - sums[body - size]) > _SPAM_AT_AN_END * _ALONE[size]
    for size in _PASSAGES:
        for stop in range(size, len(sums) if len(sums) > 2 * size else 0):
            found |= sums[stop] - sums[stop - size] > _SPAM_WITHIN * _ALONE[size - 7]
    return found
