"""Which server has a key: the one that the URL names, a Cluster's shard, or the primary that Sentinels name."""

import re
import ssl
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.connection import AbstractConnection, parse_url
from redis.crc import key_slot
from redis.retry import Retry

from spamd.errors import SettingsError, UnavailableError
from spamd.store.redis.connection import Connection

TIMEOUT_SECONDS = 30.0

Node = tuple[str, int] | None
"""None is the server in the URL."""

_FIXED = {"protocol": 2, "decode_responses": False, "retry": Retry(NoBackoff(), 0), "health_check_interval": 0}
_SENTINEL_URL = re.compile(r"(rediss?)\+sentinel://([^/?#]*@)?([^/?#@]+)/([^/?#@]+)(/\d+)?/?(?:\?(.*))?", re.S)
_SEVERAL_HOSTS = re.compile(r"(rediss?://(?:[^/?#]*@)?)([^/?#@]+,[^/?#@]+)((?:[/?].*)?)", re.S)
_SENTINEL_SECONDS, _ASKING_SECONDS = 1.0, 3.0


def without_secrets(url: str) -> str:
    """A URL fit for logs and terminals."""
    if url.startswith("unix:///"):
        return url.partition("?")[0]
    found = re.fullmatch(r"([\w+]+://)(?:[^/?#]*@)?([^/?#@]*(?:/[^?#@]*)?)(?:\?.*)?", url, re.S)
    return found[1] + found[2] if found else "an address that cannot be read"


class _Host(str):
    """Where to connect, with the name that the certificate must have.

    redis-py takes one host for both. ``socket`` reads its characters, while ``ssl`` calls ``encode``.
    """

    name: str

    def encode(self, encoding: str = "utf-8", errors: str = "strict") -> bytes:
        return self.name.encode(encoding, errors)


class Dialler:
    """Makes connections with a URL's credentials and options, to its server or to another."""

    def __init__(self, url: str, address: str, timeout: float, named: Iterable[Node] = ()) -> None:
        """``named`` are the hosts that the user wrote, if they are not just this URL's."""
        self._address, self._certified = address, dict[Node, str]()
        try:
            defaults = {"socket_timeout": timeout, "socket_connect_timeout": min(timeout, 5)}
            self._options: dict[str, Any] = defaults | parse_url(url) | _FIXED  # type: ignore[no-untyped-call]
            self._kind = self._options.pop("connection_class", redis.Connection)
            self._kind(**self._options)
            self._names = [node[0] for node in named if node] or [self._options.get("host", "localhost")]
        except (ValueError, TypeError, redis.RedisError):
            raise SettingsError(
                "redis_url is not valid. Write it as redis://USER:PASSWORD@HOST:PORT/DB, rediss://..., unix:///PATH or "
                "redis+sentinel://HOST:PORT,HOST:PORT/NAME, with special characters in a password percent-encoded."
            ) from None

    def dial(self, node: Node) -> Connection:
        """It connects on first use."""
        return Connection(partial(self._connect, node), self._address)

    def _connect(self, node: Node) -> AbstractConnection:
        """A certificate may have a name from the URL, or the host that was announced."""
        if not node:
            return _connected(self._kind(**self._options))
        host = _Host(node[0] or self._options.get("host", "localhost"))
        kind = redis.Connection if "path" in self._options else self._kind
        options = {name: value for name, value in self._options.items() if name != "path"}
        names = list(dict.fromkeys([self._certified.get(node, str(host)), str(host), *self._names]))
        while True:
            host.name = self._certified[node] = names.pop(0)
            try:
                return _connected(kind(**options | {"host": host, "port": node[1]}))
            except redis.ConnectionError as error:
                if not (names and isinstance(error.__context__, ssl.SSLCertVerificationError)):
                    raise

    def ask_any(self, nodes: list[Node], *command: str) -> Any:
        """The first answer that is not empty. Nodes that give none move to the end of the list."""
        failure = UnavailableError(f"Redis at {self._address}: no primary is known by that name.")
        for _ in range(len(nodes)):
            connection = self.dial(nodes[0])
            try:
                if answer := connection.call(*command):
                    return answer
            except UnavailableError as error:
                failure = error
            finally:
                connection.close()
            nodes[:] = *nodes[1:], nodes[0]  # in one step, for a child that is forked meanwhile
        raise failure


