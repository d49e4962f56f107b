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
from spamd.engine.packed import pages_of, sums
from spamd.engine.shares import Share
from spamd.errors import UnavailableError
from spamd.estimators.base import Flags, Floats, Scores
from spamd.estimators.personal import personal_evidence, personal_weights, words_in
from spamd.estimators.table import Counts
from spamd.features.keys import Features, Keys
from spamd.store.model import layers
from spamd.store.model.packed import MergedError
from spamd.store.model.store import ModelStore
from spamd.weight import Weight


class OutdatedError(UnavailableError):
    def __init__(self, layers: list[ModelStore]) -> None:
        super().__init__("Another version of spamd has just changed a personal layer. Try again.")
        self.layers = layers


class Layer:
    """What a ``Learner`` needs of a model, for one recipient's labels."""

    has_copy = False

    def __init__(self, shared: Model, store: ModelStore) -> None:
        self._shared, self.store = shared, store

    def refresh(self) -> None:
        self._shared.refresh()
        self.estimator, self.totals = self._shared.estimator, self._shared.totals
        self.state = migrated(self.store, self.estimator.settings)

    def weigh(self, features: Features, _: Sequence[Share], labels: Indices, __: Flags) -> tuple[list[Weight], Scores]:
        """A layer's examples are not in the shared counts."""
        counts, stores = self._shared.counts(features), dict.fromkeys(range(len(features.offsets) - 1), self.store)
        personal = Personal(stores, self._shared).evidence(features, counts)
        scores = self.estimator.score(features, counts, self.totals, personal)
        return personal_weights(scores, labels), scores


class Personal:
    """The layers of some messages, which go by their places. Redis reads them while the messages are tokenized."""

    def __init__(self, stores: Mapping[int, ModelStore], shared: Model) -> None:
        numbers, self._shared = dict[ModelStore, int](), shared
        layer_of = np.array([numbers.setdefault(each, len(numbers)) for each in stores.values()], np.int32)
        by_layer, self._layers = np.argsort(layer_of), list(numbers)
        self._messages, self._layer_of = np.array(list(stores), np.int32)[by_layer], layer_of[by_layer]
        self._small = layers.small_layers(shared.store, self._layers, shared.estimator.labels)

    def evidence(self, features: Features, counts: Counts) -> Floats | None:
        """What they add to the shared evidence, if any of the recipients has a layer."""
        found, others = self._small.result()
        if not (has_layer := np.array(found.listed, np.bool_)[self._layer_of]).any():
            return None
        messages, layer_of = self._messages[has_layer], self._layer_of[has_layer]
        words, starts = words_in(messages, features.offsets, features.spans, features.families.counting)
        bounds = starts[np.searchsorted(layer_of, np.arange(len(self._layers) + 1))]
        keys, labels = features.unsalted(words), len(self._shared.estimator.labels)
        while others:
            with suppress(MergedError):
                self._add_large(found, others, keys, bounds)
                break
        examples = np.array(found.numbers(), np.int32).reshape(-1, labels)[layer_of]
        sizes, weights = np.diff(features.offsets)[messages], sums(found.records, keys, bounds, labels)
        return personal_evidence(counts, sum(self._shared.totals.counted), words, starts, sizes, weights, examples)

    def _add_large(self, found: layers.Found, places: list[int], keys: Keys, bounds: Indices) -> None:
        labels, asked = self._shared.estimator.labels, []
        stored = dict(zip(places, layers.packings([self._layers[n] for n in places], labels), strict=True))
        for n, each in stored.items():
            if each is None:
                raise OutdatedError([self._layers[n] for n, each in stored.items() if each is None])
            packing, found.examples[n] = each
            pages = pages_of(keys[bounds[n] : bounds[n + 1]], packing.pages).tolist() if packing.pages else ()
            asked.append((self._layers[n], packing, [*set(pages)]))
        for n, records in zip(places, layers.records_of(asked, labels), strict=True):
            found.records[n] = records
