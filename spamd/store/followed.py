"""What ``follow`` keeps: its place in each person's mailboxes, and everyone's latest votes."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import msgspec
from msgspec import Struct

from spamd.store import scripts
from spamd.store.keys import FollowKeys, Keys, ModelKeys
from spamd.store.redis.client import RedisClient

MAILS_A_LOOK = 5000
"""Of one folder, the newest."""
_MAILS_A_PERSON = 4 * MAILS_A_LOOK
_SENT_A_PERSON = 500
_VERSION = b"version"  # no vote's key, which starts with "#"

Folders = Mapping[str, tuple[bytes, bytes]]
"""The stamp and the cursor of those that changed."""


def first_start(redis: RedisClient, keys: Keys) -> float:
    """When anything was first followed, in whole seconds as mail is dated."""
    if (found := redis.call("GET", keys.following)) is None:
        redis.call("SET", keys.following, redis.call("TIME")[0], "NX")
        found = redis.call("GET", keys.following)
    return float(found)


class Place:
    """In one mailbox of a person."""

    def __init__(self, redis: RedisClient, keys: Keys, model: str, person: bytes, mailbox: str) -> None:
        self._redis, self._keys, self._mailbox = redis, FollowKeys(keys.prefix, model, person), os.fsencode(mailbox)
        found = redis.call("HGET", self._keys.places, self._mailbox)
        since, stamps, is_unfinished = msgspec.msgpack.decode(found) if found else (None, {}, False)
        self.since: float | None = since
        self.is_unfinished: bool = is_unfinished
        """Whether the last look may have learnt labels without saving its cursors."""
        self.stamps: dict[str, bytes] = {os.fsdecode(name): stamp for name, stamp in stamps.items()}

    def cursors(self, folders: Sequence[str]) -> list[bytes]:
        commands = scripts.sliced("HMGET", self._keys.places, list(map(self._field, folders)))
        return [each or b"" for each in chain(*self._redis.pipeline(commands))]

    def sides(self, deliveries: Sequence[bytes]) -> list[bytes | None]:
        return list(chain(*self._redis.pipeline(scripts.sliced("HMGET", self._keys.sides, deliveries))))

    def begin(self, sides: Mapping[bytes, bytes]) -> None:
        """Before labels are learnt."""
        self._write(self.since, {}, set(), sides, is_unfinished=True)

    def save(self, since: float, folders: Folders, gone: set[str], sides: Mapping[bytes, bytes]) -> None:
        self._write(since, folders, gone, sides, is_unfinished=False)

    def _write(
        self, since: float | None, folders: Folders, gone: set[str], sides: Mapping[bytes, bytes], is_unfinished: bool
    ) -> None:
        keys, now = self._keys, int(self._redis.call("TIME")[0])
        stamps = self.stamps | {name: stamp for name, (stamp, _) in folders.items()}
        packed = msgspec.msgpack.encode(
            (since, {os.fsencode(n): stamps[n] for n in stamps.keys() - gone}, is_unfinished)
        )
        cursors = chain(*((self._field(name), cursor) for name, (_, cursor) in folders.items()))
        commands = [
            *scripts.sliced("HSET", keys.places, [self._mailbox, packed, *cursors]),
            *scripts.sliced("HDEL", keys.places, list(map(self._field, gone))),
            *scripts.sliced("HSET", keys.sides, list(chain(*sides.items()))),
            *scripts.sliced("ZADD", keys.order, [part for each in sides for part in (now, each)]),
        ]
        self._redis.call(*scripts.together(keys.places, "*", commands))
        if sides and (oldest := self._redis.call("ZRANGE", keys.order, 0, -_MAILS_A_PERSON - 1)):
            self._redis.pipeline(
                scripts.sliced("HDEL", keys.sides, oldest) + scripts.sliced("ZREM", keys.order, oldest)
            )

    def _field(self, folder: str) -> bytes:
        return self._mailbox + b"\0" + os.fsencode(folder)


class SentExamples:
    """Which of a layer's examples are sent mail, which would otherwise grow it for ever."""

    def __init__(self, redis: RedisClient, keys: Keys, model: str, person: bytes) -> None:
        self._redis, self._key = redis, FollowKeys(keys.prefix, model, person).sent

    def add(self, ids: Sequence[bytes]) -> list[bytes]:
        """Gives the oldest, beyond the limit."""
        now = time.time_ns() // 1000
        commands = scripts.sliced("ZADD", self._key, list(chain(*enumerate(ids, now))))
        return list(self._redis.pipeline([*commands, ("ZRANGE", self._key, 0, -_SENT_A_PERSON - 1)])[-1])

    def remove(self, ids: Sequence[bytes]) -> None:
        self._redis.pipeline(scripts.sliced("ZREM", self._key, ids))


class Vote(Struct, array_like=True, gc=False):
    person: bytes
    content: bytes
    group: bytes
    """The same for near-duplicates."""
    label: str
    time: int
    sketch: bytes

    @property
    def key(self) -> bytes:
        return self.content + self.person


class StoredVotes:
    def __init__(self, redis: RedisClient, keys: Keys, model: str) -> None:
        self._redis, self._key = redis, ModelKeys.of(keys.prefix, model, b"").votes

    def version_and_count(self) -> tuple[int, int]:
        """Each ``add`` raises the version by one."""
        version, fields = self._redis.pipeline([("HGET", self._key, _VERSION), ("HLEN", self._key)])
        return int(version or 0), fields - bool(version)

    def all(self) -> list[Vote]:
        """The oldest first."""
        cursor, packed = None, dict[bytes, bytes]()
        while cursor != b"0":
            cursor, page = self._redis.call("HSCAN", self._key, cursor or 0, "COUNT", 1000)
            packed.update(zip(page[::2], page[1::2], strict=True))
        packed.pop(_VERSION, None)
        return sorted(map(msgspec.msgpack.Decoder(Vote).decode, packed.values()), key=lambda vote: vote.time)

    def add(self, votes: Iterable[Vote]) -> None:
        pairs = [part for vote in votes for part in (vote.key, msgspec.msgpack.encode(vote))]
        commands = [*scripts.sliced("HSET", self._key, pairs), ("HINCRBY", self._key, _VERSION, 1)]
        self._redis.call(*scripts.together(self._key, "*", commands))

    def remove(self, votes: Iterable[Vote]) -> None:
        self._redis.pipeline(scripts.sliced("HDEL", self._key, [vote.key for vote in votes]))


def erase_followed(redis: RedisClient, keys: Keys, model: str, person: bytes) -> None:
    own, votes = FollowKeys(keys.prefix, model, person), StoredVotes(redis, keys, model)
    votes.remove(vote for vote in votes.all() if vote.person == person)
    redis.call("UNLINK", own.places, own.sides, own.order, own.sent)
