"""A recipient's own labels, as a layer on top of the shared model.

A layer has its own examples, and one packed count for each word and label: the sum of their weights. No
process keeps a layer; each batch fetches what it needs.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from spamd.compiled import Indices
from spamd.engine.migrations import migrated
from spamd.engine.model import Model
from spamd.engine.packed import RECORD, as_records, pages_of, sums
from spamd.engine.shares import Share
from spamd.errors import UnavailableError
from spamd.estimators.base import Flags, Floats, Scores
from spamd.estimators.personal import personal_evidence, personal_weights
from spamd.estimators.table import Counts
from spamd.features.keys import DERIVED, FAMILY, Features, Keys
from spamd.store.model.packed import MergedError, first_of_layers, more_of_layers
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
    """What the layers of some messages, which go by their places, add to the shared evidence."""
    labels, sizes, numbers = shared.estimator.labels, np.diff(features.offsets), dict[ModelStore, int]()
    layer_of = np.full(len(sizes), -1, np.int32)
    layer_of[list(stores)] = [numbers.setdefault(each, len(numbers)) for each in stores.values()]
    owners = np.repeat(np.arange(len(sizes)), sizes)
    has_plain = features.families.counting[features.spans[:, FAMILY]] <= DERIVED
    words = np.flatnonzero((layer_of[owners] >= 0) & has_plain).astype(np.int32)
    weights, examples = _fetch(list(numbers), labels, features.unsalted(words), layer_of[owners[words]])
    known = np.flatnonzero(weights.any(axis=1))
    rows, evidence = words[known], np.zeros((len(counts), len(labels)))
    own = weights[known], examples[layer_of[owners[rows]]]
    evidence[rows] = personal_evidence(counts[rows], sizes[owners[rows]], shared.totals, *own)
    return evidence


def _fetch(layers: list[ModelStore], labels: tuple[str, ...], keys: Keys, layer_of: Indices) -> tuple[Counts, Counts]:
    """The counts of each key in its layer, and each layer's examples."""
    while True:
        found, large = first_of_layers(layers[0].redis, [each.keys for each in layers], labels)
        if found.outdated:
            raise OutdatedError([layers[n] for n in found.outdated])
        pages = np.zeros(len(layers), np.uint64)
        pages[list(large)] = [each.pages for each in large.values()]
        paged = np.flatnonzero(pages[layer_of])
        wanted = np.unique(layer_of[paged].astype(np.uint64) << 32 | pages_of(keys[paged], pages[layer_of[paged]]))
        bounds, numbers = np.searchsorted(wanted >> 32, np.arange(len(layers) + 1)), wanted.astype(np.uint32).tolist()
        asked = [(layers[n].keys, packing, numbers[bounds[n] : bounds[n + 1]]) for n, packing in large.items()]
        with suppress(MergedError):
            more = more_of_layers(layers[0].redis, asked, labels)
            sizes = [*found.sizes, *(len(each) // RECORD.itemsize for each in more)]
            owners = np.repeat(np.array([*range(len(layers)), *large], np.int32), sizes)
            weights = sums(as_records(b"".join([found.records, *more])), keys, len(labels), (owners, layer_of))
            return weights, np.array(found.examples, np.int32).reshape(-1, len(labels))
