"""Packed counts: those that go by a feature's key and not by its name.

A record is a key, a column and an amount, and a count is the sum of its records. ``commit.lua`` appends records to
the recent ones, which costs Redis nothing for each. ``merge.lua`` then moves them into pages, in the order of keys.
"""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count, pairwise

from spamd.errors import ModelError
from spamd.store import scripts
from spamd.store.keys import ModelKeys
from spamd.store.model.state import Packing, State
from spamd.store.redis.client import RedisClient
from spamd.store.scripts import Argument, Command

RECORD_BYTES, _COLUMN_AT = 11, 8
_SURPRISE, _NO_COLUMN = 128, 255
_PAGES_AT_A_TIME, _CHUNKS_AT_A_TIME = 1000, 16


class MergedError(Exception):
    """The pages were replaced while they were read."""


class PackedCounts:
    def __init__(self, redis: RedisClient, keys: ModelKeys, packing: Packing, labels: tuple[str, ...] | None) -> None:
        """As they were when ``packing`` was read. With ``labels``, columns are numbered as a model's are."""
        self._redis, self._keys, self.packing, self._labels = redis, keys, packing, labels
        self._last_chunk, self._claim, self._calls = b"", secrets.token_hex(8), count()

    def recent(self) -> bytes:
        chunks = self._read([b"r%d" % n for n in range(1, self.packing.chunks + 1)], _CHUNKS_AT_A_TIME)
        if chunks:  # the last may have grown since
            chunks[-1] = self._last_chunk = chunks[-1][: max(self.packing.recent_bytes - sum(map(len, chunks[:-1])), 0)]
        return for_model(chunks, self.packing.labels, self._labels)

    def pages(self, numbers: Iterable[int]) -> bytes:
        return for_model(self._read([*numbers], _PAGES_AT_A_TIME), self.packing.labels, self._labels)

    def replace(self, first: int, records: bytes, starts: Sequence[int], size: tuple[int, int] | None) -> bool:
        """Write some of the pages that are to take the place of these and of ``recent``, from their first records.

        The last call gives the number and bytes of them all. False if another process is merging or has merged.
        """
        rows: list[Argument] = []
        for number, (start, stop) in enumerate(pairwise(starts), first):
            rows += (number, records[start * RECORD_BYTES : stop * RECORD_BYTES]) if stop > start else ()
        seen = self.packing
        digest = hashlib.sha1(self._last_chunk, usedforsecurity=False).hexdigest()
        ending = (*size, seen.chunks, len(self._last_chunk), digest) if size else ("",) * 5
        keys = [self._keys.meta, self._keys.packed, self._keys.merging]
        return bool(self._redis.call(*scripts.MERGE(keys, seen.stamp, self._claim, next(self._calls), *ending, *rows)))

    def _read(self, fields: Sequence[Argument], at_a_time: int) -> list[bytes]:
        commands: list[Command] = [
            ("HMGET", self._keys.packed, *fields[at : at + at_a_time]) for at in range(0, len(fields), at_a_time)
        ]
        if not commands:
            return []
        *found, stamp = self._redis.pipeline([*commands, ("HGET", self._keys.meta, "packed")])
        if (stamp or b"").decode() != self.packing.stamp:
            raise MergedError
        return [each or b"" for some in found for each in some]


def stored_labels(state: State, labels: tuple[str, ...], model: str) -> str:
    """Records number their labels by a list that only grows, since the settings may give them in another order."""
    known = state.packing.labels.split("\n")[:-1]
    known += [label for label in labels if label not in known]
    if len(known) >= _SURPRISE:
        raise ModelError(f"The model {model!r} has had too many different labels. Run `spamd rebuild`.")
    return as_lines(known)


def as_lines(labels: Iterable[str]) -> str:
    return "".join(f"{label}\n" for label in labels)


def for_store(records: bytes, stored: str, labels: tuple[str, ...]) -> bytes:
    return _renumbered(bytearray(records), _numberings(stored, labels)[0])


def for_model(parts: Iterable[bytes], stored: str, labels: tuple[str, ...] | None) -> bytes:
    parts = map(whole, parts)
    return _renumbered(bytearray().join(parts), _numberings(stored, labels)[1]) if labels else b"".join(parts)


def whole(records: bytes) -> bytes:
    """What someone spoilt is left out, and `spamd check` finds it."""
    return b"" if len(records) % RECORD_BYTES else records


def _renumbered(records: bytearray, numbering: bytes) -> bytes:
    records[_COLUMN_AT::RECORD_BYTES] = records[_COLUMN_AT::RECORD_BYTES].translate(numbering)
    return bytes(records)


@lru_cache(maxsize=256)
def _numberings(stored: str, labels: tuple[str, ...]) -> tuple[bytes, bytes]:
    """From a model's columns to the stored ones, and back."""
    there, back = bytearray([_NO_COLUMN] * 256), bytearray([_NO_COLUMN] * 256)
    for place, label in enumerate(stored.split("\n")[:-1]):
        for kind in range(2) if label in labels else ():
            column = kind * len(labels) + labels.index(label)
            there[column], back[place + kind * _SURPRISE] = place + kind * _SURPRISE, column
    return bytes(there), bytes(back)
