"""Which mailbox had which mail in its junk folder, as digests."""

from collections.abc import Iterable
from itertools import islice

from spamd.store.model.store import ModelStore

_AT_ONCE = 1000


class Reported:
    def __init__(self, store: ModelStore) -> None:
        self._redis, self._key = store.redis, store.keys.reported

    def __contains__(self, digest: bytes) -> bool:
        return bool(self._redis.call("SISMEMBER", self._key, digest))

    def change(self, added: Iterable[bytes], removed: Iterable[bytes]) -> None:
        for command, digests in (("SADD", iter(added)), ("SREM", iter(removed))):
            while some := list(islice(digests, _AT_ONCE)):
                self._redis.call(command, self._key, *some)

    def clear(self) -> None:
        self._redis.call("UNLINK", self._key)
