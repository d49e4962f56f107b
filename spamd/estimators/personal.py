"""A recipient's own labels: their weights, and the evidence that they add to the shared model's."""

import numpy as np

from spamd.compiled import Indices
from spamd.estimators.base import Floats, Scores, Totals
from spamd.estimators.table import Counts
from spamd.weight import UNIT, Weight

_STRENGTH, _MOST_LIFT, _LENGTH_EXPONENT = 34, 150, 0.52
_CAUTION = 0.5


def personal_weights(scores: Scores, labels: Indices) -> list[Weight]:
    """Plain surprise. A person's taste is not doubted for differing from everyone's."""
    odds = scores.posteriors[: len(labels)] ** _CAUTION
    expected = odds[np.arange(len(labels)), labels] / odds.sum(axis=1)
    return list(map(Weight, np.rint(UNIT * (1 - expected)).astype(int).tolist()))


def personal_evidence(shared: Counts, sizes: Indices, totals: Totals, weights: Counts, examples: Counts) -> Floats:
    """For each word and label, from a recipient's examples: how many there are, and the weights of those with the word.

    A word counts if it comes again and again in them, and more often than in everyone's messages.
    """
    everyones = (shared[:, : weights.shape[1]].sum(axis=1, keepdims=True) + 1) / (sum(totals.counted) + 2)
    own = weights / UNIT
    lift = np.log((own / ((examples + 1) * everyones)).clip(1, _MOST_LIFT))
    habit = own / (own + 2)
    evidence: Floats = _STRENGTH * habit * habit * habit * lift / sizes[:, None] ** _LENGTH_EXPONENT
    return evidence
