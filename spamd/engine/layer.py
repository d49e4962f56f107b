"""A recipient's own labels, as a layer on top of the shared model.

A layer has its own examples, and one count for each word and label: the sum of their weights. No
process keeps a layer; each batch fetches what it needs.
"""

from collections.abc import Mapping

import numpy as np

from spamd.engine import recount
from spamd.engine.model import Model, check_tokenizer
from spamd.estimators.adaptive import personal_evidence
from spamd.estimators.base import Floats, Scores
from spamd.estimators.table import Counts
from spamd.features.spans import FAMILY, Features
from spamd.features.version import VERSION
from spamd.store.models import FORMAT, ModelStore, State, fetch_layers

_USUAL = (b"1", VERSION.encode()), (b"%d" % FORMAT, VERSION.encode()), (None, None)


class Layer(Model):
    """The shared model as one recipient sees it, for learning that recipient's labels."""

    def __init__(self, shared: Model, store: ModelStore) -> None:
        self._shared, self.store, self._position = shared, store, None

    def refresh(self) -> bool:
        self._shared.refresh()
        self.estimator, self.totals = self._shared.estimator, self._shared.totals
        self.state = _usable(self._shared, self.store)
        return True

    def counts(self, features: Features) -> Counts:
        return self._shared.counts(features)

    def score(self, features: Features, counts: Counts) -> Scores:
        stores = dict.fromkeys(range(len(features.offsets) - 1), self.store)
        return self.estimator.score(features, counts, self.totals, evidence_of(stores, self._shared, features, counts))


def evidence_of(stores: Mapping[int, ModelStore], shared: Model, features: Features, counts: Counts) -> Floats:
    """What the layers of some messages, which go by their places in rising order, add to the shared evidence."""
    labels, sizes, places = shared.estimator.labels, np.diff(features.offsets), list(stores)
    layer_of = np.full(len(sizes), -1)
    layer_of[places] = np.arange(len(places))
    owners = np.repeat(np.arange(len(sizes)), sizes)
    words = np.flatnonzero((layer_of[owners] >= 0) & features.families.plain[features.spans[:, FAMILY]]).astype(
        np.int32
    )
    names, bounds = features.names(words), np.searchsorted(words, features.offsets).tolist()
    asked = [(store, names[bounds[place] : bounds[place + 1]]) for place, store in stores.items()]
    found = fetch_layers(asked, labels)
    if unusual := [store for store, own in zip(stores.values(), found.versions, strict=True) if own not in _USUAL]:
        for store in unusual:
            _usable(shared, store)
        found = fetch_layers(asked, labels)
    weights = np.array(found.counts, np.int32).reshape(len(labels), -1).T
    known = weights.sum(axis=1) > 0
    rows, evidence = words[known], np.zeros((len(counts), len(labels)))
    examples = np.array(found.examples, np.int32).reshape(-1, len(labels))[layer_of[owners[rows]]]
    evidence[rows] = personal_evidence(counts[rows], sizes[owners[rows]], shared.totals, weights[known], examples)
    return evidence


def _usable(shared: Model, store: ModelStore) -> State:
    if recount.is_outdated(state := store.state()):  # there may be millions, so each is rebuilt when it is needed
        recount.rebuild(store, shared.estimator.settings)
        state = store.state()
    check_tokenizer(store.name, state)
    return state
