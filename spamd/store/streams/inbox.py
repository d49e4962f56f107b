"""Reading one input stream in the consumer group, without polling and without waiting for a batch to fill."""

import time
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

from msgspec import Struct

from spamd import limits
from spamd.store import scripts
from spamd.store.keys import GROUP, LEARNER
from spamd.store.model.store import ModelStore
from spamd.store.scripts import Command
from spamd.store.streams import answers
from spamd.store.streams.answers import Settlement
from spamd.store.streams.partition import Partition


class Entry(Struct, gc=False):
    """After its entry id and size, the fields that spamd reads."""

    entry: bytes
    size: int | None
    """Only of one that is too large."""
    id: bytes | None
    model: bytes | None
    reply: bytes | None
    recipient: bytes | None
    text: bytes | None
    mail: bytes | None
    features: bytes | None
    author: bytes | None
    explain: bytes | None
    label: bytes | None
    action: bytes | None
    by: bytes | None
    group: bytes | None


_FIELDS = " ".join(Entry.__struct_fields__[2:])


class Batch(NamedTuple):
    entries: list[Entry]
    repeated: int
    """How many had been delivered before."""
    lost: int
    """How many pending entries someone had deleted."""
    stamps: dict[str, list[str]]
    """Of the expected model, by its name, as they were once these entries had been read."""


class Inbox:
    """``request`` asks for a batch; once ``fileno`` is readable, ``receive`` gives it.

    A feedback batch comes with the stream's lease, which the worker keeps while more feedback waits.
    """

    def __init__(self, partition: Partition, stream: str, worker: str, lease_seconds: float) -> None:
        self.partition, self.stream, self.is_feedback = partition, stream, stream == partition.keys.feedback
        self.requested_at: float | None = None
        self._more = True  # entries may be waiting that a blocking read would not notice
        self._after = b"0"  # pending entries up to this one are passed over
        self._reclaimed = self._retrying = self._kept_lease = False
        self._consumer = LEARNER if self.is_feedback else worker
        self._keys = [stream, partition.keys.lease] if self.is_feedback else [stream]
        self._expected = self._requested_for = ""
        self._worker, self._lease_ms = worker, int(lease_seconds * 1000)
        self._connection = partition.redis.connection(partition.redis.node_of(stream))

    @property
    def passes_over(self) -> bool:
        return self._after != b"0"

    @property
    def has_more(self) -> bool:
        return self._more and not self.is_feedback

    def fileno(self) -> int:
        return self._connection.fileno()

    def name_of(self, entry: Entry) -> bytes:
        """Among the entries of all streams."""
        return b"%s %s" % (self.stream.encode(), entry.entry)

    def expect(self, model: ModelStore) -> None:
        """Read this model's stamps together with the messages, which spares a round trip before they are scored."""
        if not self.partition.redis.is_cluster:  # there, it has another slot
            self._keys, self._expected = [self.stream, model.keys.meta], model.name

    def request(self, most: int, wait_ms: int) -> None:
        # Only between two reads: one under way would pass over feedback that must come first.
        if self._retrying and not self._more:
            self._after, self._more, self._retrying = b"0", self.passes_over, False
        if self._reclaimed:
            self._more, self._reclaimed = True, False
        # The blocking read only wakes one worker. Its entry is then pending, where the script finds it.
        wait = ("XREADGROUP", "GROUP", GROUP, self._consumer, "COUNT", 1, "BLOCK", wait_ms, "STREAMS", self.stream, ">")
        self._read([] if self._more else [wait], most, self._after)

    def prefetch(self, after: Entry) -> None:
        """Let Redis read the next entries while these are handled."""
        if self._more and not self._reclaimed:
            self._read([], limits.BATCH_ENTRIES, after.entry, is_early=True)

    def receive(self) -> Batch | None:
        """None while another worker holds the lease."""
        self.requested_at, self._more = None, True
        *woken, found = self._connection.receive()
        if found is None:
            return None
        more, pending, lost, stamps, ids, columns = found
        self._more = bool(more) or (self._kept_lease and not ids)  # the next read gives it up
        entries = list(map(Entry, ids.split(), *[column or repeat(None) for column in columns]))
        seen = {self._requested_for: [(each or b"").decode() for each in stamps]}
        return Batch(entries, pending - any(woken), lost, seen)

    def receive_delivered(self) -> Batch | None:
        """Take no new entry."""
        self._read([], limits.BATCH_ENTRIES, self._after, take_new=False)
        return self.receive()

    def settle(self, settlements: Sequence[Settlement], *, is_last: bool = False) -> int:
        """Gives how many were rejected. The last of a batch gives up the lease, unless more feedback waits."""
        release = self._worker if is_last and self.is_feedback and not self._more else ""
        pending, rejected = answers.settle(self.partition, self.stream, settlements, release)
        if is_last and pending and not self.passes_over:
            self._more = True
        return rejected

    def pass_over(self, entry: Entry) -> None:
        """Leave the entries up to this one pending, until ``retry``."""
        self._after = entry.entry

    def retry(self) -> None:
        self._retrying = True

    def reclaim(self, most: int) -> tuple[int, int]:
        """Take over idle messages. Gives their number, and how many of those had been deleted."""
        taken, lost = self.partition.redis.call(*scripts.RECLAIM([self.stream], self._worker, self._lease_ms, most))
        self._reclaimed |= bool(taken)
        return taken, lost

    def leave(self) -> None:
        if self.is_feedback:
            answers.settle(self.partition, self.stream, [], self._worker)
        else:
            self.reclaim(0)

    def close(self) -> None:
        self._connection.close()
        self.requested_at, self._more, self._after = None, True, b"0"

    def _read(
        self, first: list[Command], most: int, after: bytes, *, take_new: bool = True, is_early: bool = False
    ) -> None:
        batches = limits.FEEDBACK_BATCHES if self.is_feedback and most > 1 else 1
        sizes = (most * batches, limits.BATCH_BYTES * batches, limits.MESSAGE_BYTES + limits.OTHER_FIELDS_BYTES)
        lease = self._worker if self.is_feedback else "", self._lease_ms
        read = scripts.READ(self._keys, self._consumer, *sizes, after, int(take_new), *lease, _FIELDS, int(is_early))
        self._connection.send([*first, read])
        self.requested_at, self._requested_for = time.monotonic(), self._expected
        self._kept_lease = is_early and self.is_feedback
