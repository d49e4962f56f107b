"""Everything that one deployment keeps in Redis, under one prefix."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_uint64

from spamd.errors import BusyError
from spamd.settings import DEFAULT_MODEL, Settings
from spamd.store import scripts
from spamd.store.keys import Keys, ModelKeys
from spamd.store.model.store import ModelStore
from spamd.store.redis.client import RedisClient
from spamd.store.redis.private import private_server
from spamd.store.redis.topology import TIMEOUT_SECONDS
from spamd.store.sent import SentMail
from spamd.store.streams.partitions import Partitions

_WAIT_MS = 250


class Database:
    def __init__(self, settings: Settings, timeout: float = TIMEOUT_SECONDS, exchanges: c_uint64 | None = None) -> None:
        """Starts the private server if no other is named. Otherwise nothing is contacted yet."""
        self.private = private_server(settings)
        if self.private:
            self.private.start()
        url = self.private.url if self.private else settings.redis_url or ""
        self.redis, self.keys = RedisClient(url, timeout, exchanges), Keys(settings.prefix)
        self.partitions = Partitions(self.redis, self.keys)
        self.sent = SentMail(self.redis, self.keys.sent, self.now)
        self.authentication_hosts = {each.lower().rstrip(".") for each in settings.mail.authentication_hosts} - {""}
        self._replicas = settings.wait_for_replicas

    def model(self, name: str, recipient: bytes = b"") -> ModelStore:
        """A shared model, or one recipient's layer on it."""
        return ModelStore(self.redis, name, ModelKeys.of(self.keys.prefix, name, recipient), recipient)

    def recipients(self, model: str) -> Iterator[bytes]:
        """Those who have a layer on a model."""
        cursor, seen = None, set[bytes]()
        while cursor != b"0":
            cursor, page = self.redis.call("SSCAN", self.model(model).keys.recipients, cursor or 0, "COUNT", 1000)
            yield from set(page) - seen
            seen.update(page)

    def with_layers(self, model: str, recipients: Sequence[bytes]) -> list[bytes]:
        """Those of these recipients who have one."""
        found = self.redis.call("SMISMEMBER", self.model(model).keys.recipients, *recipients)
        return [recipient for recipient, listed in zip(recipients, found, strict=True) if listed]

    def count_recipients(self, model: str) -> int:
        return int(self.redis.call("SCARD", self.model(model).keys.recipients))

    @contextmanager
    def listing(self, model: str, recipient: bytes) -> Iterator[None]:
        """List the recipient, if any: before, in case this process dies; after, in case an erase came between."""
        self._list(self.model(model).keys.recipients, recipient)
        yield
        self._list(self.model(model).keys.recipients, recipient)

    def unlist_recipient(self, model: str, recipient: bytes) -> None:
        self.redis.call("SREM", self.model(model).keys.recipients, recipient)

    @contextmanager
    def replicated(self, stores: Sequence[ModelStore]) -> Iterator[None]:
        """End only once as many replicas as the settings ask have what was written meanwhile."""
        generation = self.redis.generation
        yield
        keys = {self.redis.node_of(each.keys.applied): each.keys.applied for each in stores} if self._replicas else {}
        for key in keys.values():
            # WAIT covers only its own connection's writes, and this call may be the repeat of one that timed out.
            wait = "WAIT", self._replicas, _WAIT_MS
            _, reached = self.redis.pipeline([scripts.FORCE([key], "HINCRBY", key, "waits", 1), wait])
            if (reached := reached if self.redis.generation == generation else 0) < self._replicas:
                raise BusyError(f"A label has reached {reached} replicas, and wait_for_replicas is {self._replicas}.")

    def model_names(self) -> list[str]:
        others = {name.decode() for name in self.redis.call("SMEMBERS", self.keys.models)} - {DEFAULT_MODEL}
        return [DEFAULT_MODEL, *sorted(others)]

    def list_model(self, name: str) -> None:
        self._list(self.keys.models, name.encode())

    def _list(self, key: str, member: bytes) -> None:
        if member and not self.redis.call("SISMEMBER", key, member):
            self.redis.call(*scripts.FORCE([key], "SADD", key, member))

    def now(self) -> float:
        seconds, micro = self.redis.call("TIME")
        return int(seconds) + int(micro) / 1e6

    def note_erasure(self) -> None:
        self.redis.call(*scripts.FORCE([self.keys.erased], "SET", self.keys.erased, int(self.now() * 1e6)))

    def erased_at(self) -> int:
        """When anything was last erased, in microseconds."""
        return int(self.redis.call("GET", self.keys.erased) or 0)

    def maxmemory(self, key: str) -> int:
        """Of the server that has a key. 0 if it has no limit, or does not tell."""
        return int((self.redis.call(*scripts.MEMORY([key])) or (0, 0))[1])

    def lease(self, key: str, worker: str, seconds: float) -> bool | None:
        """Take it, or with 0 seconds give it up. Gives whether the worker had it already, or None if another has."""
        had_it = self.redis.call(*scripts.LEASE([key], worker, int(1000 * seconds)))
        return None if had_it is None else bool(had_it)

    def report_worker(self, name: str, valid_seconds: int) -> None:
        """With 0 seconds, it has left. Those that have gone silent are dropped."""
        key, now = self.keys.workers, int(self.now())
        self.redis.pipeline(
            [scripts.FORCE([key], "ZADD", key, now + valid_seconds, name), ("ZREMRANGEBYSCORE", key, 0, now)]
        )

    def workers(self) -> list[str]:
        alive = self.redis.call("ZRANGE", self.keys.workers, self.now(), "+inf", "BYSCORE")
        return sorted(name.decode() for name in alive)
