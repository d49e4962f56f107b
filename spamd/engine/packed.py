"""The arithmetic of packed counts: finding some, and merging the recent records into the pages."""

import math
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Indices, compiled
from spamd.estimators.table import Counts, Table
from spamd.features.keys import Keys
from spamd.store.model.packed import MergedError, PackedCounts
from spamd.store.model.state import Packing
from spamd.store.model.store import ModelStore

RECORD = np.dtype([("key", "<u8"), ("column", "u1"), ("amount", "<i2")])
Records = NDArray[np.void]

# A layer is read for each message, and a shared model as good as never.
_PAGE_BYTES, _LAYER_PAGE_BYTES = 4096, 512
_LEAST_RECENT, _MOST_RECENT = 8192, 2**24
_BYTES_AT_A_TIME = 2**20
_MOST = 2**15 - 1
_SIEVE_BITS = 18
_MIX = secrets.randbits(63) | 1  # a layer's keys have no salt, so a sender could choose words that crowd one slot
_OPAQUE = np.dtype(f"V{RECORD.itemsize}")  # NumPy moves these several times faster than fields


def as_records(packed: bytes) -> Records:
    return np.frombuffer(packed, RECORD)


def records_of(keys: Keys, columns: NDArray[np.integer], amounts: NDArray[np.integer]) -> Records:
    """Few amounts are too large for one record. Those take several."""
    if len(amounts) and (sizes := np.abs(amounts)).max() > _MOST:
        places = np.repeat(np.arange(len(amounts)), pieces := (sizes - 1) // _MOST + 1)
        left = sizes[places] - _MOST * (np.arange(len(places)) - (np.cumsum(pieces) - pieces)[places])
        keys, columns, amounts = keys[places], columns[places], np.sign(amounts)[places] * np.minimum(left, _MOST)
    records = np.empty(len(keys), RECORD)
    records["key"], records["column"], records["amount"] = keys, columns, amounts
    return records


def pages_of(keys: Keys, pages: int) -> Keys:
    return (keys >> np.uint64(32)) * np.uint64(pages) >> np.uint64(32)


def among(records: Records, keys: Keys) -> bytes:
    """The records with these keys, and a few more. It spares a one-off command the loop over all others."""
    sieve, shift = np.zeros(2**_SIEVE_BITS, np.bool_), np.uint64(64 - _SIEVE_BITS)
    sieve[keys >> shift] = True
    return _chosen(records, np.flatnonzero(sieve[(records["key"] >> shift).view(np.int64)])).tobytes()


def sums(parts: Sequence[bytes], keys: Keys, bounds: Indices, columns: int) -> Counts:
    """A row for each key. The keys between two bounds are looked for in one part."""
    ends = np.cumsum([0, *map(len, parts)]) // RECORD.itemsize
    return _sums(np.frombuffer(b"".join(parts), RECORD), ends, keys, bounds, columns, _MIX)


@compiled
def _sums(records: Records, ends: NDArray[np.int64], keys: Keys, bounds: Indices, columns: int, mix: int) -> Counts:
    counts, firsts = np.zeros((len(keys), columns), np.int32), np.empty(len(keys), np.int32)
    most = 1
    for part in range(len(bounds) - 1):
        most = max(most, bounds[part + 1] - bounds[part])
    # A slot has the place of a key. It is free if that is of an earlier part, so the table is never cleared.
    bits = int(math.log2(most)) + 4
    slots, shift, mask = np.full(1 << bits, -1, np.int32), np.uint64(64 - bits), np.uint64((1 << bits) - 1)

    def slot_of(key: np.uint64, first: int) -> np.uint64:
        slot = key * np.uint64(mix) >> shift
        while slots[slot] >= first and keys[slots[slot]] != key:
            slot = (slot + np.uint64(1)) & mask
        return slot

    for part in range(len(bounds) - 1):
        first = bounds[part]
        for place in range(first, bounds[part + 1]):
            slot = slot_of(keys[place], first)
            slots[slot] = firsts[place] = slots[slot] if slots[slot] >= first else place
        for record in records[ends[part] : ends[part + 1]]:
            found = slots[slot_of(record["key"], first)]
            if found >= first and record["column"] < columns:
                counts[found, record["column"]] += record["amount"]
    for place in range(len(keys)):
        for column in range(columns):
            counts[place, column] = max(counts[firsts[place], column], 0)
    return counts


def add_records(table: Table, records: Records) -> None:
    records = _chosen(records, np.flatnonzero(records["column"] < table.counts.shape[1]))
    rows = table.insert(records["key"].copy())
    np.add.at(table.counts, (rows, records["column"]), records["amount"])


def every_record(stored: PackedCounts) -> Iterator[Records]:
    yield as_records(stored.recent())
    parts = _parts(stored.packing.pages, stored.packing.page_bytes)
    for part in range(parts):
        yield as_records(stored.pages(_share(stored.packing.pages, part, parts)))


def is_due(store: ModelStore, packing: Packing, committed_bytes: int = _MOST_RECENT, *, has_more: bool = False) -> bool:
    """A merge writes every page, and whoever has no copy reads every recent record. This keeps both costs small."""
    most = min(math.isqrt(64 * packing.page_bytes * committed_bytes), packing.page_bytes // 2, _MOST_RECENT)
    most = _MOST_RECENT if has_more else packing.page_bytes // 64 if store.recipient else most
    return packing.recent_bytes > max(most, _LEAST_RECENT)


def merge(store: ModelStore, between_parts: Callable[[], object] = bool) -> bool:
    """Gives whether the records that were recent are now in the pages. They are not if another process is at it."""
    state = store.state()
    if state.packing.recent_bytes and not state.has_other_tokenizer:
        with suppress(MergedError):
            page_bytes = _LAYER_PAGE_BYTES if store.recipient else _PAGE_BYTES
            return _merge(store.packed(state.packing), page_bytes, between_parts)
        return False
    return True


def merge_if_due(store: ModelStore) -> None:
    if is_due(store, store.state().packing):
        merge(store)


def merge_for_sure(store: ModelStore) -> None:
    """Until then, the records of a forgotten example and those that cancel them are both stored."""
    while not merge(store):
        time.sleep(0.05)


def _merge(stored: PackedCounts, page_bytes: int, between_parts: Callable[[], object]) -> bool:
    old, recent = stored.packing, _summed(as_records(stored.recent()))
    # Powers of two, so that a share of the old pages has the keys of the same share of the new.
    pages, size = 1 << ((old.page_bytes + recent.nbytes) // page_bytes).bit_length(), 0
    parts = min(_parts(old.pages, old.page_bytes), pages)
    bounds = np.searchsorted(pages_of(recent["key"], parts), np.arange(parts + 1, dtype=np.uint64))
    for part in range(parts):
        both = stored.pages(_share(old.pages, part, parts)) + recent[bounds[part] : bounds[part + 1]].tobytes()
        records, own = _summed(as_records(both), is_in_runs=True), _share(pages, part, parts)
        starts = np.searchsorted(pages_of(records["key"], pages), np.arange(own.start, own.stop + 1, dtype=np.uint64))
        size += records.nbytes
        whole = (pages if size else 0, size) if part == parts - 1 else None
        if not stored.replace(own.start, records.tobytes(), starts.tolist(), whole):
            return False
        between_parts()
    return True


def _parts(pages: int, size: int) -> int:
    return max(min(1 << (size // _BYTES_AT_A_TIME).bit_length(), pages), 1)


def _share(pages: int, part: int, parts: int) -> range:
    return range(pages * part // parts, pages * (part + 1) // parts)


def _summed(records: Records, *, is_in_runs: bool = False) -> Records:
    """In the order of their keys, with as few records as can be."""
    order = records["key"] ^ records["column"]  # one number for both, in the key's page
    by_order = np.argsort(order, kind="stable" if is_in_runs else None)  # the stable sort merges sorted runs
    order, amounts = order[by_order], records["amount"].astype(np.int64)[by_order].cumsum()
    lasts = np.flatnonzero(np.append(order[1:] != order[:-1], len(order) > 0))
    amounts = np.diff(amounts[lasts], prepend=0)
    kept = np.flatnonzero(amounts)
    columns = records["column"][by_order[lasts := lasts[kept]]]
    return records_of(order[lasts] ^ columns, columns, amounts[kept])


def _chosen(records: Records, places: NDArray[np.intp]) -> Records:
    return records.view(_OPAQUE).take(places).view(RECORD)
