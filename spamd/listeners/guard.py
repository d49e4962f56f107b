"""Bounds on what clients can hold: connections, time and memory."""

import asyncio
import time
import zlib
from typing import cast

from spamd import limits
from spamd.errors import InputError

_SLOWEST_BYTES_PER_SECOND = 100_000
_OWN_SECONDS = 300
_HELD_BYTES = 8 * limits.MESSAGE_BYTES


class TooLargeError(InputError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The body is larger than the limit of {limit:,} bytes. Send less of it.")


class Guard:
    """For one listener in one process."""

    def __init__(self, most_connections: int, seconds: float) -> None:
        self.most_connections, self.seconds = most_connections, seconds
        self.connections: set[Guarded] = set()
        self.held_bytes = 0

    def sweep(self) -> None:
        now = time.monotonic()
        for connection in [each for each in self.connections if each.deadline < now]:
            connection.expire()


class Guarded(asyncio.Protocol):
    """A request must be sent and its answer read by a deadline, which only a fair rate of bytes puts off."""

    guard: Guard
    transport: asyncio.Transport
    deadline = 0.0
    held_bytes = 0

    def admit(self, transport: asyncio.BaseTransport) -> bool:
        """Whether there is room for this connection."""
        self.transport = cast("asyncio.Transport", transport)
        self.guard.connections.add(self)
        self.renew()
        return len(self.guard.connections) <= self.guard.most_connections

    def hold(self, size: int) -> bool:
        """Whether there is room for this many more bytes."""
        self.held_bytes += size
        self.guard.held_bytes += size
        self.deadline += size / _SLOWEST_BYTES_PER_SECOND * (self.held_bytes <= 2 * limits.MESSAGE_BYTES)
        return self.guard.held_bytes <= _HELD_BYTES

    def renew(self) -> None:
        self.guard.held_bytes -= self.held_bytes
        self.deadline, self.held_bytes = time.monotonic() + self.guard.seconds, 0

    def suspend(self) -> None:
        """The time that spamd itself takes is not the client's."""
        self.deadline = time.monotonic() + _OWN_SECONDS

    def release(self) -> None:
        self.renew()
        self.guard.connections.discard(self)

    def expire(self) -> None:
        self.transport.abort()


def inflate(data: bytes, limit: int) -> bytes:
    """zlib or gzip."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        plain = inflater.decompress(data, limit + 1)
    except zlib.error as error:
        raise InputError(f"The compressed body is damaged: {error}.") from None
    if len(plain) > limit:
        raise TooLargeError(limit)
    if not inflater.eof or inflater.unused_data.strip():
        raise InputError("The compressed body is cut short, or has more after its end.")
    return plain
