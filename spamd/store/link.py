"""The connection to Redis: commands in, raw replies out, every failure one kind of error.

Nothing is retried here. Whoever repeats a command knows whether that is safe.
"""

import os
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.connection import AbstractConnection, parse_url
from redis.retry import Retry

from spamd.errors import SettingsError, UnavailableError
from spamd.store.scripts import SOURCES, Argument, Command

TIMEOUT_SECONDS = 30.0
_DEFAULTS: dict[str, Any] = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": 5, "socket_read_size": 2**18}
_FIXED = {"protocol": 2, "decode_responses": False, "retry": Retry(NoBackoff(), 0), "health_check_interval": 0}


class MissingGroupError(UnavailableError):
    """A stream or its consumer group is gone, or was never there."""


class DeniedError(UnavailableError):
    """Redis refused the user name or password."""


def without_secrets(url: str) -> str:
    """A URL fit for logs and terminals."""
    if url.startswith("unix:///"):
        return url.partition("?")[0]
    found = re.fullmatch(r"([\w+]+://)(?:[^/?#]*@)?([^/?#@]*(?:/[^?#@]*)?)(?:\?.*)?", url, re.S)
    return found[1] + found[2] if found else "an address that cannot be read"


class Channel:
    """One connection, on which sending and receiving are separate steps."""

    def __init__(self, connection: AbstractConnection, address: str) -> None:
        self._connection, self._address = connection, address
        self._sent: Sequence[Command] = ()

    def fileno(self) -> int:
        return int(self._connection._sock.fileno())  # type: ignore[attr-defined]

    def send(self, commands: Sequence[Command]) -> None:
        self._sent = commands
        packed = b"".join([hiredis.pack_command(command) for command in commands])  # type: ignore[arg-type]
        try:
            self._connection.send_packed_command([packed], check_health=False)  # type: ignore[no-untyped-call]
        except (redis.RedisError, OSError) as error:
            raise self._failure(error) from None

    def receive(self) -> list[Any]:
        try:
            replies = [self._reply() for _ in self._sent]
        except (redis.RedisError, OSError) as error:
            raise self._failure(error) from None
        for index, (command, reply) in enumerate(zip(self._sent, replies, strict=True)):
            if isinstance(reply, redis.exceptions.NoScriptError):
                replies[index] = self.exchange([("EVAL", SOURCES[command[1]], *command[2:])])[0]
            elif isinstance(reply, redis.RedisError):
                raise self._failure(reply)
        return replies

    def exchange(self, commands: Sequence[Command]) -> list[Any]:
        self.send(commands)
        return self.receive()

    def drop_if_stale(self) -> None:
        """An idle connection has nothing to read, unless the server closed it or a call was interrupted."""
        try:
            if self._connection._sock and self._connection.can_read():
                self.close()
        except redis.RedisError:
            self.close()

    def close(self) -> None:
        self._connection.disconnect()  # type: ignore[no-untyped-call]

    def _reply(self) -> Any:
        try:
            return self._connection.read_response()
        except redis.ResponseError as error:
            return error

    def _failure(self, error: Exception) -> UnavailableError:
        self.close()
        cause = str(error).partition(" script: ")[0].partition(", with args")[0].rstrip(".")
        if re.match("NOGROUP|UNBLOCKED|no such key", cause):
            return MissingGroupError(cause)
        if "unexpected symbol near '#'" in cause:
            cause = "spamd needs Redis 7.0 or later, or Valkey"
        kind = DeniedError if isinstance(error, redis.AuthenticationError) else UnavailableError
        return kind(f"Redis at {self._address}: {cause}.")


class Link:
    """Safe to share between threads, and across a fork."""

    def __init__(self, url: str) -> None:
        self.address = without_secrets(url)
        self.pulse: Callable[[], None] = lambda: None
        """Called on each exchange, as a sign that the process is making progress."""
        try:
            self._options = _DEFAULTS | parse_url(url) | _FIXED  # type: ignore[no-untyped-call]
            self._kind = self._options.pop("connection_class", redis.Connection)
            self.channel()
        except (ValueError, TypeError, redis.RedisError):
            raise SettingsError(
                "redis_url is not valid. Write it as redis://USER:PASSWORD@HOST:PORT/DB, rediss://... or "
                "unix:///PATH, with special characters in the password percent-encoded."
            ) from None
        self._idle: list[Channel] = []
        self._pid, self._lock = os.getpid(), threading.Lock()

    def channel(self) -> Channel:
        """A new connection, for commands that block."""
        return Channel(self._kind(**self._options), self.address)

    def call(self, *command: Argument) -> Any:
        return self.pipeline([command])[0]

    def pipeline(self, commands: Sequence[Command]) -> list[Any]:
        self.pulse()
        with self._lock:
            if self._pid != os.getpid():
                self._pid, self._idle = os.getpid(), []
            channel = self._idle.pop() if self._idle else self.channel()
        channel.drop_if_stale()
        replies = channel.exchange(commands)
        self._idle.append(channel)
        return replies

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def as_dict(flat: Sequence[Any]) -> dict[bytes, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
