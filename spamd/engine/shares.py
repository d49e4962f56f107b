"""What examples add to the counts. Learning, forgetting and rebuilding all go through here."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from spamd.compiled import Indices, compiled, compiled_nogil, inner
from spamd.engine.packed import records_of
from spamd.estimators.base import Estimator
from spamd.estimators.table import Counts
from spamd.features.keys import ALWAYS, BAND, BOTH, DERIVED, FAMILY, FIRST_BAND, NAMED, Features, Keys
from spamd.store.model.counts import Deltas, Logged
from spamd.store.model.examples import Example
from spamd.store.model.store import ModelStore

_FIELDS_PER_COMMIT = 15_000  # about 15 ms of Redis' time
_PACKED_BYTES_PER_FIELD = 200  # which take Redis as long
_MOST_EXAMPLES = 1001

Share = tuple[int, int, int, int, int, int, int]
"""A message's place in the features and a label's number. Then what it adds to the plain count and the surprise of
its words; and to its fingerprint's first band, other bands and votes.
"""


class Steps:
    """How many examples to commit at a time, so that no script blocks Redis for long."""

    size = 32

    def fits(self, examples: int, deltas: Deltas) -> bool:
        """If not, take a step of the new size."""
        if fields := sum(len(names) for _, names, _ in deltas.named) + len(deltas.packed) // _PACKED_BYTES_PER_FIELD:
            self.size = max(1, min(examples * _FIELDS_PER_COMMIT // fields, _MOST_EXAMPLES))
        return fields <= 2 * _FIELDS_PER_COMMIT or examples == 1


def share_of(place: int, example: Example, estimator: Estimator, store: ModelStore, sign: int = 1) -> Share:
    """A personal layer keeps one count, of weights."""
    label, weight = estimator.labels.index(example.label), example.weight
    if store.recipient:
        return place, label, sign * weight.surprise, 0, 0, 0, 0
    plain, bands = 0 if weight.is_repeat else sign, 0 if weight.has_one_band else sign
    return place, label, plain, sign * weight.surprise, sign, bands, sign * weight.vote


def deltas_of(estimator: Estimator, features: Features, shares: Sequence[Share], *, is_layer: bool = False) -> Deltas:
    """A layer has no named counts."""
    labels, given = len(estimator.labels), (features.offsets, features.spans, features.families.counting)
    changes, named = _summed(features.keys, *given, _as_table(shares), labels)
    spelled_by, columns, amounts = changes.T
    keys = features.unsalted(spelled_by.copy()) if is_layer else features.keys[spelled_by]
    named = 0 if is_layer else named
    first, packed = (records_of(keys[at], columns[at], amounts[at]).tobytes() for at in np.s_[:named, named:])
    by_name, of = [], [""] * named if estimator.counts_values else []
    for column in np.flatnonzero(np.bincount(columns[:named])).tolist():
        at = np.flatnonzero(columns[:named] == column)
        by_name.append((column, names := features.names(spelled_by[at]), amounts[at].tolist()))
        for place, name in zip(at.tolist(), estimator.columns_of(names), strict=True) if of else ():
            of[place] = name
    totals = np.bincount(columns, amounts, 2 * labels).astype(np.int64).tolist()
    return Deltas(by_name, Logged(first, of), packed, totals)


def add_shares(counts: Counts, rows: Indices, features: Features, shares: Sequence[Share]) -> None:
    """``rows`` gives each feature's row in ``counts``."""
    _add(counts, rows, features.offsets, features.spans, features.families.counting, _as_table(shares))


def _as_table(shares: Sequence[Share]) -> Indices:
    return np.fromiter(chain.from_iterable(shares), np.int32, 7 * len(shares)).reshape(-1, 7)


@inner
def _fill(amounts: Indices, share: Indices) -> None:
    """What a share adds to the two counts of a feature, by how that is counted.

    They are looked up, since no processor can foresee how the next feature is counted.
    """
    _, _, plain, surprise, first_band, bands, vote = share
    amounts[BOTH, 0], amounts[DERIVED, 0], amounts[ALWAYS, 0] = plain, plain, first_band
    amounts[FIRST_BAND, 0], amounts[BAND, 0] = first_band, bands
    for counting in range(BAND + 1):
        amounts[counting, 1] = surprise if counting < ALWAYS else 0 if counting == ALWAYS else vote


@compiled
def _add(counts: Counts, rows: Indices, offsets: Indices, spans: Indices, counting: Indices, shares: Indices) -> None:
    labels, amounts = counts.shape[1] // 2, np.zeros((BAND + 1, 2), np.int32)
    for share in range(len(shares)):
        message, label = shares[share, 0], shares[share, 1]
        _fill(amounts, shares[share])
        for feature in range(offsets[message], offsets[message + 1]):
            counts[rows[feature], label] += amounts[counting[spans[feature, FAMILY]], 0]
            counts[rows[feature], labels + label] += amounts[counting[spans[feature, FAMILY]], 1]


@compiled_nogil
def _summed(
    keys: Keys, offsets: Indices, spans: Indices, counting: Indices, shares: Indices, labels: int
) -> tuple[Indices, int]:
    """For each count that changes: a feature that has its key, its column and the change. The named come first."""
    most, amounts = 1, np.zeros((BAND + 1, 2), np.int32)
    for share in range(len(shares)):
        most += 2 * int(offsets[shares[share, 0] + 1] - offsets[shares[share, 0]])
    found, count = np.empty((most, 3), np.int32), 0
    for share in range(len(shares)):
        message, label = shares[share, 0], shares[share, 1]
        _fill(amounts, shares[share])
        for kind in range(2 if shares[share, 3] or shares[share, 6] else 1):
            for feature in range(offsets[message], offsets[message + 1]):
                amount, at = amounts[counting[spans[feature, FAMILY]], kind], np.uint32(count)
                found[at, 0], found[at, 1], found[at, 2] = feature, kind * labels + label, amount
                count += 1 if amount else 0
    size = 4
    while size < 2 * count:
        size *= 2
    # A slot has the row of a key and a column, plus one.
    slots, own, distinct = np.zeros(size, np.int32), np.empty(count, np.uint64), 0
    for row in range(count):
        key = keys[found[row, 0]] ^ np.uint64(found[row, 1])
        slot = (int(key >> np.uint64(34)) + int(found[row, 1])) & (size - 1)
        while slots[slot] and own[slots[slot] - 1] != key:
            slot = (slot + 1) & (size - 1)
        if slots[slot]:
            found[slots[slot] - 1, 2] += found[row, 2]
        else:
            found[distinct, 0], found[distinct, 1], found[distinct, 2] = found[row, 0], found[row, 1], found[row, 2]
            own[distinct], slots[slot], distinct = key, distinct + 1, distinct + 1
    changes, count, named = np.empty((distinct + 1, 3), np.int32), 0, 0
    for wants_named in (True, False):
        named = count
        for row in range(distinct):
            how = counting[spans[found[row, 0], FAMILY]]
            is_named = (found[row, 1] < labels) & (how in NAMED)
            changes[count, 0], changes[count, 1], changes[count, 2] = found[row, 0], found[row, 1], found[row, 2]
            count += 1 if (is_named == wants_named) & (found[row, 2] != 0) else 0
    return changes[:count], named
