"""A recipient's own labels, as a layer on top of the shared model.

A layer has its own examples, and one count for each word and label: the sum of their weights. That
is added to the shared surprise, so it moves the words that the shared model knows little about,
and hardly those that are everywhere. No process keeps a layer; each batch fetches what it needs.
"""

from collections.abc import Mapping

import numpy as np

from spamd.engine import recount
from spamd.engine.model import Model, check_tokenizer
from spamd.estimators.table import Counts
from spamd.features.spans import FAMILY, Features
from spamd.store.models import ModelStore, State, fetch_each, states_of

_BOOST = 4  # a person's own label counts for more than someone else's


class Layer(Model):
    """The shared model as one recipient sees it, for learning that recipient's labels."""

    def __init__(self, shared: Model, store: ModelStore) -> None:
        self._shared, self.store = shared, store

    def refresh(self, head: str | None = None) -> bool:
        self._shared.refresh()
        self.estimator, self.totals = self._shared.estimator, self._shared.totals
        self.state = _usable(self._shared, self.store, self.store.state())
        return True

    def counts(self, features: Features) -> Counts:
        counts = self._shared.counts(features)
        _add(counts, features, self._shared, dict.fromkeys(range(len(features.offsets) - 1), (self.store, self.state)))
        return counts


def add_layers(counts: Counts, features: Features, shared: Model, stores: Mapping[int, ModelStore]) -> None:
    """Add to the shared counts of some messages, by their places, those of their recipients."""
    distinct = {store.recipient: store for store in stores.values()}
    states = states_of(list(distinct.values()))
    layers = {
        recipient: (store, _usable(shared, store, state))
        for (recipient, store), state in zip(distinct.items(), states, strict=True)
        if state
    }
    _add(
        counts,
        features,
        shared,
        {place: layers[each.recipient] for place, each in stores.items() if each.recipient in layers},
    )


def _usable(shared: Model, store: ModelStore, state: State) -> State:
    if recount.is_outdated(state):  # there may be millions, so each is rebuilt when it is first needed
        recount.rebuild(store, shared.estimator.settings)
        state = store.state()
    check_tokenizer(store.name, state)
    return state


def _add(counts: Counts, features: Features, shared: Model, layers: Mapping[int, tuple[ModelStore, State]]) -> None:
    if not layers:
        return
    labels, wanted = len(shared.estimator.labels), np.zeros(len(features.offsets) - 1, bool)
    wanted[list(layers)] = True
    words = np.repeat(wanted, np.diff(features.offsets)) & features.families.plain[features.spans[:, FAMILY]]
    chosen = np.flatnonzero(words).astype(np.int32)
    names, bounds = features.names(chosen), np.searchsorted(chosen, features.offsets).tolist()
    columns = shared.columns[:labels]
    asked = [
        (store, label, bounds[place], bounds[place + 1])
        for place, (store, state) in layers.items()
        for label, total in enumerate(state.totals(columns))
        if total
    ]
    found = fetch_each([(store, columns[label], names[start:stop]) for store, label, start, stop in asked])
    own = np.zeros((labels, len(chosen)), np.int32)
    for (_, label, start, stop), values in zip(asked, found, strict=True):
        own[label, start:stop] = values
    counts[chosen, labels:] += _BOOST * own.T
