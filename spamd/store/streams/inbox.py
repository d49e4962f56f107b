"""Reading one input stream in the consumer group, without polling and without waiting for a batch to fill."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from spamd import limits
from spamd.store import scripts
from spamd.store.keys import GROUP, LEARNER
from spamd.store.scripts import Command
from spamd.store.streams import answers
from spamd.store.streams.answers import Settlement
from spamd.store.streams.partition import Partition

Entry = list[Any]
"""An entry id, its fields and values in turn, and for an entry that is too large, its size."""


class Batch(NamedTuple):
    entries: list[Entry]
    repeated: int
    """How many had been delivered before."""
    lost: int
    """How many pending entries someone had deleted."""


class Inbox:
    """``request`` asks for a batch; once ``fileno`` is readable, ``receive`` gives it.

    A feedback batch comes with the stream's lease, which the worker keeps while more feedback waits.
    """

    def __init__(self, partition: Partition, stream: str, worker: str, lease_seconds: float) -> None:
        self.partition, self.stream, self.is_feedback = partition, stream, stream == partition.keys.feedback
        self.requested_at: float | None = None
        self._more = True  # entries may be waiting that a blocking read would not notice
        self._after = b"0"  # pending entries up to this one are passed over
        self._reclaimed = self._retrying = False
        self._consumer = LEARNER if self.is_feedback else worker
        self._keys = [stream, partition.keys.lease] if self.is_feedback else [stream]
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
        return b"%s %s" % (self.stream.encode(), entry[0])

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
        """Let Redis read the next messages while these are scored."""
        if self._more and not (self.is_feedback or self._reclaimed):
            self._read([], limits.BATCH_ENTRIES, after[0])

    def receive(self) -> Batch | None:
        """None while another worker holds the lease."""
        self.requested_at, self._more = None, True
        *woken, found = self._connection.receive()
        if found is None:
            return None
        more, pending, lost, entries = found
        self._more = bool(more)
        return Batch(entries, pending - any(woken), lost)

    def receive_delivered(self) -> Batch | None:
        """Take no new entry."""
        self._read([], limits.BATCH_ENTRIES, self._after, take_new=False)
        return self.receive()

    def settle(self, settlements: Sequence[Settlement], *, is_last: bool = False) -> list[int]:
        """Gives the rows that came too late. The last of a batch gives up the lease, unless more feedback waits."""
        release = self._worker if is_last and self.is_feedback and not self._more else ""
        pending, late = answers.settle(self.partition, self.stream, settlements, release)
        if is_last and pending and not self.passes_over:
            self._more = True
        return late

    def pass_over(self, entry: Entry) -> None:
        """Leave the entries up to this one pending, until ``retry``."""
        self._after = entry[0]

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

    def _read(self, first: list[Command], most: int, after: bytes, *, take_new: bool = True) -> None:
        batches = limits.FEEDBACK_BATCHES if self.is_feedback and most > 1 else 1
        sizes = (most * batches, limits.BATCH_BYTES * batches, limits.MESSAGE_BYTES + limits.OTHER_FIELDS_BYTES)
        read = scripts.READ(self._keys, self._consumer, *sizes, after, int(take_new), self._worker, self._lease_ms)
        self._connection.send([*first, read])
        self.requested_at = time.monotonic()
