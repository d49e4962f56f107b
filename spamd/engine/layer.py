"""A recipient's own labels, as a layer on top of the shared model.

A layer has its own examples, and one count for each word and label: the sum of their weights. No
process keeps a layer; each batch fetches what it needs.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from spamd.compiled import Indices
from spamd.engine.migrations import migrated
from spamd.engine.model import Model
from spamd.engine.shares import Share
from spamd.errors import UnavailableError
from spamd.estimators.base import Flags, Floats, Scores
from spamd.estimators.personal import personal_evidence, personal_weights
from spamd.estimators.table import Counts
from spamd.features.keys import BOTH, FAMILY, Features
from spamd.store.model.counts import StoredCounts
from spamd.store.model.store import ModelStore
from spamd.weight import Weight


class OutdatedError(UnavailableError):
    def __init__(self, layers: list[ModelStore]) -> None:
        super().__init__("Another version of spamd has just changed a personal layer. Try again.")
        self.layers = layers


class Layer:
    """What a ``Learner`` needs of a model, for one recipient's labels."""

    def __init__(self, shared: Model, store: ModelStore) -> None:
        self._shared, self.store = shared, store

    def refresh(self) -> None:
        self._shared.refresh()
        self.estimator, self.totals = self._shared.estimator, self._shared.totals
        self.state = migrated(self.store, self.estimator.settings)

    def weigh(self, features: Features, _: Sequence[Share], labels: Indices, __: Flags) -> tuple[list[Weight], Scores]:
        """A layer's examples are not in the shared counts."""
        counts, stores = self._shared.counts(features), dict.fromkeys(range(len(features.offsets) - 1), self.store)
        scores = self.estimator.score(
            features, counts, self.totals, evidence_of(stores, self._shared, features, counts)
        )
        return personal_weights(scores, labels), scores


def evidence_of(stores: Mapping[int, ModelStore], shared: Model, features: Features, counts: Counts) -> Floats:
    """What the layers of some messages, which go by their places in rising order, add to the shared evidence."""
    labels, sizes, places = shared.estimator.labels, np.diff(features.offsets), list(stores)
    layer_of = np.full(len(sizes), -1)
    layer_of[places] = np.arange(len(places))
    owners = np.repeat(np.arange(len(sizes)), sizes)
    has_plain = features.families.counting[features.spans[:, FAMILY]] == BOTH
    words = np.flatnonzero((layer_of[owners] >= 0) & has_plain).astype(np.int32)
    names, bounds = features.names(words), np.searchsorted(words, features.offsets).tolist()
    found = StoredCounts.of_layers(
        [(each.counts(labels), names[bounds[n] : bounds[n + 1]]) for n, each in stores.items()]
    )
    if outdated := [
        each for each, is_current in zip(stores.values(), found.are_current, strict=True) if not is_current
    ]:
        raise OutdatedError(outdated)
    weights = np.array(found.counts, np.int32).reshape(len(labels), -1).T
    known = weights.sum(axis=1) > 0
    rows, evidence = words[known], np.zeros((len(counts), len(labels)))
    examples = np.array(found.examples, np.int32).reshape(-1, len(labels))[layer_of[owners[rows]]]
    evidence[rows] = personal_evidence(counts[rows], sizes[owners[rows]], shared.totals, weights[known], examples)
    return evidence
