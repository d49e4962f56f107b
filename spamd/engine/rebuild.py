"""Counts from examples: to replace a model whole, or to check it."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from spamd import estimators
from spamd.engine import counting
from spamd.errors import UnavailableError
from spamd.estimators.base import Estimator
from spamd.estimators.table import Table
from spamd.features.spans import Features, keys_of
from spamd.features.version import VERSION
from spamd.settings import ModelSettings
from spamd.store.examples import Example
from spamd.store.hold import Hold
from spamd.store.keys import column_names
from spamd.store.models import ModelStore, Replacement, State

Page = Sequence[tuple[bytes, Example]]


def rebuild(store: ModelStore, shared: ModelSettings | None = None) -> int:
    """Recount from the stored examples, with this version's features. Gives their number.

    A personal layer needs its shared model's settings.
    """
    with Hold(store, shared.labels if shared else ()) as hold:
        return replace(hold, shared or hold.state.settings, hold.examples())


def reset(store: ModelStore) -> None:
    with Hold(store) as hold:
        hold.swap(hold.state.settings)


def is_outdated(state: State) -> bool:
    def numbers(version: str) -> list[int]:
        return [int(part) for part in version.replace("/", ".").split(".") if part.isdecimal()]

    return state.has_other_tokenizer and numbers(state.tokenizer or "") < numbers(VERSION)


def replace(hold: Hold, settings: ModelSettings, pages: Iterable[Page]) -> int:
    """Count these examples aside, and swap the result in."""
    estimator, empty, total = estimators.create(settings), hold.aside.state(), 0

    def commit(page: Page) -> None:
        features, shares = _read(hold.store, estimator, page)
        deltas = counting.deltas(estimator, features, shares)
        if counting.size(deltas) > 2 * counting.FIELDS_PER_COMMIT and len(page) > 1:
            parts = counting.size(deltas) // counting.FIELDS_PER_COMMIT + 1
            for start in range(min(parts, len(page))):
                commit(page[start::parts])
            return
        hold.keep()
        added = [Replacement(identity, None, example) for identity, example in page]
        if not hold.aside.commit(empty, settings.labels, estimator.salt, added, deltas):
            raise UnavailableError("Something else wrote to the model that was being built. Try again.")

    for page in filter(None, pages):
        commit(page)
        total += len(page)
    hold.swap(settings)
    return total


def check(store: ModelStore, shared: ModelSettings | None = None) -> list[str]:
    """How the stored counts differ from the sum of the examples."""
    with Hold(store) as hold:
        state, settings = hold.state, shared or hold.state.settings
        labels = settings.labels
        if state.has_other_tokenizer:
            return [f"It was counted by tokenizer {state.tokenizer}, and this is {VERSION}."]
        estimator, table, examples = estimators.create(settings), Table(len(labels)), Counter[str]()
        for page in filter(None, hold.examples()):
            features, shares = _read(store, estimator, page)
            rows = table.insert(features.keys)
            counting.add_shares(table.counts, rows, features, shares)
            examples.update(example.label for _, example in page)
        faults = [
            f"The number of {label} examples is not {examples[label]:,} everywhere."
            for label in labels
            if not examples[label] == state.examples.get(label, 0) == store.count_since(label)
        ]
        for number, column in enumerate(column_names(labels)):
            expected = table.counts[:, number]
            wrong = max(int(np.count_nonzero(expected)) - store.fields(column), 0)
            for stored in hold.counts(column):
                keys = keys_of([name.decode(errors="replace").replace("\n", " ") for name in stored], estimator.salt)
                sums = table.look_up(keys)[:, number].tolist()
                wrong += sum(not own or b"%d" % own != count for own, count in zip(sums, stored.values(), strict=True))
            if wrong:
                faults.append(f"{wrong:,} fields of {column} differ from the sum of the examples.")
            if state.totals([column]) != [expected.sum()]:
                faults.append(f"The total of {column} differs from the sum of the examples.")
        return faults


def _read(store: ModelStore, estimator: Estimator, page: Page) -> tuple[Features, list[counting.Share]]:
    shares = [
        (place, estimator.labels.index(each.label), *store.share(each.weight)) for place, (_, each) in enumerate(page)
    ]
    return estimator.features([example.document for _, example in page]), shares
