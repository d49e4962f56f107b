"""The default estimator: two Laplace-smoothed counts for each feature and label.

One counts examples. The other adds up their surprise: how wrong the model was about each when it
was learnt. The scoring page of the manual gives the formulas.
"""

import math
from collections.abc import Sequence

import numpy as np

from spamd.compiled import compiled
from spamd.estimators.base import Estimator, Flags, Floats, Scores, Totals
from spamd.estimators.table import Counts
from spamd.features.document import Document
from spamd.features.spans import FAMILY, Features, Indices
from spamd.features.tokenizer import FIRST_DISGUISE, tokenize

FULL_SURPRISE = 32
"""The weight of an example that the model got wholly wrong. Weights are integers, so that sums are exact."""

_PLAIN_WEIGHT, _PLAIN_ALPHA = 0.33, 0.6
_SURPRISE_WEIGHT = 2.5
_LENGTH_EXPONENT = 0.65
_SURE = 2.0


class Adaptive(Estimator):
    weighs = True

    def features(self, documents: Sequence[Document]) -> Features:
        return tokenize(documents)

    def likelihood(self, features: Features, counts: Counts, totals: Totals) -> tuple[Floats, Floats]:
        labels, alpha = len(self.labels), self.settings.alpha
        scales = _balance(totals.columns[:labels], _PLAIN_ALPHA * alpha)
        scales += _balance(totals.columns[labels:], FULL_SURPRISE * alpha)
        learnt = self.settings.prior == "learnt"
        prior = np.log(np.array(totals.examples) + alpha) if learnt else np.zeros(labels)
        return _evidence(counts, features.offsets, features.spans, np.array(scales)), prior

    def doubt(self, features: Features, scores: Scores, totals: Totals) -> Flags:
        return np.abs(scores.scores) < _SURE

    def weigh(self, features: Features, counts: Counts, totals: Totals, labels: Indices) -> list[int]:
        expected = self.score(features, counts, totals).posteriors[np.arange(len(labels)), labels]
        weights: list[int] = np.rint(FULL_SURPRISE * (1 - expected)).astype(int).tolist()
        return weights


def _balance(totals: list[int], alpha: float) -> list[float]:
    """What a count is worth under each label, in units of alpha, if every label had an equal share of all counts."""
    return [(sum(totals) + len(totals)) / ((total + 1) * len(totals) * alpha) for total in totals]


@compiled
def _evidence(counts: Counts, offsets: Indices, spans: Indices, scales: Floats) -> Floats:
    """Relative to the first label, which spares its logarithms."""
    labels = len(scales) // 2
    evidence = np.zeros((len(counts), labels))
    for message in range(len(offsets) - 1):
        start, end = offsets[message], offsets[message + 1]
        size = end - start
        while spans[start + size - 1, FAMILY] >= FIRST_DISGUISE:  # a disguise does not dilute what it hid
            size -= 1
        damping = float(size) ** -_LENGTH_EXPONENT
        for label in range(1, labels):
            for feature in range(start, end):
                total = 0.0
                for first, weight in ((0, _PLAIN_WEIGHT), (labels, _SURPRISE_WEIGHT)):
                    own, base = counts[feature, first + label], counts[feature, first]
                    if own | base:
                        total += weight * math.log((1 + own * scales[first + label]) / (1 + base * scales[first]))
                evidence[feature, label] = total * damping
    return evidence
