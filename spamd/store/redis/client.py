"""Sending commands to whichever servers have their keys.

Only a command that Redis turned away unexecuted is sent again. Whoever repeats any other knows whether that is safe.
"""

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from ctypes import c_uint64
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from spamd.errors import UnavailableError
from spamd.store.redis.connection import BrokenError, Connection, Refusal, failure, with_source
from spamd.store.redis.topology import TIMEOUT_SECONDS, Node, Topology, topology_of, without_secrets
from spamd.store.scripts import Argument, Command

_KEY_PLACES: dict[Argument, int] = {"EVALSHA": 3, "XINFO": 2, "XGROUP": 2, "MEMORY": 2, "XREAD": -2, "XREADGROUP": -2}
_KEYLESS = ("TIME", "WAIT", "PING", "SHUTDOWN")
_MOVING = re.compile(r"ASK \d+ (?P<host>.*):(?P<port>\d+)|MOVED|TRYAGAIN")
_MIGRATION_SECONDS, _ROLE_SECONDS = 5, 1.0
_DEMOTED = ("READONLY", "MASTERDOWN")
_HELLO = ("HELLO", 2)

T = TypeVar("T")


class Sent(NamedTuple, Generic[T]):
    """Commands on their way, so that the sender can do other work."""

    has_reply: Callable[[], bool]
    result: Callable[[], T]


class RedisClient:
    """Safe to share between threads and across a fork."""

    def __init__(self, url: str, timeout: float = TIMEOUT_SECONDS, exchanges: c_uint64 | None = None) -> None:
        self.address, self._topology = without_secrets(url), topology_of(url, timeout)
        self.exchanges = c_uint64() if exchanges is None else exchanges
        """Grows while the process makes progress."""
        self.generation = 0
        """Grows when a connection breaks or keys move. Earlier cursors are then void, and writes may be lost."""
        self._pinned: int | None = None
        self._idle = defaultdict[Node, list[Connection]](list)
        self._pid, self._lock = os.getpid(), threading.RLock()
        self._next_look = time.monotonic() + _ROLE_SECONDS

    @property
    def is_cluster(self) -> bool:
        return bool(self._updated().is_cluster)

    @contextmanager
    def unbroken(self) -> Iterator[None]:
        """Start a generation, and fail every call that comes after its end."""
        self._next_generation()
        self._pinned = self.generation
        try:
            yield
        finally:
            self._pinned = None

    def node_of(self, key: str | None) -> Node:
        return self._updated().node_of(key)

    def primaries(self) -> list[Node]:
        return self._updated().primaries()

    def connection(self, node: Node) -> Connection:
        """A new connection, for a command that blocks or is about one server."""
        return self._topology.dialler.dial(node)

    def call(self, *command: Argument) -> Any:
        return self.pipeline([command])[0]

    def pipeline(self, commands: Sequence[Command]) -> list[Any]:
        return self.send(commands).result() if commands else []

    def send(self, commands: Sequence[Command]) -> Sent[list[Any]]:
        """A command without a key goes where the one before it went."""
        self.exchanges.value += 1
        if time.monotonic() >= self._next_look:  # one who only reads is never refused
            self._follow_address()
        sent = self._spread(commands)
        return Sent(sent.has_reply, lambda: self._follow_refusals(commands, sent.result()))

    def close(self) -> None:
        self._idle = defaultdict(list)  # a connection closes when it is dropped

    def _spread(self, commands: Sequence[Command]) -> Sent[list[Any]]:
        node = self.node_of(None)
        if not self._topology.is_cluster:
            return self._exchange(node, commands)
        nodes, by_node = [], defaultdict[Node, list[Command]](list)
        for command in commands:
            if command[0] not in _KEYLESS:
                node = self._topology.node_of(str(command[_KEY_PLACES.get(command[0], 1)]))
            nodes.append(node)
            by_node[node].append(command)
        sent = {node: self._exchange(node, own) for node, own in by_node.items()}

        def result() -> list[Any]:
            replies = {node: iter(each.result()) for node, each in sent.items()}
            return [next(replies[node]) for node in nodes]

        return Sent(sent[node].has_reply, result)

    def _exchange(self, node: Node, commands: Sequence[Command]) -> Sent[list[Any]]:
        try:
            connection = self._idle[node].pop()  # in one step, so threads need no lock
        except IndexError:
            connection = self.connection(node)
        if connection.has_reply():  # an idle connection has nothing to read, unless the server closed it
            connection.close()
            self._next_generation()
        if self._pinned not in (None, self.generation):
            raise BrokenError(f"Redis at {self.address}: the connection was closed, or its keys have moved.")
        self._attempt(connection, partial(connection.send, commands))

        def result() -> list[Any]:
            replies = self._attempt(connection, connection.replies)
            self._idle[node].append(connection)
            return replies

        return Sent(connection.has_reply, result)

    def _attempt(self, connection: Connection, step: Callable[[], T]) -> T:
        try:
            return step()
        except BaseException:
            connection.close()
            self._next_generation()
            raise

    def _follow_refusals(self, commands: Sequence[Command], replies: list[Any]) -> list[Any]:
        if all(type(each) is Refusal and str(each).startswith(_DEMOTED) for each in replies) and self._follow_address():
            replies = self._spread(commands).result()
        for index, reply in enumerate(replies):
            if type(reply) is Refusal:
                replies[index] = self._follow_slot(commands[index], reply)
        return replies

    def _follow_address(self) -> bool:
        """Leave a server that is a replica, if its address now leads to a primary. Gives whether it did."""
        moved = False
        if self.node_of(None) is None and _role(self._exchange(None, [_HELLO]).result()[0]) == b"replica":
            with suppress(UnavailableError), closing(self.connection(None)) as fresh:
                moved = _role(fresh.call(*_HELLO)) == b"master"
        if moved:
            self._next_generation()
        self._next_look = time.monotonic() + _ROLE_SECONDS
        return moved

    def _follow_slot(self, command: Command, reply: Any) -> Any:
        """Send a refused command again while its slot is moving. Any other refusal is raised."""
        deadline = time.monotonic() + _MIGRATION_SECONDS
        while type(reply) is Refusal and (moving := _MOVING.match(str(reply))) and time.monotonic() < deadline:
            self._next_generation()
            if moving["port"]:
                node = moving["host"], int(moving["port"])
                reply = self._exchange(node, [("ASKING",), with_source(command)]).result()[1]
            else:
                time.sleep(0.01)
                (reply,) = self._spread([command]).result()
        if type(reply) is Refusal:
            self._topology.stale, self._next_look = True, 0.0
            raise failure(self.address, reply)
        return reply

    def _updated(self) -> Topology:
        """Every call starts here."""
        if self._pid != os.getpid():  # the connections are the parent's, and one of its threads may have held the lock
            self.close()
            self._lock, self._pid = threading.RLock(), os.getpid()
        with self._lock:
            if self._topology.update():
                self._next_generation()
                self._topology.stale = False
        return self._topology

    def _next_generation(self) -> None:
        self.generation += 1
        self._topology.stale = True
        self.close()


def _role(hello: Any) -> bytes | None:
    return None if type(hello) is Refusal else as_dict(hello).get(b"role")


def as_dict(flat: Sequence[Any]) -> dict[bytes, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
