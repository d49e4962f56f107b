"""The Message-IDs of the mail that our users sent, as digests, by which a reply is known."""

import hashlib
from collections.abc import Callable, Iterable, Sequence

from spamd.store import scripts
from spamd.store.redis.client import RedisClient

DAYS, MOST = 90, 500_000


def digest_of(message_id: bytes | str) -> bytes:
    """Of a header's value or a bare id. Nothing, if it is empty."""
    given = message_id.encode(errors="replace") if isinstance(message_id, str) else message_id
    bare = b"".join(given.split(b"<", 1)[-1].partition(b">")[0].split())
    return bare and hashlib.sha256(bare).digest()[:12]


class SentMail:
    def __init__(self, redis: RedisClient, key: str, now: Callable[[], float]) -> None:
        self._redis, self._key, self._now = redis, key, now

    def add(self, message_ids: Iterable[bytes | str]) -> None:
        """Safe to repeat. The oldest give way."""
        if digests := [digest for each in message_ids if (digest := digest_of(each))]:
            key, now = self._key, self._now()
            self._redis.pipeline(
                [
                    *scripts.sliced("ZADD", key, [each for digest in digests for each in (now, digest)]),
                    ("ZREMRANGEBYSCORE", key, 0, now - 86_400 * DAYS),
                    ("ZREMRANGEBYRANK", key, 0, -MOST - 1),
                ]
            )

    def among(self, message_ids: Sequence[str]) -> set[str]:
        """Those that were sent, in one round trip."""
        *times, (now, _) = self._redis.pipeline(
            [*[("ZSCORE", self._key, digest_of(each)) for each in message_ids], ("TIME",)]
        )
        oldest = int(now) - 86_400 * DAYS
        return {each for each, time in zip(message_ids, times, strict=True) if time and float(time) > oldest}
