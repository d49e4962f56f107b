"""A recipient's own labels, as a layer on top of the shared model.

A layer has its own examples, and one count for each word and label: the sum of their weights. No
process keeps a layer; each batch fetches what it needs.
"""

from collections.abc import Mapping
from itertools import chain

import numpy as np

from spamd.engine import recount
from spamd.engine.model import Model, check_tokenizer
from spamd.estimators.adaptive import personal_evidence
from spamd.estimators.base import Floats, Scores
from spamd.estimators.table import Counts
from spamd.features.spans import FAMILY, Features
from spamd.store.models import ModelStore, State, fetch_each, states_of


class Layer(Model):
    """The shared model as one recipient sees it, for learning that recipient's labels."""

    def __init__(self, shared: Model, store: ModelStore) -> None:
        self._shared, self.store, self._position = shared, store, None

    def refresh(self, head: str | None = None) -> bool:
        self._shared.refresh()
        self.estimator, self.totals = self._shared.estimator, self._shared.totals
        self.state = _usable(self._shared, self.store, self.store.state())
        return True

    def counts(self, features: Features) -> Counts:
        return self._shared.counts(features)

    def score(self, features: Features, counts: Counts) -> Scores:
        layers = dict.fromkeys(range(len(features.offsets) - 1), (self.store, self.state))
        return self.estimator.score(features, counts, self.totals, _evidence(layers, self._shared, features, counts))


def evidence_of(stores: Mapping[int, ModelStore], shared: Model, features: Features, counts: Counts) -> Floats | None:
    """What the recipients of some messages, which go by their places, add to the shared evidence."""
    distinct = {store.recipient: store for store in stores.values()}
    states = states_of(list(distinct.values()))
    layers = {
        recipient: (store, _usable(shared, store, state))
        for (recipient, store), state in zip(distinct.items(), states, strict=True)
        if state
    }
    found = {place: layers[each.recipient] for place, each in stores.items() if each.recipient in layers}
    return _evidence(found, shared, features, counts) if found else None


def _usable(shared: Model, store: ModelStore, state: State) -> State:
    if recount.is_outdated(state):  # there may be millions, so each is rebuilt when it is first needed
        recount.rebuild(store, shared.estimator.settings)
        state = store.state()
    check_tokenizer(store.name, state)
    return state


def _evidence(
    layers: Mapping[int, tuple[ModelStore, State]], shared: Model, features: Features, counts: Counts
) -> Floats:
    labels, sizes = shared.estimator.labels, np.diff(features.offsets)
    examples, fields = np.zeros((len(sizes), len(labels)), np.int32), [f"examples:{label}" for label in labels]
    examples[list(layers)] = [state.totals(fields) for _, state in layers.values()]
    owners = np.repeat(np.arange(len(sizes)), sizes)
    chosen = np.flatnonzero(
        examples.sum(axis=1).astype(bool)[owners] & features.families.plain[features.spans[:, FAMILY]]
    ).astype(np.int32)
    names, bounds = features.names(chosen), np.searchsorted(chosen, features.offsets).tolist()
    weights = np.zeros((len(chosen), len(labels)), np.int32)
    places = [np.flatnonzero(column).tolist() for column in examples.T]
    asked = [
        (layers[n][0], shared.columns[label], names[bounds[n] : bounds[n + 1]])
        for label, own in enumerate(places)
        for n in own
    ]
    weights.T[(examples[owners[chosen]] > 0).T] = list(chain.from_iterable(fetch_each(asked)))
    evidence = np.zeros((len(counts), len(labels)))
    known = weights.any(axis=1)
    rows = chosen[known]
    evidence[rows] = personal_evidence(
        counts[rows], sizes[owners[rows]], shared.totals, weights[known], examples[owners[rows]]
    )
    return evidence
