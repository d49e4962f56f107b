"""One connection to one server: commands in, raw replies out, every failure an ``UnavailableError``."""

import re
import select
from collections.abc import Sequence
from typing import Any

import hiredis
import redis
from redis.connection import AbstractConnection

from spamd.errors import UnavailableError
from spamd.store.scripts import SOURCES, Command


class BrokenError(UnavailableError):
    """The connection failed, or led to a server that no longer has the keys."""


class DeniedError(BrokenError):
    """Redis refused the user name or password."""


class MissingGroupError(UnavailableError):
    """A stream or its consumer group is gone, or was never there."""


class Channel:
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
            self.close()
            raise self.failure(error) from None

    def replies(self) -> list[Any]:
        """A command that Redis refused has the error in its place."""
        try:
            replies = [self._reply() for _ in self._sent]
        except (redis.RedisError, OSError) as error:
            self.close()
            raise self.failure(error) from None
        for index, command in enumerate(self._sent):
            if isinstance(replies[index], redis.exceptions.NoScriptError):
                self.send([with_source(command)])
                (replies[index],) = self.replies()
        return replies

    def receive(self) -> list[Any]:
        replies = self.replies()
        for reply in replies:
            if isinstance(reply, Exception):
                raise self.failure(reply)
        return replies

    def call(self, *command: Any) -> Any:
        self.send([command])
        return self.receive()[0]

    def has_reply(self) -> bool:
        """Or has been closed by the server."""
        if not self._connection._sock:
            return False
        poller = select.poll()
        poller.register(self._connection._sock, select.POLLIN)
        return bool(poller.poll(0))

    def close(self) -> None:
        self._connection.disconnect()  # type: ignore[no-untyped-call]

    def failure(self, error: Exception) -> UnavailableError:
        cause = str(error).partition(" script: ")[0].partition(", with args")[0].rstrip(".")
        if re.match("NOGROUP|UNBLOCKED|no such key", cause):
            return MissingGroupError(cause)
        kind = UnavailableError if isinstance(error, redis.ResponseError) else BrokenError
        if isinstance(error, redis.AuthenticationError):
            kind = DeniedError
        elif isinstance(error, redis.exceptions.AskError):
            kind = BrokenError
            cause = f"slot {error.slot_id} is moving to another shard; if it is stuck, run `redis-cli --cluster fix`"
        elif "unexpected symbol near '#'" in cause:
            cause = "spamd needs Redis 7.0 or later, or Valkey"
        return kind(f"Redis at {self._address}: {cause}.")

    def _reply(self) -> Any:
        try:
            return self._connection.read_response()
        except redis.ResponseError as error:
            return error


def with_source(command: Command) -> Command:
    """The same command for a server that may not have its script."""
    return ("EVAL", SOURCES[command[1]], *command[2:]) if command[0] == "EVALSHA" else command
