"""Bounds on what clients can hold: connections, time and memory."""

import asyncio
import contextlib
import ipaddress
import socket
import time
import zlib
from collections.abc import AsyncIterator, Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar, cast

from spamd import limits
from spamd.errors import InputError, UnavailableError
from spamd.listeners.sockets import BACKLOG

T = TypeVar("T")

SMALL_BYTES = 2**16
"""A request up to this size is read on the event loop, and always has room."""
CROWDED = "Too many large requests are under way. Try again."
SHUTDOWN_SECONDS = 5
"""For the requests that are under way."""

_SLOWEST_BYTES_PER_SECOND = 100_000
_OWN_SECONDS = 300
_HELD_BYTES = 8 * limits.MESSAGE_BYTES
_SIZE_CLASSES = (2**20, 2**23, limits.MESSAGE_BYTES)


class TooLargeError(InputError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The body is larger than the limit of {limit:,} bytes. Send less of it.")


class Payload(NamedTuple):
    body: bytes
    is_small: bool

    async def run(self, task: Callable[[], T]) -> T:
        """Work that grows with the body."""
        return task() if self.is_small else await asyncio.to_thread(task)


class Guard:
    """For one listener in one process."""

    def __init__(self, most_connections: int, seconds: float) -> None:
        self.most_connections, self.seconds = most_connections, seconds
        self.connections: set[Guarded] = set()
        self.held_bytes = 0
        self._locks = {size: asyncio.Lock() for size in _SIZE_CLASSES}

    @contextlib.asynccontextmanager
    async def serving(self, listener: socket.socket, protocol: Callable[[], "Guarded"]) -> AsyncIterator[None]:
        """For a protocol that needs no server of its own."""
        server = await asyncio.get_running_loop().create_server(protocol, sock=listener, backlog=BACKLOG)
        with contextlib.closing(server):
            yield
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        while self.connections and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    @contextlib.asynccontextmanager
    async def unpacked(
        self, data: bytes, packed: bool, limit: int, weigh: Callable[[bytes], int] = len
    ) -> AsyncIterator[Payload]:
        """Unpack a body, and hold the lock of its size class if it is not small.

        A class takes one request at a time, so memory is bounded, and a request waits only for those of about its
        size. It waits packed, and moves up a class when it proves too large for one.
        """

        def unpack(most: int) -> bytes | None:
            body = _inflate(data, min(most, limit)) if packed else data
            if len(body) > limit:
                raise TooLargeError(limit)
            return body if len(body) <= most and min(weigh(body), limit) <= most else None

        if len(data) <= SMALL_BYTES and (body := unpack(SMALL_BYTES)) is not None:
            yield Payload(body, True)
            return
        for most, lock in self._locks.items():
            if len(data) <= most:
                async with lock:
                    if (body := await asyncio.to_thread(unpack, most)) is not None:
                        # Answers that clients have yet to read take room too.
                        held = (max(c.held_bytes, c.transport.get_write_buffer_size()) for c in self.connections)
                        if sum(held) + (len(body) if packed else 0) > _HELD_BYTES:
                            raise UnavailableError(CROWDED)
                        yield Payload(body, False)
                        return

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
    task: asyncio.Task[None] | None = None
    """What works on its request."""

    def admit(self, transport: asyncio.BaseTransport) -> bool:
        """Whether there is room for this connection."""
        self.transport = cast("asyncio.Transport", transport)
        self.guard.connections.add(self)
        self.renew()
        return len(self.guard.connections) <= self.guard.most_connections

    def is_from(self, networks: tuple[str, ...]) -> bool:
        """Whether the client is on this machine, or in one of these networks."""
        peer = self.transport.get_extra_info("peername")
        return not isinstance(peer, tuple) or is_allowed(peer[0], networks)

    def hold(self, size: int) -> bool:
        """Whether there is room for this many more bytes."""
        self.held_bytes += size
        self.guard.held_bytes += size
        if self.held_bytes <= 2 * limits.MESSAGE_BYTES:
            self.deadline += size / _SLOWEST_BYTES_PER_SECOND
        return self.held_bytes <= SMALL_BYTES or self.guard.held_bytes <= _HELD_BYTES

    def renew(self) -> None:
        self.guard.held_bytes -= self.held_bytes
        self.deadline, self.held_bytes = time.monotonic() + self.guard.seconds, 0

    def suspend(self) -> None:
        """The time that spamd itself takes is not the client's."""
        self.deadline = time.monotonic() + _OWN_SECONDS

    def connection_lost(self, error: Exception | None) -> None:
        if self.task and not self.task.done():  # a request holds its memory though its client has left
            self.task.add_done_callback(lambda _: self.connection_lost(error))
        else:
            self.renew()
            self.guard.connections.discard(self)

    def expire(self) -> None:
        self.transport.abort()


@lru_cache(maxsize=1024)
def is_allowed(host: str, networks: tuple[str, ...] = ()) -> bool:
    address = ipaddress.ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or any(address in ipaddress.ip_network(each, strict=False) for each in networks)


def _inflate(data: bytes, most: int) -> bytes:
    """zlib or gzip. It stops one byte past ``most``."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        plain = inflater.decompress(data, most + 1)
    except zlib.error as error:
        raise InputError(f"The compressed body is damaged: {error}.") from None
    if len(plain) <= most and (not inflater.eof or inflater.unused_data.strip()):
        raise InputError("The compressed body is cut short, or has more after its end.")
    return plain
