"""Reading one input stream in the consumer group, without polling and without waiting for a batch to fill."""

import time
from typing import Any, NamedTuple

from spamd import limits
from spamd.store import scripts
from spamd.store.keys import GROUP, LEARNER
from spamd.store.scripts import Command
from spamd.store.streams import Streams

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

    def __init__(self, streams: Streams, stream: str, worker: str, lease_seconds: float) -> None:
        self.streams, self.stream = streams, stream
        self.is_feedback = stream == streams.keys.feedback
        self.more = True
        """Whether entries may be waiting that a blocking read would not notice."""
        self.requested_at: float | None = None
        self.after = b"0"
        """Pending entries up to this one are passed over."""
        self.reclaimed = False
        """Whether entries were taken over that no read has yet been asked for."""
        self._consumer = LEARNER if self.is_feedback else worker
        self._keys = [stream, streams.keys.lease] if self.is_feedback else [stream]
        self._lease = (worker, int(lease_seconds * 1000))
        self._channel = streams.link.channel(streams.link.node_of(stream))

    def fileno(self) -> int:
        return self._channel.fileno()

    def name_of(self, entry: Entry) -> bytes:
        """Among the entries of all streams."""
        return b"%s %s" % (self.stream.encode(), entry[0])

    def request(self, most: int, wait_ms: int, *, take_new: bool = True, after: bytes = b"") -> None:
        if self.reclaimed and not after:
            self.more, self.reclaimed = True, False
        # The blocking read only wakes one worker. Its entry is then pending, where the script finds it.
        wait: Command = ("XREADGROUP", "GROUP", GROUP, self._consumer, "COUNT", 1, "BLOCK", wait_ms)
        batches = limits.FEEDBACK_BATCHES if self.is_feedback and most > 1 else 1
        sizes = (most * batches, limits.BATCH_BYTES * batches, limits.MESSAGE_BYTES + limits.OTHER_FIELDS_BYTES)
        read = scripts.READ(self._keys, self._consumer, *sizes, after or self.after, int(take_new), *self._lease)
        self._channel.send([read] if self.more else [(*wait, "STREAMS", self.stream, ">"), read])
        self.requested_at = time.monotonic()

    def receive(self) -> Batch | None:
        """None while another worker holds the lease."""
        self.requested_at, self.more = None, False
        *woken, found = self._channel.receive()
        if found is None:
            return None
        more, pending, lost, entries = found
        self.more = bool(more)
        return Batch(entries, pending - any(woken), lost)

    def close(self) -> None:
        self._channel.close()
        self.requested_at, self.more, self.after = None, True, b"0"
