"""How the streams are split into partitions. It is stored, so that every program finds it."""

import time
import zlib
from collections.abc import Sequence

import msgspec

from spamd.errors import SettingsError
from spamd.store import scripts
from spamd.store.keys import GROUP, Keys, StreamKeys
from spamd.store.redis.client import RedisClient
from spamd.store.streams.backlog import stream_status
from spamd.store.streams.partition import Partition

_FRESH_SECONDS = 1.0


class _Stored(msgspec.Struct, frozen=True):
    partitions: int = 1
    earlier: tuple[int, ...] = ()
    """Its earlier sizes. Their streams may still retain entries."""


class Partitions:
    def __init__(self, redis: RedisClient, keys: Keys) -> None:
        self._redis, self._keys = redis, keys
        self._stored: _Stored | None = None
        self._partitions, self._retired = list[Partition](), list[Partition]()
        self._read_at = -_FRESH_SECONDS

    @property
    def current(self) -> list[Partition]:
        """The same list for as long as the layout is the same."""
        if time.monotonic() - self._read_at >= _FRESH_SECONDS:
            self.read()
        return self._partitions

    @property
    def all(self) -> list[Partition]:
        """With the partitions of earlier layouts, which are still searched and trimmed."""
        return [*self.current, *self._retired]

    def read(self) -> None:
        found = self._redis.call("GET", self._keys.layout)
        # Where Redis has lost it, a running daemon is about to put it back.
        stored = msgspec.json.decode(found, type=_Stored) if found else self._stored or _Stored()
        if stored != self._stored:
            current = self._bases(stored.partitions)
            retired = {base: 0 for size in stored.earlier for base in self._bases(size) if base not in current}
            self._partitions, self._retired = ([self._partition(base) for base in each] for each in (current, retired))
        self._stored, self._read_at = stored, time.monotonic()

    def by_partition(self, ids: Sequence[bytes]) -> list[tuple[Partition, Sequence[int]]]:
        """Each partition that any of these ids belongs to, with their places in the list."""
        return _spread(self.current, ids)

    def by_earlier_partition(self, ids: Sequence[bytes]) -> list[tuple[Partition, Sequence[int]]]:
        """The same under each earlier layout."""
        sizes = self._stored.earlier if self._stored else ()
        return [pair for size in sizes for pair in _spread([self._partition(base) for base in self._bases(size)], ids)]

    def arrange(self, partitions: int | None) -> None:
        """Store the layout, with this many partitions or else as many as it has."""
        self.read()
        stored = old = self._stored or _Stored()
        if partitions not in (None, old.partitions):
            self._check_drained(old.partitions, partitions or 1)
            stored = _Stored(partitions or 1, tuple(sorted({*old.earlier, old.partitions})))
        if stored != old or (stored != _Stored() and not self._redis.call("EXISTS", self._keys.layout)):
            self._redis.call(*scripts.FORCE([self._keys.layout], "SET", self._keys.layout, msgspec.json.encode(stored)))
            self.read()

    def unread_elsewhere(self) -> list[str]:
        """Input streams that no worker reads, but that someone has written to."""
        streams = {each.keys.messages: each for each in [self._partition(self._keys.prefix), *self._retired]}
        read = {each.keys.messages for each in self.current}
        return [
            stream
            for name, each in streams.items()
            for stream in (each.keys.messages, each.keys.feedback)
            if name not in read and stream_status(each, stream).groups[GROUP].entries
        ]

    def _check_drained(self, old: int, new: int) -> None:
        for base in self._bases(old):
            partition = self._partition(base)
            streams = [partition.keys.messages, partition.keys.feedback]
            if base not in self._bases(new):
                streams += (partition.keys.verdicts, partition.keys.decisions)
            elif not partition.groups(streams[0]):
                continue  # before the first start, producers may already have filled partitions that stay
            for stream in streams:
                for group, behind in stream_status(partition, stream).groups.items():
                    if behind.entries:
                        raise SettingsError(
                            f"partitions is {new}, but Redis has {old}, and the group {group!r} has not finished "
                            f"{behind.entries:,} entries of {stream}. Stop the producers, and let it finish with "
                            f"partitions = {old} first."
                        )

    def _bases(self, partitions: int) -> list[str]:
        if partitions == 1 and not self._redis.is_cluster:
            return [self._keys.prefix]
        return [f"{self._keys.prefix}:{{{number}}}" for number in range(partitions)]

    def _partition(self, base: str) -> Partition:
        return Partition(self._redis, StreamKeys(base))


def _spread(partitions: list[Partition], ids: Sequence[bytes]) -> list[tuple[Partition, Sequence[int]]]:
    if len(partitions) == 1 and ids:
        return [(partitions[0], range(len(ids)))]
    places: dict[int, list[int]] = {}
    for place, identity in enumerate(ids):
        places.setdefault(zlib.crc32(identity) % len(partitions), []).append(place)
    return [(partitions[number], own) for number, own in places.items()]
