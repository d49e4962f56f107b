"""Everything that one deployment keeps in Redis, under one prefix."""

from collections.abc import Iterator

from spamd.errors import SettingsError, UnavailableError
from spamd.settings import DEFAULT_MODEL, Settings
from spamd.store import scripts
from spamd.store.keys import Keys, ModelKeys
from spamd.store.layout import Layout
from spamd.store.link import Link
from spamd.store.models import ModelStore
from spamd.store.private import PrivateRedis, state_folder
from spamd.store.scripts import Command
from spamd.store.topology import TIMEOUT_SECONDS

_WAIT_MS = 1000


class Database:
    def __init__(self, settings: Settings, timeout: float = TIMEOUT_SECONDS) -> None:
        """Starts the private server if no other is named. Otherwise nothing is contacted yet."""
        self.private = None
        if (url := settings.redis_url) is None:
            if not settings.private_redis:
                raise SettingsError("No Redis server is named, and private_redis is off. Set redis_url.")
            self.private = PrivateRedis(state_folder())
            self.private.start()
            url = self.private.url
        self.link, self.keys = Link(url, timeout), Keys(settings.prefix)
        self.layout = Layout(self.link, self.keys)
        self._replicas = settings.wait_for_replicas

    def model(self, name: str, recipient: bytes = b"") -> ModelStore:
        """A shared model, or one recipient's layer on it."""
        return ModelStore(self.link, name, ModelKeys.of(self.keys.prefix, name, recipient), recipient)

    def recipients(self, model: str) -> Iterator[bytes]:
        """Those who have a layer on a model."""
        cursor, seen = None, set[bytes]()
        while cursor != b"0":
            cursor, page = self.link.call("SSCAN", self.model(model).keys.recipients, cursor or 0, "COUNT", 1000)
            yield from set(page) - seen
            seen.update(page)

    def count_recipients(self, model: str) -> int:
        return int(self.link.call("SCARD", self.model(model).keys.recipients))

    def list_recipient(self, model: str, recipient: bytes, *, listed: bool = True) -> None:
        self.link.call("SADD" if listed else "SREM", self.model(model).keys.recipients, recipient)

    def await_replicas(self, store: ModelStore) -> None:
        """Return once as many replicas as the settings ask have all that was written to this model."""
        if self._replicas:
            # WAIT covers only its own connection's writes, and this call may be the repeat of one that timed out.
            commands: list[Command] = [("HINCRBY", store.keys.applied, "waits", 1), ("WAIT", self._replicas, _WAIT_MS)]
            if (reached := self.link.pipeline(commands)[1]) < self._replicas:
                raise UnavailableError(
                    f"A label has reached {reached} replicas, and wait_for_replicas is {self._replicas}."
                )

    def model_names(self) -> list[str]:
        others = {name.decode() for name in self.link.call("SMEMBERS", self.keys.models)} - {DEFAULT_MODEL}
        return [DEFAULT_MODEL, *sorted(others)]

    def list_model(self, name: str) -> None:
        if not self.link.call("SISMEMBER", self.keys.models, name):  # a read works when Redis is full
            self.link.call("SADD", self.keys.models, name)

    def now(self) -> float:
        seconds, micro = self.link.call("TIME")
        return int(seconds) + int(micro) / 1e6

    def report_worker(self, name: str, valid_seconds: int) -> None:
        """With 0 seconds, it has left."""
        self.link.call(*scripts.REPORT([self.keys.workers], name, valid_seconds))

    def workers(self) -> list[str]:
        alive = self.link.call("ZRANGE", self.keys.workers, self.now(), "+inf", "BYSCORE")
        return sorted(name.decode() for name in alive)
