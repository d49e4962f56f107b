"""A model's strongest features."""

import re
from itertools import chain, islice

import numpy as np
from msgspec import Struct

from spamd.engine.model import Model
from spamd.features.keys import from_names

MOST_SCANNED = 2_000_000

# Punctuation, prefixes, shapes, measures and headers are evidence, but no words.
_DERIVED = re.compile(r"[!-/:-@\[-`{-~]$|(?!subject:\w|disguise:)[a-z]+:[^=]*$")


class Strong(Struct):
    name: str
    weight: float
    """Log odds for the label against its strongest rival, in a message of this feature alone."""
    examples: dict[str, int]


class Top(Struct):
    labels: dict[str, list[Strong]]
    scanned: int
    complete: bool
    """False if the model has more features than were scanned."""


def strongest(model: Model, count: int = 15, most_scanned: int = MOST_SCANNED) -> Top:
    """For each label, the features that speak most for it. Only those with plain counts are ranked."""
    labels = model.estimator.labels
    most, scanned = max(1, most_scanned // len(labels)), list[list[str]]()
    for column in range(len(labels)):
        pages = model.stored.scan(model.state.head, [column])
        scanned.append(list(islice(chain.from_iterable(page.names for page in pages), most + 1)))
    found = {name for each in scanned for name in each[:most]}
    names = sorted(name for name in found if not (model.estimator.weighs and _DERIVED.match(name)))
    top = Top({label: [] for label in labels}, len(names), max(map(len, scanned)) <= most)
    if not names or not all(model.totals.examples):
        return top
    features = from_names([[name] for name in names], model.estimator.salt)
    counts = model.counts(features)
    evidence, _ = model.estimator.likelihood(features, counts, model.totals)
    for number, label in enumerate(labels):
        weights = evidence[:, number] - np.delete(evidence, number, axis=1).max(axis=1)
        top.labels[label] = [
            Strong(names[at], float(weights[at]), dict(zip(labels, counts[at].tolist(), strict=False)))
            for at in np.argsort(-weights, kind="stable")[:count]
            if weights[at] > 0
        ]
    return top
