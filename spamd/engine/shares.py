"""What examples add to the counts. Learning, forgetting and rebuilding all go through here."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import compiled
from spamd.estimators.base import Estimator
from spamd.estimators.table import Counts, Table
from spamd.features.columns import column_of
from spamd.features.spans import FAMILY, Features, Indices
from spamd.store.models import Delta, Logged

FIELDS_PER_COMMIT = 15_000
"""About 15 ms of Redis' time."""

Share = tuple[int, int, int, int]
"""A message's place in the features, a label's number, and what it adds to the plain count and the surprise."""


def deltas(estimator: Estimator, features: Features, shares: Sequence[Share]) -> list[Delta]:
    table = Table(len(estimator.labels))
    rows = table.insert(features.keys)
    add_shares(table.counts, rows, features, shares)
    spelled_by = np.zeros(len(table) + 1, np.int32)
    spelled_by[rows] = np.arange(len(rows))
    found = []
    for column, sums in enumerate(table.counts.T):
        if len(at := np.flatnonzero(sums)):
            names, keys = features.names(spelled_by[at]), features.keys[spelled_by[at]]
            of = list(map(column_of, names)) if estimator.counts_values else []
            logged = Logged(column, keys.astype("<u8").tobytes(), sums[at].astype("<i4").tobytes(), of)
            found.append(Delta(column, names, sums[at].tolist(), logged))
    return found


def size(changes: Sequence[Delta]) -> int:
    return sum(len(each.names) for each in changes)


def add_shares(counts: Counts, rows: Indices, features: Features, shares: Sequence[Share]) -> None:
    """``rows`` gives each feature's row in ``counts``."""
    table = np.array(shares, np.int32).reshape(-1, 4)
    _add(counts, rows, features.offsets, features.spans, features.families.plain, table)


@compiled
def _add(
    counts: Counts, rows: Indices, offsets: Indices, spans: Indices, has_plain: NDArray[np.bool_], shares: Indices
) -> None:
    labels = counts.shape[1] // 2
    for share in range(len(shares)):
        message, label = shares[share, 0], shares[share, 1]
        for feature in range(offsets[message], offsets[message + 1]):
            counts[rows[feature], label] += shares[share, 2] * has_plain[spans[feature, FAMILY]]
            counts[rows[feature], labels + label] += shares[share, 3]
