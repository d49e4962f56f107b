"""The default estimator: two Laplace-smoothed counts for each feature and label.

One counts examples. The other adds up their surprise: how wrong the model was about each when it
was learnt. The scoring page of the manual gives the formulas.
"""

import math
from collections.abc import Sequence

import numpy as np

from spamd.compiled import Indices, compiled
from spamd.estimators.base import Estimator, Flags, Floats, Scores, Totals
from spamd.estimators.table import Counts
from spamd.features.keys import FAMILY, PLACE, Features
from spamd.features.tokenizer import FIRST_DISGUISE, tokenize
from spamd.message.document import Document

FULL_SURPRISE = 32
"""The weight of an example that the model got wholly wrong. Weights are integers, so that sums are exact."""

_FIRST_SURPRISE = 2  # before every label has an example, nothing can be said to surprise
_CAUTION = 0.5  # surprise is taken at half the score, so that learning goes on past a narrow win
_PLAIN_WEIGHT, _PLAIN_ALPHA = 0.9, 0.4
_SURPRISE_WEIGHT, _SURPRISE_BALANCE = 4.2, 0.9
_LENGTH_EXPONENT = 0.6
_PERSONAL_WEIGHT, _MOST_LIFT = 34, 150
_SURE_SPAM, _SURE_OTHER = 3.4, 1.6
_SPAM_AT_AN_END, _SPAM_WITHIN = 2.4, 5.5  # a long text has many inner passages, and some look bad by chance
_PASSAGES = (24, 48, 96, 192)  # in features
_ALONE = (np.arange(2000) + 7.0) ** _LENGTH_EXPONENT  # a passage's damping, with the features of a whole message


class Adaptive(Estimator):
    weighs = True

    def features(self, documents: Sequence[Document]) -> Features:
        return tokenize(documents, self.salt)

    def likelihood(self, features: Features, counts: Counts, totals: Totals) -> tuple[Floats, Floats]:
        labels, alpha = len(self.labels), self.settings.alpha
        scales = [share / (_PLAIN_ALPHA * alpha) for share in _balance(totals.columns[:labels])]
        scales += [share**_SURPRISE_BALANCE / (FULL_SURPRISE * alpha) for share in _balance(totals.columns[labels:])]
        learnt = self.settings.prior == "learnt"
        prior = np.log(np.array(totals.examples) + alpha) if learnt else np.zeros(labels)
        return _evidence(counts, features.offsets, features.spans, np.array(scales)), prior

    def doubt(self, features: Features, scores: Scores, totals: Totals) -> Flags:
        examples = sum(totals.examples)
        young = 6 * (20 / examples) ** 0.25
        spam = totals.examples[self.spam]
        # Where spam is reported and little else, normal words are missing from the model and look like spam.
        lopsided = 1.8 * math.log(spam / (examples - spam))
        sure_spam, sure_other = max(_SURE_SPAM, young, lopsided, self.cut_off), max(_SURE_OTHER, young / 2)
        return _doubt(features.offsets, features.spans, *scores[:3], self.spam, sure_spam, sure_other)

    def weigh(self, scores: Scores, totals: Totals, labels: Indices) -> list[int]:
        if not all(totals.examples):
            return [_FIRST_SURPRISE] * len(labels)
        odds = scores.posteriors[: len(labels)] ** _CAUTION
        expected = odds[np.arange(len(labels)), labels] / odds.sum(axis=1)
        weights: list[int] = np.rint(FULL_SURPRISE * (1 - expected)).astype(int).tolist()
        return weights


def personal_evidence(shared: Counts, sizes: Indices, totals: Totals, weights: Counts, examples: Counts) -> Floats:
    """For each word and label, from a recipient's examples: how many there are, and the weights of those with the word.

    A word counts if it comes again and again in them, and more often than in everyone's messages.
    """
    everyones = (shared[:, : weights.shape[1]].sum(axis=1, keepdims=True) + 1) / (sum(totals.examples) + 2)
    own = weights / FULL_SURPRISE
    lift = np.log((own / ((examples + 1) * everyones)).clip(1, _MOST_LIFT))
    habit = own / (own + 2)
    evidence: Floats = _PERSONAL_WEIGHT * habit * habit * habit * lift / sizes[:, None] ** _LENGTH_EXPONENT
    return evidence


def _balance(totals: list[int]) -> list[float]:
    """What a count is worth under each label, if every label had an equal share of all counts."""
    return [(sum(totals) + len(totals)) / ((total + 1) * len(totals)) for total in totals]


@compiled
def _evidence(counts: Counts, offsets: Indices, spans: Indices, scales: Floats) -> Floats:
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
        damping = float(size) ** -_LENGTH_EXPONENT
        for label in range(1, labels):
            for feature in range(np.uint32(start), np.uint32(end)):
                plain = looked_up(label, counts[feature, label]) - looked_up(0, counts[feature, 0])
                surprise = looked_up(labels + label, counts[feature, labels + label]) - looked_up(
                    labels, counts[feature, labels]
                )
                evidence[feature, label] = (plain + surprise) * damping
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
        start, end = offsets[message], offsets[message + 1]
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
