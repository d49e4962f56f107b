"""One connection to one server: commands in, raw replies out, every failure an ``UnavailableError``.

redis-py connects and signs in. From then on hiredis writes and reads, since redis-py takes 60% more CPU for a pipeline.
"""

import re
import select
import socket
from collections.abc import Callable, Sequence
from typing import Any

import hiredis
import redis
from redis.connection import AbstractConnection

from spamd.errors import UnavailableError
from spamd.store.scripts import SOURCES, Command

Refusal = hiredis.ReplyError
"""Redis' answer to a command that it did not accept."""

_INCOMPLETE = object()


class BrokenError(UnavailableError):
    """The connection failed, or led to a server that no longer has the keys."""


class DeniedError(BrokenError):
    """Redis refused the user name or password."""


class FullError(UnavailableError):
    """Redis has reached its ``maxmemory``."""


class MissingGroupError(UnavailableError):
    """A stream or its consumer group is gone, or was never there."""


class Connection:
    def __init__(self, connect: Callable[[], AbstractConnection], address: str) -> None:
        self._connect, self._address = connect, address
        self._socket: socket.socket | None = None
        self._sent: Sequence[Command] = ()

    def __del__(self) -> None:
        self.close()

    def fileno(self) -> int:
        return self._open().fileno()

    def send(self, commands: Sequence[Command]) -> None:
        self._sent = commands
        packed = b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]
        try:
            self._open().sendall(packed)
        except OSError as error:
            raise self._broken(error) from None

    def replies(self) -> list[Any]:
        """A command that Redis did not accept has its ``Refusal`` in its place."""
        sent, replies = self._sent, list[Any]()
        try:
            while len(replies) < len(sent):
                if (reply := self._reader.gets()) is not _INCOMPLETE:
                    replies.append(reply)
                elif size := self._open().recv_into(self._buffer):
                    self._reader.feed(self._buffer, 0, size)  # type: ignore[arg-type]
                else:
                    raise ConnectionError("the server closed the connection")
        except (hiredis.ProtocolError, OSError) as error:
            raise self._broken(error) from None
        for index, reply in enumerate(replies):
            if type(reply) is Refusal and str(reply).startswith("NOSCRIPT"):
                self.send([with_source(sent[index])])
                (replies[index],) = self.replies()
        return replies

    def receive(self) -> list[Any]:
        replies = self.replies()
        for reply in replies:
            if type(reply) is Refusal:
                raise failure(self._address, reply)
        return replies

    def call(self, *command: Any) -> Any:
        self.send([command])
        return self.receive()[0]

    def has_reply(self) -> bool:
        """Or has been closed by the server."""
        return self._socket is not None and bool(self._poller.poll(0))

    def close(self) -> None:
        if self._socket is not None:
            self._socket = None
            self._connection.disconnect()  # type: ignore[no-untyped-call]

    def _open(self) -> socket.socket:
        if self._socket is None:
            try:
                self._connection: AbstractConnection = self._connect()
            except (redis.RedisError, OSError) as error:
                raise self._broken(error) from None
            # A worker waits for several connections at once, and redis-py has no public way to a socket.
            opened: socket.socket = self._connection._sock  # type: ignore[assignment]
            self._reader, self._buffer = hiredis.Reader(notEnoughData=_INCOMPLETE), bytearray(2**16)
            self._socket, self._poller = opened, select.poll()
            self._poller.register(opened, select.POLLIN)
        return self._socket

    def _broken(self, error: Exception) -> BrokenError:
        self.close()
        kind = DeniedError if isinstance(error, redis.AuthenticationError) else BrokenError
        return kind(f"Redis at {self._address}: {str(error).rstrip('.')}.")


def failure(address: str, refusal: Exception) -> UnavailableError:
    kind, cause = UnavailableError, str(refusal).partition(" script: ")[0].partition(", with args")[0].rstrip(".")
    if re.match("NOGROUP|UNBLOCKED|ERR no such key", cause):
        kind = MissingGroupError
    elif cause.startswith("OOM "):
        kind = FullError
    elif cause.startswith(("NOAUTH", "WRONGPASS")):
        kind, cause = DeniedError, "it needs a user name or password"
    elif cause.startswith(("MOVED", "ASK", "TRYAGAIN")):
        kind, cause = BrokenError, f"a slot is moving ({cause}); if it is stuck, run `redis-cli --cluster fix`"
    elif "unexpected symbol near '#'" in cause:
        cause = "spamd needs Redis 7.0 or later, or Valkey"
    return kind(f"Redis at {address}: {cause}.")


def with_source(command: Command) -> Command:
    """The same command for a server that may not have its script."""
    return ("EVAL", SOURCES[command[1]], *command[2:]) if command[0] == "EVALSHA" else command
