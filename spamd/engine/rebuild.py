"""Counts from examples: to replace a model whole, or to check it."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from spamd import estimators
from spamd.engine.shares import Share, Steps, add_shares, deltas_of, share_of
from spamd.errors import UnavailableError
from spamd.estimators.base import Estimator
from spamd.estimators.table import Table
from spamd.features.keys import Features, keys_of
from spamd.features.version import VERSION
from spamd.settings import ModelSettings
from spamd.store.model.examples import Example
from spamd.store.model.lock import ModelLock
from spamd.store.model.state import EXAMPLE_TOTALS, example_totals
from spamd.store.model.store import Change, ModelStore

Examples = Sequence[tuple[bytes, Example]]


def rebuild(store: ModelStore, shared: ModelSettings | None = None) -> int:
    """Count the examples with this version's features, and give their number. A layer needs its model's settings."""
    with ModelLock(store, shared.labels if shared else ()) as lock:
        return replace_model(lock, shared or lock.state.settings, lock.examples())


def replace_model(lock: ModelLock, settings: ModelSettings, pages: Iterable[Examples]) -> int:
    """Count these examples aside, and swap the result in."""
    estimator, empty, steps, total = estimators.create(settings), lock.aside.state(), Steps(), 0
    for page in pages:
        done = 0
        while step := page[done : done + steps.size]:
            if steps.fits(len(step), deltas := deltas_of(estimator, *_read(lock.store, estimator, step))):
                lock.keep()
                added = [Change(identity, None, example) for identity, example in step]
                if not lock.aside.send_commit(empty, settings.labels, estimator.salt, added, deltas).result():
                    raise UnavailableError("Something else wrote to the model that was being built. Try again.")
                done += len(step)
        total += done
    lock.swap(settings)
    return total


def check(store: ModelStore, shared: ModelSettings | None = None) -> list[str]:
    """How the stored counts differ from the sum of the examples."""
    with ModelLock(store) as lock:
        state, settings = lock.state, shared or lock.state.settings
        if state.has_other_tokenizer:
            return [f"It was counted by tokenizer {state.tokenizer}, and this is {VERSION}."]
        estimator, table, examples = estimators.create(settings), Table(len(settings.labels)), Counter[str]()
        for page in filter(None, lock.examples()):
            features, shares = _read(store, estimator, page)
            rows = table.insert(features.keys)
            add_shares(table.counts, rows, features, shares)
            examples.update(example_totals([example for _, example in page]))
        faults = [
            f"The number of {label} examples is not {examples[f'examples:{label}']:,} everywhere."
            for label in settings.labels
            if not examples[f"examples:{label}"] == state.examples.get(label, 0) == store.count_since(label)
        ]
        fields = [f"{kind}:{label}" for kind in EXAMPLE_TOTALS[1:] for label in settings.labels]
        if state.totals(fields) != [examples[each] for each in fields]:
            faults.append("The totals of the examples' weights differ from the sum of the examples.")
        stored = store.counts(settings.labels)
        for number, (column, size) in enumerate(zip(stored.columns, stored.sizes(), strict=True)):
            expected, matching = table.counts[:, number], [np.zeros(0, np.uint64)]
            for found in stored.scan(state.head, [number]):
                lock.keep()
                keys = keys_of(found.names, estimator.salt)
                matching.append(keys[table.look_up(keys)[:, number] == found.counts])
            if wrong := max(int(np.count_nonzero(expected)), size) - len(np.unique(np.concatenate(matching))):
                faults.append(f"{wrong:,} fields of {column} differ from the sum of the examples.")
            if state.totals([column]) != [expected.sum()]:
                faults.append(f"The total of {column} differs from the sum of the examples.")
        return faults


def _read(store: ModelStore, estimator: Estimator, page: Examples) -> tuple[Features, list[Share]]:
    shares = [share_of(place, each, estimator, store) for place, (_, each) in enumerate(page)]
    return estimator.features([example.document for _, example in page]), shares
