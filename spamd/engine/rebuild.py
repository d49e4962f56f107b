"""Counts from examples: to replace a model whole, or to check it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from spamd import estimators
from spamd.engine import packed
from spamd.engine.shares import Steps, deltas_of, share_of
from spamd.errors import UnavailableError
from spamd.estimators.base import Estimator
from spamd.estimators.table import Table
from spamd.features.keys import keys_of
from spamd.features.version import VERSION
from spamd.settings import ModelSettings
from spamd.store.model.counts import Deltas
from spamd.store.model.examples import Example
from spamd.store.model.lock import ModelLock
from spamd.store.model.packed import MergedError
from spamd.store.model.state import EXAMPLE_TOTALS, example_totals
from spamd.store.model.store import Change, ModelStore

Examples = Sequence[tuple[bytes, Example]]


def rebuild(store: ModelStore, shared: ModelSettings | None = None) -> int:
    """Count the examples with this version's features, and give their number. A layer needs its model's settings."""
    with ModelLock(store, shared.labels if shared else ()) as lock:
        return replace_model(lock, shared or lock.state.settings, lock.examples())


def replace_model(lock: ModelLock, settings: ModelSettings, pages: Iterable[Examples]) -> int:
    """Count these examples aside, and swap the result in. The salt stays, since a batch may have made its keys."""
    estimator, empty, total = estimators.create(settings, lock.state.salt), lock.aside.state(), 0
    step = next(steps := _steps(lock.store, estimator, chain.from_iterable(pages)), None)
    while step:
        added, deltas = step
        lock.keep()
        sent = lock.aside.send_commit(empty, settings.labels, estimator.salt, added, deltas)
        try:
            step = next(steps, None)  # while Redis commits
        finally:
            found = sent.result()  # or it could write after the lock has tidied up
        if not found:
            raise UnavailableError("Something else wrote to the model that was being built. Try again.")
        if packed.is_due(lock.aside, found[1].packing, 0, has_more=bool(step)):
            packed.merge(lock.aside, lock.keep)
        total += len(added)
    lock.swap(settings)
    return total


def _steps(
    store: ModelStore, estimator: Estimator, examples: Iterator[tuple[bytes, Example]]
) -> Iterator[tuple[list[Change], Deltas]]:
    """Each step's examples are fetched before the last one is given, since Redis answers nothing during a commit."""
    steps = Steps()
    waiting = list(islice(examples, steps.size))
    while step := waiting[: steps.size]:
        if steps.fits(len(step), deltas := _deltas(store, estimator, step)):
            del waiting[: len(step)]
            waiting += islice(examples, max(steps.size - len(waiting), 0))
            yield [Change(identity, None, example) for identity, example in step], deltas


def check(store: ModelStore, shared: ModelSettings | None = None) -> list[str]:
    """How the stored counts differ from the sum of the examples."""
    with ModelLock(store) as lock:
        state, settings = lock.state, shared or lock.state.settings
        if state.has_other_tokenizer:
            return [f"It was counted by tokenizer {state.tokenizer}, and this is {VERSION}."]
        estimator, examples = estimators.create(settings, state.salt), Counter[str]()
        table, stored = Table(len(settings.labels)), store.counts(settings.labels)
        for page in filter(None, lock.examples()):
            packed.add_records(table, packed.as_records(_deltas(store, estimator, page).logged.records))
            examples.update(example_totals([example for _, example in page]))
        faults = [
            f"The number of {label} examples is not {examples[f'examples:{label}']:,} everywhere."
            for label in settings.labels
            if not examples[f"examples:{label}"] == state.examples.get(label, 0) == store.count_since(label)
        ]
        fields = [f"{kind}:{label}" for kind in EXAMPLE_TOTALS[1:] for label in settings.labels]
        if state.totals(fields) != [examples[each] for each in fields]:
            faults.append("The totals of the examples' weights differ from the sum of the examples.")
        totals = table.counts.sum(axis=0).tolist()
        differences = _differences(lock, estimator, table)
        for column, total, wrong in zip(stored.columns, totals, differences, strict=True):
            if wrong:
                faults.append(f"{wrong:,} fields of {column} differ from the sum of the examples.")
            if state.totals([column]) != [total]:
                faults.append(f"The total of {column} differs from the sum of the examples.")
        return faults


def _differences(lock: ModelLock, estimator: Estimator, expected: Table) -> list[int]:
    """For each column, how many stored counts are not as expected."""
    store, labels = lock.store, estimator.labels
    while True:
        found = Table(len(labels))
        with suppress(MergedError):
            for records in packed.every_record(store.packed(store.state().packing, labels)):
                lock.keep()
                packed.add_records(found, records)
            break
    stored, unread = store.counts(labels), np.zeros(2 * len(labels), np.int64)
    for column, size in enumerate(stored.sizes()):
        read = [np.zeros(0, np.int32)]
        for page in stored.scan(lock.state.head, [column]):
            lock.keep()
            read.append(found.insert(keys_of(page.names, estimator.salt)))
            found.counts[read[-1], column] = page.counts
        unread[column] = size - len(np.unique(np.concatenate(read)))  # those that are no count at all
    rows = expected.insert(found.keys)
    expected.counts[rows] -= found.counts[1:]
    return list(np.maximum(np.count_nonzero(expected.counts, axis=0), unread).tolist())


def _deltas(store: ModelStore, estimator: Estimator, page: Examples) -> Deltas:
    shares = [share_of(place, each, estimator, store) for place, (_, each) in enumerate(page)]
    features = estimator.features([example.document for _, example in page])
    return deltas_of(estimator, features, shares, is_layer=bool(store.recipient))
