"""Trimming the streams by age, by size, and to keep each server within its ``maxmemory``."""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from spamd.settings import Retention
from spamd.store import scripts
from spamd.store.database import Database
from spamd.store.redis.client import RedisClient
from spamd.store.redis.connection import FullError
from spamd.store.redis.topology import Node
from spamd.store.streams.backlog import stream_status
from spamd.store.streams.partition import Partition, entry_order

UNREAD_WHEN_FULL = 10_000
"""A group that is this many verdicts behind lets no more of them pass the limit."""

_CALLS = 50  # at a time, so that entries are not kept waiting
_INDEX_SECONDS = 60
_MEASURING_SHARE = 0.005  # of Redis' time
_MEASURING_SECONDS = 60  # apart at most, since a stall looks like a slow measurement
_PAGE_ENTRIES, _PAGE_BYTES, _ENTRY_OVERHEAD = 1000, 2**20, 20
_HEADROOM_SHARE, _HEADROOM_BYTES, _OVERDRAFT_SHARE = 0.2, 256e6, 0.1
_END = f"{2**64 - 1}-0"

# What yields to maxmemory, in this order: the finished entries of some streams that are older than so many seconds.
_YIELDING = (
    (("feedback",), 0),
    (("messages", "scored"), 3600),
    (("verdicts", "decisions"), 86400),
    (("messages", "scored"), 60),
    (("history", "verdicts", "decisions"), 3600),
    (("messages", "scored", "arrivals"), 0),
)
# Someone may have yet to read these, so they do not yield to a backlog, which will go by itself.
_YIELDING_LAST = ("history", "rejects", "verdicts", "decisions")

Wanted = Sequence[bytes] | None
"""What ``wanted.lua`` gives."""


class Policy(NamedTuple):
    stream: str
    days: float
    megabytes: float = math.inf
    entries: float = math.inf
    ids: str | None = None
    is_input: bool = False


def policies(partition: Partition, retention: Retention) -> dict[str, Policy]:
    keys = partition.keys
    return {
        "messages": Policy(keys.messages, retention.messages_days, retention.messages_mb, ids=keys.ids, is_input=True),
        "scored": Policy(keys.scored, retention.messages_days, retention.messages_mb, ids=keys.scored_ids),
        "feedback": Policy(keys.feedback, retention.feedback_days, retention.feedback_mb, is_input=True),
        "verdicts": Policy(keys.verdicts, retention.verdicts_days, entries=retention.verdicts_entries),
        "decisions": Policy(keys.decisions, retention.verdicts_days, entries=retention.verdicts_entries),
        "arrivals": Policy(keys.arrivals, retention.messages_days, retention.messages_mb),
        "rejects": Policy(keys.rejects, retention.rejects_days, retention.rejects_mb),
    }


def headroom(limit: int) -> float:
    """How many bytes below ``maxmemory`` are kept free."""
    return min(_HEADROOM_SHARE * limit, _HEADROOM_BYTES)


class Trimmer:
    """For one stream."""

    def __init__(self, redis: RedisClient, name: str, policy: Policy) -> None:
        self._redis, self.name, self.policy = redis, name, policy
        self._keys = [policy.stream, *([policy.ids] if policy.ids else [])]
        self._measure_at = self._check_index_at = self._entry_bytes = 0.0
        self.unread_from = _END
        """Where spamd's group was before waiting feedback was looked at. A later message may have some by now."""
        self._pages: list[tuple[bytes, int, int]] = []
        """Without MEMORY USAGE: the last id, the entries and the bytes of each page that was measured."""

    def trim(self, now: float, wanted: Wanted = ()) -> None:
        """By the settings."""
        policy, length = self.policy, self.length()
        excess = max(length - policy.entries, 0)
        if policy.megabytes < math.inf and time.monotonic() >= self._measure_at and (size := self.size()):
            excess = max(length * (1 - policy.megabytes * 1e6 / size), excess)
        self._drop(now, wanted, math.ceil(excess), _before(now, policy.days * 86400), _END)

    def free(self, share: float, now: float, wanted: Wanted, kept_seconds: float) -> float:
        """Drop up to this share of the entries. Gives about how many bytes that was."""
        kept = _before(now, kept_seconds) if kept_seconds else _END
        return self._entry_bytes * self._drop(now, wanted, math.ceil(share * self.length()), "0-0", kept)

    def length(self) -> int:
        return int(self._redis.call("XLEN", self.policy.stream))

    def size(self) -> float:
        """In bytes, with the index. Between measurements it goes by the length."""
        if (length := self.length()) and (began := time.monotonic()) >= self._measure_at:
            stream, index = self._redis.call(*scripts.SIZE(self._keys))
            self._measure_at = began + min((time.monotonic() - began) / _MEASURING_SHARE, _MEASURING_SECONDS)
            self._entry_bytes = index / length + (self._measure() if stream is None else stream / length)
        return length * self._entry_bytes

    def _measure(self) -> float:
        """The mean size of an entry, by reading each one once."""
        pages = self._pages
        for _ in range(_CALLS):
            after, entries, size = pages[-1] if pages else (b"0-0", 0, 0)
            command = scripts.MEASURE([self.policy.stream], after, _PAGE_ENTRIES, _PAGE_BYTES)
            end, new_entries, new_size, more, first, last = self._redis.call(*command)
            if entries < _PAGE_ENTRIES and size < _PAGE_BYTES:
                pages[-1:] = [(end, entries + new_entries, size + new_size)]
            elif new_entries:
                pages.append((end, new_entries, new_size))
            if not more:
                break
        oldest, newest = entry_order(first), entry_order(last)
        pages[:] = [page for page in pages if oldest <= entry_order(page[0]) <= newest]
        return sum(page[2] for page in pages) / max(sum(page[1] for page in pages), 1) + _ENTRY_OVERHEAD

    def _drop(self, now: float, wanted: Wanted, excess: int, too_old: str, kept: str) -> int:
        policy, total, names = self.policy, 0, (wanted or ()) if self.policy.ids else ()
        if policy.ids and wanted is None:
            kept = "0-0"
        kept = min(kept, self.unread_from, key=entry_order)
        for _ in range(_CALLS):
            check_index = now >= self._check_index_at
            arguments = (too_old, max(excess - total, 0), int(policy.is_input), int(check_index), kept)
            dropped, more = self._redis.call(*scripts.TRIM(self._keys, *arguments, *names))
            total += dropped
            if more or check_index:
                self._check_index_at = 0 if more else now + _INDEX_SECONDS
            if not more:
                break
        return total


