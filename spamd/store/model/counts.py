"""How counts are stored: a hash for each column, and a log of their changes. ``commit.lua`` writes them.

A model of K labels has 2K columns, which others know by number: each label's plain counts, then each label's surprise.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import msgspec
from msgspec import Struct

from spamd.features.version import VERSION
from spamd.store import scripts
from spamd.store.keys import ModelKeys
from spamd.store.model.state import FORMAT, State
from spamd.store.redis.client import RedisClient
from spamd.store.scripts import Command

_FETCH_SLICE = 5000


class Logged(Struct, array_like=True):
    """A change to one column, as the log has it. Features go by their keys, so that it spells no text."""

    column: int
    keys: bytes
    amounts: bytes
    of: list[str]
    """For an estimator that counts values: the name that each is a value of."""


class Delta(NamedTuple):
    column: int
    names: list[str]
    amounts: list[int]
    logged: Logged


class Progress(NamedTuple):
    """Changes from the log, and then a page of one column as it is after them."""

    state: State
    position: str | None
    """None if the log does not lead on from where the reader was."""
    changes: list[Logged]
    column: int
    cursor: int | None
    """None if no page was read."""
    names: list[str]
    counts: list[int]


class LayerCounts(NamedTuple):
    are_current: list[bool]
    examples: list[int]
    """By layer, then label."""
    counts: list[int]
    """By label, then layer, then name."""


_decode_logged = msgspec.msgpack.Decoder(list[Logged]).decode


class StoredCounts:
    def __init__(self, redis: RedisClient, model: str, keys: ModelKeys, labels: Sequence[str]) -> None:
        self._redis, self._model, self._keys, self._labels = redis, model, keys, labels
        self.columns = [f"{kind}:{label}" for kind in ("counts", "surprise") for label in labels]
        self.keys = [f"{keys.base}:{column}" for column in self.columns]

    def sizes(self) -> list[int]:
        """How many counts each column has."""
        return self._redis.pipeline([("HLEN", key) for key in self.keys])

    def fetch(self, names: Sequence[str]) -> list[list[int]]:
        """For each column, the counts of these names."""
        slices = [names[at : at + _FETCH_SLICE] for at in range(0, len(names), _FETCH_SLICE)]
        found = iter(self._redis.pipeline([("HMGET", key, *part) for key in self.keys for part in slices]))
        return [_numbers(chain.from_iterable(islice(found, len(slices)))) for _ in self.keys]

    def follow(self, position: str, column: int | None = None, cursor: int = 0) -> Progress:
        keys = [self._keys.meta, self._keys.log, *([] if column is None else [self.keys[column]])]
        meta, reached, changes, *page = self._redis.call(*scripts.FOLLOW(keys, position, cursor))
        state, counts = State(self._model, meta), msgspec.json.decode(b"[%s]" % page[2]) if page else []
        logged = [each for entry in changes for each in _decode_logged(entry)] if state.salt else []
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

    def packed(self, deltas: Sequence[Delta], *, is_logged: bool) -> tuple[dict[str, int], bytes, bytes]:
        """For ``commit.lua``: the changes to the totals and the counts, and the log's entry."""
        totals = {self.columns[each.column]: sum(each.amounts) for each in deltas}
        changes, logged = [each[:3] for each in deltas], [each.logged for each in deltas]
        return totals, msgspec.msgpack.encode(changes), msgspec.msgpack.encode(logged) if is_logged else b""

    @staticmethod
    def of_layers(asked: Sequence[tuple["StoredCounts", Sequence[str]]]) -> LayerCounts:
        """For each layer, the counts of some names. All in one round trip."""
        redis, labels = asked[0][0]._redis, asked[0][0]._labels
        fields = ["format", "tokenizer", *(f"examples:{label}" for label in labels)]
        commands: list[Command] = [("HMGET", layer._keys.meta, *fields) for layer, _ in asked]
        commands += [("HMGET", layer.keys[n], *names) for n in range(len(labels)) for layer, names in asked]
        replies = redis.pipeline(commands)
        metas, counts = replies[: len(asked)], chain.from_iterable(replies[len(asked) :])
        current = [int(each[0] or 0) <= FORMAT and each[1] in (None, VERSION.encode()) for each in metas]
        return LayerCounts(current, _numbers(chain.from_iterable(each[2:] for each in metas)), _numbers(counts))


def _numbers(values: Iterable[bytes | None]) -> list[int]:
    return [max(int(value), 0) if value else 0 for value in values]