class Topology:
    """One server, or a Cluster if the URL turns out to name one of its nodes."""

    def __init__(self, url: str, address: str, timeout: float, named: list[Node] | None = None) -> None:
        several = _SEVERAL_HOSTS.fullmatch(url)
        self._seeds = list(_hosts(several[2], 6379)) if several else [None]
        url = several[1] + several[2].partition(",")[0] + several[3] if several else url
        self.dialler = Dialler(url, address, timeout, named or self._seeds)
        self._asking = Dialler(url, address, min(timeout, _ASKING_SECONDS), self._seeds)
        self.is_cluster: bool | None = None
        self.stale = True
        self._first_slots, self._shards = [0], list[Node]([None])
        self._known = list(self._seeds)

    def update(self) -> bool:
        """Look again if need be. Gives whether keys have gone to another server."""
        if not self.stale:
            return False
        if self.is_cluster is None:
            self.is_cluster = b"cluster" in self._asking.ask_any(self._known, "HELLO", "2")
        if self.is_cluster:
            ranges = sorted(self._asking.ask_any(self._known, "CLUSTER", "SLOTS"))
            nodes = [[((host or b"").decode(), port) for host, port, *_ in each[2:]] for each in ranges]
            self._first_slots, self._shards = [each[0] for each in ranges], [each[0] for each in nodes]
            # Another node is asked next time, in case this one is cut off and behind.
            members = [*self._seeds, *(node for each in nodes for node in each)]
            self._known = [node for node in dict.fromkeys([*self._known[1:], *members]) if node in members]
        self.stale = False
        return False  # on a Cluster, the failure or redirection that made it stale has said so

    def node_of(self, key: str | None) -> Node:
        if not self.is_cluster or key is None:
            return self._shards[0]
        return self._shards[bisect_right(self._first_slots, key_slot(key.encode())) - 1]

    def primaries(self) -> list[Node]:
        return list(dict.fromkeys(self._shards))


class Sentinels(Topology):
    """Options named ``sentinel_NAME`` are for the Sentinels; they share the others, but not the credentials."""

    def __init__(self, url: re.Match[str], address: str, timeout: float) -> None:
        scheme, credentials, hosts, name, database, query = url.groups("")
        options = dict(parse_qsl(query))
        own = {key.removeprefix("sentinel_"): options.pop(key) for key in list(options) if key.startswith("sentinel_")}
        self._name, self._sentinels = unquote(name), list(_hosts(hosts, 26379))
        primary = f"{scheme}://{credentials}primary{database}?{urlencode(options)}"
        super().__init__(primary, address, timeout, self._sentinels)
        tls = own.pop("tls", str(scheme == "rediss")).lower() in ("1", "true")
        shared = {key: value for key, value in options.items() if tls and key.startswith("ssl_")}
        self._asking = Dialler(f"redis{'s' * tls}://sentinel?{urlencode(shared | own)}", address, 1, self._sentinels)
        self.is_cluster, self._next_look = False, 0.0

    def update(self) -> bool:
        # Also when nothing has failed: a deposed primary takes writes for a while, and loses them.
        if not self.stale and time.monotonic() < self._next_look:
            return False
        before = self._shards[0]
        try:
            host, port = self._asking.ask_any(self._sentinels, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._name)
            self._shards = [(host.decode(), int(port))]
        except UnavailableError:
            if before is None:
                raise
        if self.stale and before:  # after a failure, in case the one that was asked is cut off and behind
            self._sentinels = [*self._sentinels[1:], self._sentinels[0]]
        self.stale, self._next_look = False, time.monotonic() + _SENTINEL_SECONDS
        return before not in (None, self._shards[0])


def topology_of(url: str, timeout: float) -> Topology:
    sentinels, address = _SENTINEL_URL.fullmatch(url), without_secrets(url)
    return Sentinels(sentinels, address, timeout) if sentinels else Topology(url, address, timeout)


def _connected(connection: AbstractConnection) -> AbstractConnection:
    connection.connect()  # type: ignore[no-untyped-call]
    return connection


def _hosts(hosts: str, usual_port: int) -> Iterator[Node]:
    for each in hosts.split(","):
        found = re.fullmatch(r"\[?(.*?)\]?(?::(\d{1,5}))?", each)
        yield (found[1], int(found[2] or usual_port)) if found else None