class Retainer:
    """For all streams of a deployment. ``guard`` decides whether the other steps go on after one fails."""

    def __init__(
        self, database: Database, retention: Retention, guard: Callable[[], contextlib.AbstractContextManager[None]]
    ) -> None:
        self._database, self._redis, self._retention, self._guard = database, database.redis, retention, guard
        self._trimmers: dict[str, Trimmer] = {}

    def trim(self) -> None:
        unread_from = self._unread_from()
        now, wanted, servers = self._database.now(), self._wanted(), defaultdict[Node, list[Trimmer]](list)
        for trimmer in self._all():
            with self._guard():
                trimmer.unread_from = unread_from.get(trimmer.policy.stream, _END)
                trimmer.trim(now, wanted)
                servers[self._redis.node_of(trimmer.policy.stream)].append(trimmer)
        for trimmers in servers.values():
            with self._guard():
                self._yield(trimmers, now, wanted)

    def make_room(self, partition: Partition) -> bool:
        """Gives whether verdicts may pass the limit: not far, if a consumer group would keep them there."""
        self.trim()
        used, limit = self._redis.call(*scripts.MEMORY([partition.keys.verdicts])) or (math.inf, 0)
        return used < limit * (1 + _OVERDRAFT_SHARE) or all(
            behind.entries < UNREAD_WHEN_FULL
            for behind in stream_status(partition, partition.keys.verdicts).groups.values()
        )

    def _all(self) -> Iterator[Trimmer]:
        named = [("history", Policy(self._database.keys.history, days=2))]
        for partition in self._database.partitions.all:
            named += policies(partition, self._retention).items()
        return (self._trimmers.setdefault(policy.stream, Trimmer(self._redis, name, policy)) for name, policy in named)

    def _unread_from(self) -> dict[str, str]:
        found = {}
        for partition in self._database.partitions.current:
            with self._guard():
                if group := partition.group(partition.keys.messages):
                    milliseconds, sequence = entry_order(group[b"last-delivered-id"])
                    found[partition.keys.messages] = f"{milliseconds}-{min(sequence + 1, 2**64 - 1)}"
        return found

    def _wanted(self) -> Wanted:
        """Of every partition, since feedback finds a message in any."""
        with self._guard():
            found = self._redis.pipeline(
                [scripts.WANTED([each.keys.feedback]) for each in self._database.partitions.current]
            )
            return None if None in found else [value for each in found for value in each]
        return None

    def _yield(self, trimmers: list[Trimmer], now: float, wanted: Wanted) -> None:
        """Keep headroom on the server that has these streams."""

        def free(names: Sequence[str], excess: float, kept_seconds: float) -> float:
            own = [each for each in trimmers if each.name in names]
            size = sum(each.size() for each in own) if excess > 0 else 0
            return sum(each.free(min(excess / size, 1), now, wanted, kept_seconds) for each in own) if size else 0

        excess = self._excess(trimmers)
        for names, kept_seconds in _YIELDING:
            excess -= free(names, excess, kept_seconds)
        if excess > 0:
            excess = self._excess(trimmers) - sum(each.size() for each in trimmers if each.name not in _YIELDING_LAST)
            for name in _YIELDING_LAST:
                excess -= free([name], excess, 0)

    def _excess(self, trimmers: list[Trimmer]) -> float:
        """How many bytes the streams should give up."""
        key = [trimmers[0].policy.stream]
        if not (memory := self._redis.call(*scripts.MEMORY(key))):
            try:  # without INFO, only a refusal tells of the limit
                self._redis.call(*scripts.MEMORY_UNLESS_FULL(key))
            except FullError:
                return _HEADROOM_SHARE * sum(each.size() for each in trimmers)
            return 0
        used, limit = memory
        if not limit or used <= limit - headroom(limit):
            return 0
        # The streams keep half of the room that models and other data leave. If there is none, trimming cannot help.
        room = limit - used + sum(each.size() for each in trimmers)
        return float(used - limit + min(headroom(limit), room / 2)) if room > 0 else 0


def _before(now: float, seconds: float) -> str:
    return f"{max(int((now - seconds) * 1000), 0)}-0"
