"""Which server has a key: the one that the URL names, a Cluster's shard, or the primary that Sentinels name.

redis-py's own discovery does not fit. ``RedisCluster`` needs more than the least ACL, and its ``NodesManager`` refuses
a certificate for ``localhost``. ``Sentinel`` names a deposed primary until every replica has followed the new one.
"""

import re
import ssl
import time
from bisect import bisect_right
from contextlib import closing
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.connection import AbstractConnection, parse_url
from redis.crc import key_slot
from redis.driver_info import DriverInfo
from redis.retry import Retry

from spamd.errors import SettingsError, UnavailableError
from spamd.store.redis.connection import Connection

TIMEOUT_SECONDS = 30.0

Node = tuple[str, int] | None
"""None is the server in the URL."""

_FIXED = {"protocol": 2, "decode_responses": False, "retry": Retry(NoBackoff(), 0), "health_check_interval": 0}
_FIXED["driver_info"] = DriverInfo(lib_version=redis.__version__)  # or it searches the installed packages for that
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

    def __init__(self, url: str, address: str, timeout: float, seeds: list[Node]) -> None:
        """``seeds`` are the hosts that the user wrote."""
        self.address, self._certified = address, dict[Node, str]()
        try:
            defaults = {"socket_timeout": timeout, "socket_connect_timeout": min(timeout, 5)}
            self._options: dict[str, Any] = defaults | parse_url(url) | _FIXED  # type: ignore[no-untyped-call]
            self._kind = self._options.pop("connection_class", redis.Connection)
            self._kind(**self._options)
        except (ValueError, TypeError, redis.RedisError):
            raise SettingsError(
                "redis_url is not valid. Write it as redis://USER:PASSWORD@HOST:PORT/DB, rediss://..., unix:///PATH or "
                "redis+sentinel://HOST:PORT,HOST:PORT/NAME, with special characters in a password percent-encoded."
            ) from None
        self._host = self._options.get("host", "localhost")
        self._names = [node[0] if node else self._host for node in seeds]

    def dial(self, node: Node) -> Connection:
        """It connects on first use."""
        return Connection(partial(self._connect, node), self.address)

    def _connect(self, node: Node) -> AbstractConnection:
        """A certificate may have a name from the URL, or the host that was announced."""
        if not node:
            return _connected(self._kind(**self._options))
        host = _Host(node[0] or self._host)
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


class Topology:
    """One server, or a Cluster if the seeds turn out to be nodes of one."""

    is_cluster: bool | None = None

    def __init__(self, dialler: Dialler, asking: Dialler, seeds: list[Node]) -> None:
        self.dialler, self._asking, self._seeds, self._known = dialler, asking, seeds, seeds
        self.stale = True
        self._first_slots, self._shards = [0], list[Node]([None])

    def update(self) -> bool:
        """Look again if need be. Gives whether keys have gone to another server."""
        if self.is_cluster is None:
            self.is_cluster = b"cluster" in self._ask("HELLO", "2")
        if self.is_cluster and self.stale:
            ranges = sorted(self._ask("CLUSTER", "SLOTS"))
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

    def _ask(self, *command: str) -> Any:
        """The first answer that is not empty. Nodes that give none move to the end of the list."""
        failure = UnavailableError(f"Redis at {self.dialler.address}: no primary is known by that name.")
        for node in self._known:
            try:
                with closing(self._asking.dial(node)) as connection:
                    if answer := connection.call(*command):
                        return answer
            except UnavailableError as error:
                failure = error
            self._known = [*self._known[1:], node]
        raise failure


class Sentinels(Topology):
    """Options named ``sentinel_NAME`` are for the Sentinels; they share the others, but not the credentials."""

    is_cluster = False

    def __init__(self, url: re.Match[str], address: str, timeout: float) -> None:
        scheme, credentials, hosts, name, database, query = url.groups("")
        options, seeds = dict(parse_qsl(query)), _hosts(hosts, 26379)
        own = {key.removeprefix("sentinel_"): options.pop(key) for key in list(options) if key.startswith("sentinel_")}
        tls = own.pop("tls", str(scheme == "rediss")).lower() in ("1", "true")
        shared = {key: value for key, value in options.items() if tls and key.startswith("ssl_")}
        primary = Dialler(f"{scheme}://{credentials}primary{database}?{urlencode(options)}", address, timeout, seeds)
        asking = Dialler(f"{'rediss' if tls else 'redis'}://sentinel?{urlencode(shared | own)}", address, 1, seeds)
        super().__init__(primary, asking, seeds)
        self._name, self._next_look = unquote(name), 0.0

    def update(self) -> bool:
        # Also when nothing has failed: a deposed primary takes writes for a while, and loses them.
        if not self.stale and time.monotonic() < self._next_look:
            return False
        before = self._shards[0]
        try:
            host, port = self._ask("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._name)
            self._shards = [(host.decode(), int(port))]
        except UnavailableError:
            if before is None:
                raise
        if self.stale and before:  # after a failure, in case the one that was asked is cut off and behind
            self._known = [*self._known[1:], self._known[0]]
        self.stale, self._next_look = False, time.monotonic() + _SENTINEL_SECONDS
        return before not in (None, self._shards[0])


def topology_of(url: str, timeout: float) -> Topology:
    address, seeds = without_secrets(url), list[Node]([None])
    if sentinels := _SENTINEL_URL.fullmatch(url):
        return Sentinels(sentinels, address, timeout)
    if several := _SEVERAL_HOSTS.fullmatch(url):
        url, seeds = several[1] + several[2].partition(",")[0] + several[3], _hosts(several[2], 6379)
    asking = Dialler(url, address, min(timeout, _ASKING_SECONDS), seeds)
    return Topology(Dialler(url, address, timeout, seeds), asking, seeds)


def _connected(connection: AbstractConnection) -> AbstractConnection:
    connection.connect()  # type: ignore[no-untyped-call]
    return connection


def _hosts(hosts: str, usual_port: int) -> list[Node]:
    found = (re.fullmatch(r"\[?(.*?)\]?(?::(\d{1,5}))?", each) for each in hosts.split(","))
    return [(each[1], int(each[2] or usual_port)) if each else None for each in found]
