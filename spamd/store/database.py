"""Everything that one deployment keeps in Redis, under one prefix."""

from collections.abc import Sequence
from typing import Any

import msgspec

from spamd.errors import SettingsError
from spamd.settings import DEFAULT_MODEL, Settings
from spamd.store.keys import Keys, ModelKeys, StreamKeys
from spamd.store.link import Link, as_dict
from spamd.store.models import ModelStore
from spamd.store.private import PrivateRedis, state_folder
from spamd.store.streams import Streams


class Database:
    def __init__(self, settings: Settings) -> None:
        """Starts the private server if no other is named. Otherwise nothing is contacted yet."""
        self.private = None
        if (url := settings.redis_url) is None:
            if not settings.private_redis:
                raise SettingsError("No Redis server is named, and private_redis is off. Set redis_url.")
            self.private = PrivateRedis(state_folder())
            self.private.start()
            url = self.private.url
        self.link, self.keys = Link(url), Keys(settings.prefix)
        self.partitions = [Streams(self.link, StreamKeys(settings.prefix))]

    def by_partition(self, ids: Sequence[bytes]) -> list[tuple[Streams, Sequence[int]]]:
        """Each partition that any of these ids belongs to, with their places in the list."""
        return [(self.partitions[0], range(len(ids)))] if ids else []

    def model(self, name: str) -> ModelStore:
        return ModelStore(self.link, name, ModelKeys.of(self.keys.prefix, name))

    def model_names(self) -> list[str]:
        others = {name.decode() for name in self.link.call("SMEMBERS", self.keys.models)} - {DEFAULT_MODEL}
        return [DEFAULT_MODEL, *sorted(others)]

    def list_model(self, name: str) -> None:
        if not self.link.call("SISMEMBER", self.keys.models, name):  # a read works when Redis is full
            self.link.call("SADD", self.keys.models, name)

    def now(self) -> float:
        seconds, micro = self.link.call("TIME")
        return int(seconds) + int(micro) / 1e6

    def report_worker(self, name: str, details: dict[str, Any], valid_seconds: float) -> None:
        self.link.call("HSET", self.keys.workers, name, msgspec.json.encode([self.now() + valid_seconds, details]))

    def drop_workers(self, *names: str) -> None:
        if names:
            self.link.call("HDEL", self.keys.workers, *names)

    def workers(self) -> tuple[dict[str, dict[str, Any]], list[str]]:
        """The details of the workers that are alive, and the names of those that have gone silent."""
        reports = as_dict(self.link.call("HGETALL", self.keys.workers))
        found, now = {name.decode(): msgspec.json.decode(each) for name, each in reports.items()}, self.now()
        alive = {name: details for name, (until, details) in sorted(found.items()) if until > now}
        return alive, [name for name in found if name not in alive]
