"""How long a stream is, and how far behind its consumer groups are."""

from collections.abc import Sequence
from itertools import chain

from msgspec import Struct

from spamd.store import scripts
from spamd.store.keys import GROUP
from spamd.store.streams.partition import Partition, entry_order

_COUNTED_PAGES = 20


class Backlog(Struct):
    """The entries that a consumer group has not finished."""

    entries: int = 0
    oldest_seconds: float = 0.0
    pending_seconds: float = 0.0
    """How long ago the oldest was delivered, if it was."""


class StreamStatus(Struct):
    """All the entries of a stream."""

    entries: int
    oldest_seconds: float
    groups: dict[str, Backlog]

    @classmethod
    def total(cls, parts: Sequence["StreamStatus"]) -> "StreamStatus":
        groups: dict[str, Backlog] = {}
        for name, own in chain.from_iterable(part.groups.items() for part in parts):
            others = groups.get(name, Backlog())
            groups[name] = Backlog(
                own.entries + others.entries,
                max(own.oldest_seconds, others.oldest_seconds),
                max(own.pending_seconds, others.pending_seconds),
            )
        return cls(sum(part.entries for part in parts), max(part.oldest_seconds for part in parts), groups)


def stream_status(partition: Partition, stream: str, now: float = 0) -> StreamStatus:
    def age(entry: bytes | None) -> float:
        return round(max(now - entry_order(entry)[0] / 1000, 0), 3) if entry else 0.0

    length, oldest, found = partition.redis.call(*scripts.BACKLOG([stream]))
    groups = {}
    for name, pending, delivered, lag, first, idle_ms in found:
        unread = length if entry_order(delivered) < entry_order(oldest) else _unread(partition, stream, delivered, lag)
        groups[name.decode(errors="replace")] = Backlog(pending + min(unread, length), age(first), idle_ms / 1000)
    if stream in (partition.keys.messages, partition.keys.feedback):
        groups.setdefault(GROUP, Backlog(length, age(oldest)))  # before the first worker, all of it waits
    return StreamStatus(length, age(oldest), groups)


def _unread(partition: Partition, stream: str, after: bytes, lag: int) -> int:
    """Redis' ``lag`` is wrong after a restart or an XDEL, so it serves only where there are too many to count."""
    unread = 0
    for _ in range(_COUNTED_PAGES):
        after, entries, _, more, *_ = partition.redis.call(*scripts.MEASURE([stream], after, 5000, 2**23))
        unread += int(entries)
        if not more:
            return unread
    return max(unread, lag)
