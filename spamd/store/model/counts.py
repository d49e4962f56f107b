"""How counts are stored, and a log of their changes. ``commit.lua`` writes them.

A model of K labels has 2K columns, which others know by number: each label's plain counts, then each label's surprise.
The plain counts of words are named, in a hash for each label. All others are packed (``packed.py``).
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import msgspec
from msgspec import Struct

from spamd.store import scripts
from spamd.store.keys import ModelKeys
from spamd.store.model.packed import for_model
from spamd.store.model.state import State
from spamd.store.redis.client import RedisClient

_FETCH_SLICE = 5000


class Logged(Struct, array_like=True):
    """One commit's changes, as the log has them. Features go by their keys, so that it spells no text."""

    records: bytes
    of: list[str]
    """For an estimator that counts values: for each record, the name that it is a value of."""


class Deltas(NamedTuple):
    """One commit's changes to the counts."""

    named: list[tuple[int, list[str], list[int]]]
    """A column, and its names with their changes."""
    by_key: Logged
    """The same changes."""
    packed: bytes
    totals: list[int]
    """For each column."""

    @property
    def logged(self) -> Logged:
        return Logged(self.by_key.records + self.packed, self.by_key.of)


class Progress(NamedTuple):
    """Changes from the log, and then a page of one column's named counts as it is after them."""

    state: State
    position: str | None
    """None if the log does not lead on from where the reader was."""
    changes: list[Logged]
    column: int
    cursor: int | None
    """None if no page was read."""
    names: list[str]
    counts: list[int]


_decode_logged = msgspec.msgpack.Decoder(Logged).decode


class StoredCounts:
    def __init__(self, redis: RedisClient, model: str, keys: ModelKeys, labels: Sequence[str]) -> None:
        self._redis, self._model, self._keys, self._labels = redis, model, keys, tuple(labels)
        self.columns = [f"{kind}:{label}" for kind in ("counts", "surprise") for label in labels]
        """The fields of their totals."""
        self.keys = [f"{keys.base}:counts:{label}" for label in labels]

    def sizes(self) -> list[int]:
        """How many named counts each label has."""
        return self._redis.pipeline([("HLEN", key) for key in self.keys])

    def fetch(self, names: Sequence[str]) -> list[list[int]]:
        """For each label, the plain counts of these names."""
        slices = [names[at : at + _FETCH_SLICE] for at in range(0, len(names), _FETCH_SLICE)]
        found = iter(self._redis.pipeline([("HMGET", key, *part) for key in self.keys for part in slices]))
        return [_numbers(chain.from_iterable(islice(found, len(slices)))) for _ in self.keys]

    def follow(self, position: str, column: int | None = None, cursor: int = 0) -> Progress:
        keys = [self._keys.meta, self._keys.log, *([] if column is None else [self.keys[column]])]
        meta, reached, changes, *page = self._redis.call(*scripts.FOLLOW(keys, position, cursor))
        state, counts = State(self._model, meta), msgspec.json.decode(b"[%s]" % page[2]) if page else []
        logged = [] if state.has_other_tokenizer else [*map(_decode_logged, changes[::2])]
        for each, packed in zip(logged, changes[1::2], strict=False):
            each.records += for_model([packed], state.packing.labels, self._labels)
        names = page[1].decode(errors="replace").split("\n") if counts else []
        reached = None if reached is None else reached.decode()
        return Progress(state, reached, logged, column or 0, int(page[0]) if page else None, names, counts)

    def scan(self, position: str, columns: Iterable[int]) -> Iterator[Progress]:
        """Page by page, while others write. A name may come twice."""
        generation = self._redis.generation
        for column in columns:
            cursor: int | None = 0
            while cursor is not None:
                progress = self.follow(position, column, cursor)
                yield progress if self._redis.generation == generation else progress._replace(position=None)
                position = progress.state.head if progress.position is None else progress.position
                if progress.cursor is not None:
                    cursor = progress.cursor or None


def _numbers(values: Iterable[bytes | None]) -> list[int]:
    return [max(int(value), 0) if value else 0 for value in values]
