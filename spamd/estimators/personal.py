"""A recipient's own labels: their weights, and the evidence that they add to the shared model's."""

import math

import numpy as np

from spamd.compiled import Indices, compiled
from spamd.estimators.base import Floats, Scores
from spamd.estimators.table import Counts
from spamd.features.keys import DERIVED, FAMILY
from spamd.weight import UNIT, Weight

_STRENGTH, _MOST_LIFT, _LENGTH_EXPONENT = 34, 150, 0.52
_CAUTION = 0.5


def personal_weights(scores: Scores, labels: Indices) -> list[Weight]:
    """Plain surprise. A person's taste is not doubted for differing from everyone's."""
    odds = scores.posteriors[: len(labels)] ** _CAUTION
    expected = odds[np.arange(len(labels)), labels] / odds.sum(axis=1)
    return list(map(Weight, np.rint(UNIT * (1 - expected)).astype(int).tolist()))


@compiled
def words_in(messages: Indices, offsets: Indices, spans: Indices, counting: Indices) -> tuple[Indices, Indices]:
    """The features of these messages that a layer counts, and where each message's start among them."""
    words, starts, count = np.empty(len(spans) + 1, np.int32), np.zeros(len(messages) + 1, np.int32), 0
    for place, message in enumerate(messages):
        for feature in range(np.uint32(offsets[message]), np.uint32(offsets[message + 1])):
            words[count] = feature
            count += 1 if counting[spans[feature, FAMILY]] <= DERIVED else 0
        starts[place + 1] = count
    return words[:count], starts


@compiled
def personal_evidence(
    shared: Counts, counted: int, words: Indices, starts: Indices, sizes: Indices, weights: Counts, examples: Counts
) -> Floats:
    """From each message's number of features and its recipient's examples, and the weights of those with each word.

    A word counts if it comes again and again in them, and more often than in everyone's messages.
    """
    labels = weights.shape[1]
    evidence = np.zeros((len(shared), labels))
    for message, size in enumerate(sizes):
        strength = _STRENGTH / float(size) ** _LENGTH_EXPONENT
        for word in range(starts[message], starts[message + 1]):
            everyones = 1.0
            for label in range(labels):
                everyones += shared[words[word], label]
            for label in range(labels):
                own = weights[word, label] / UNIT
                lift = own * (counted + 2) / ((examples[message, label] + 1) * everyones)
                if lift > 1:
                    habit = own / (own + 2)
                    evidence[words[word], label] = strength * habit * habit * habit * math.log(min(lift, _MOST_LIFT))
    return evidence
