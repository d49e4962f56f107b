"""A hash table from feature keys to rows of counts, in two flat arrays.

A row is a key in two halves, the next row of the same bucket, and the counts. Row 0 is all zeros
and stands for every absent key. With two labels a feature takes about 34 bytes.
"""

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Indices, compiled, compiled_nogil, prefetch
from spamd.features.keys import Keys

Counts = NDArray[np.int32]

_LOW, _HIGH, _NEXT, _COUNTS = range(4)
_AHEAD = 16
_BLOCK = 1024  # keys whose rows fit the processor's cache


class Table:
    def __init__(self, labels: int) -> None:
        self._rows = np.zeros((64, _COUNTS + 2 * labels), np.int32)
        self._buckets = np.zeros(128, np.int32)
        self._used = 1

    def __len__(self) -> int:
        return self._used - 1

    @property
    def counts(self) -> Counts:
        """A view of every row's counts. It is not valid after the next ``insert``."""
        return self._rows[: self._used, _COUNTS:]

    @property
    def keys(self) -> Keys:
        """Of every row but the first."""
        return self._rows[1 : self._used, :_NEXT].copy().view(np.uint64).reshape(-1)

    def look_up(self, keys: Keys) -> Counts:
        return _look_up(self._rows, self._buckets, keys)

    def insert(self, keys: Keys) -> Indices:
        """The rows of these keys, which start at zero if they are new."""
        if self._used + len(keys) > len(self._rows):
            self._make_room(len(keys))
        found, self._used = _insert(self._rows, self._buckets, self._used, keys)
        return found

    def add(self, keys: Keys, columns: Indices, amounts: Indices, lowest: int = 0) -> int:
        """Gives how many of these counts are zero now."""
        rows = self.insert(keys)
        return _add(self._rows, rows, columns, amounts, lowest)

    def sweep(self) -> None:
        """Free the rows whose counts are all zero."""
        self._used = _relink(self._rows, self._buckets, self._used, True)

    def _make_room(self, more: int) -> None:
        # In place and in small steps: a large model must never be in memory twice.
        self._rows.resize((self._used + more + self._used // 8, self._rows.shape[1]), refcheck=False)
        if len(self._rows) > len(self._buckets):
            self._buckets = np.zeros(1 << len(self._rows).bit_length(), np.int32)
            _relink(self._rows, self._buckets, self._used, False)


@compiled_nogil
def _look_up(rows: Counts, buckets: Indices, keys: Keys) -> Counts:
    """Many chains are followed together, a row at a time: no branch can be mispredicted, and cache misses overlap."""
    cells, mask, width = rows.reshape(-1), len(buckets) - 1, np.uint64(rows.shape[1])
    counts = np.empty((len(keys), rows.shape[1] - _COUNTS), np.int32)
    # Unsigned: Numba then skips its test for a negative index.
    reached, searching = np.empty(_BLOCK, np.uint64), np.empty(_BLOCK, np.uint32)

    def reach(key: int, at: np.uint64) -> None:
        reached[key] = at
        prefetch(cells, at)
        prefetch(cells, at + width - np.uint64(1))

    for first in range(0, len(keys), _BLOCK):
        halves, found, count = keys[first : first + _BLOCK].view(np.int32), counts[first : first + _BLOCK], 0
        for key in range(len(found)):
            row = buckets[np.uint32(halves[2 * key] & mask)]
            reach(key, np.uint64(row) * width)
            searching[np.uint32(count)], count = key, count + int(row != 0)
        while count:
            left = 0
            for n in range(count):
                key = searching[n]
                at = reached[key]
                differs = int((cells[at] != halves[2 * key]) | (cells[at + np.uint64(_HIGH)] != halves[2 * key + 1]))
                after = np.uint64(cells[at + np.uint64(_NEXT)]) * width
                reach(key, at + np.uint64(differs) * (after - at))
                searching[np.uint32(left)], left = key, left + (differs & int(after != 0))
            count = left
        for column in range(0, counts.shape[1], 2):
            for key in range(len(found)):
                at = reached[key] + np.uint64(_COUNTS + column)
                found[key, np.uint32(column)], found[key, np.uint32(column + 1)] = cells[at], cells[at + np.uint64(1)]
    return counts


@compiled_nogil
def _insert(rows: Counts, buckets: Indices, used: int, keys: Keys) -> tuple[Indices, int]:
    halves, mask = keys.view(np.int32), len(buckets) - 1
    found, cells = np.zeros(len(keys) + _AHEAD, np.int32), rows.reshape(-1)
    for index in range(len(keys)):
        found[index] = buckets[halves[2 * index] & mask]
    for index in range(len(keys)):
        prefetch(cells, np.int64(found[index + _AHEAD]) * rows.shape[1])
        low, high = halves[2 * index], halves[2 * index + 1]
        row = buckets[low & mask]
        while row and (rows[row, _LOW] != low or rows[row, _HIGH] != high):
            row = rows[row, _NEXT]
        if not row:
            row, used = used, used + 1
            rows[row, _LOW], rows[row, _HIGH], rows[row, _NEXT] = low, high, buckets[low & mask]
            buckets[low & mask] = row
        found[index] = row
    return found[: len(keys)], used


@compiled
def _add(rows: Counts, found: Indices, columns: Indices, amounts: Indices, lowest: int) -> int:
    zeros = 0
    for index, row in enumerate(found):
        count = max(rows[row, _COUNTS + columns[index]] + amounts[index], lowest)
        rows[row, _COUNTS + columns[index]], zeros = count, zeros + (0 if count else 1)
    return zeros


@compiled
def _relink(rows: Counts, buckets: Indices, used: int, drop_empty: bool) -> int:
    buckets[:] = 0
    kept = 1
    for row in range(1, used):
        keep = not drop_empty
        for column in range(_COUNTS, rows.shape[1]):
            keep |= rows[row, column] != 0
        if keep:
            for column in range(rows.shape[1]):
                rows[kept, column] = rows[row, column]
            bucket = rows[kept, _LOW] & (len(buckets) - 1)
            rows[kept, _NEXT], buckets[bucket] = buckets[bucket], kept
            kept += 1
    rows[kept:used] = 0
    return kept
