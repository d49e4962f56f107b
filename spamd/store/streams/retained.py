"""Finding retained messages, by their ids or their verdicts."""

import contextlib
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from spamd.store import scripts
from spamd.store.keys import GROUP
from spamd.store.redis.client import RedisClient, as_dict
from spamd.store.redis.connection import FullError
from spamd.store.scripts import Argument
from spamd.store.streams.partition import Fields, Partition, entry_order

LATEST = 2**53
_STUCK_SEQUENCE = 5000  # more than producers can add in a millisecond


class Retained(NamedTuple):
    entry: bytes
    fields: Fields
    by_listener: bool
    is_later: bool = False
    """Whether it came after the feedback that names it."""

    @property
    def time(self) -> int:
        return entry_order(self.entry)[0]

    @property
    def recipient(self) -> bytes:
        recipient = self.fields.get(b"recipient", b"")
        return unquote_to_bytes(recipient) if self.by_listener else recipient


class Judged(NamedTuple):
    """The message that a verdict was given on."""

    model: bytes
    id: bytes
    entry: bytes
    by_listener: bool

    @classmethod
    def of(cls, verdict: Fields) -> "Judged":
        return cls(verdict[b"model"], verdict[b"id"], verdict[b"entry"], b"via" in verdict)


def find(
    partition: Partition, model: str, wanted: Sequence[tuple[bytes, int, bool]], *, scan: bool = True
) -> Iterator[tuple[int, Retained]]:
    """For each id, by its place: its newest message.

    Beside an id are the time of its feedback, and whether to prefer a message that was added by then.
    An id may be found twice: among the messages, and among those that a listener scored.
    A full Redis has no room to index its backlog, which is then read through, unless ``scan`` is off.
    """
    (redis, keys), all_indexed, start = partition, _index(partition), f"{model}:".encode()
    may_skip = all_indexed and not any(map(itemgetter(2), wanted))
    for stream, ids in ((keys.messages, keys.ids), (keys.scored, keys.scored_ids)):
        if may_skip and not redis.call("EXISTS", ids):
            continue  # a training, with nothing retained that it could supersede
        names, found = [start + each[0] for each in wanted], list[Any]()
        while len(found) < len(names):
            ahead, page = redis.call(*scripts.FIND([stream, ids], *names[len(found) :]))
            found += page
        if stream == keys.messages and scan and not all_indexed:
            _search(
                redis, stream, names, dict.fromkeys(range(len(names)), 2**64 - 1), found, _first_unfinished(partition)
            )
        later = {n for n, each in enumerate(found) if each and _is_later(redis, stream, each[0], wanted[n][1], ahead)}
        later -= _search(redis, stream, names, {n: wanted[n][1] for n in later if wanted[n][2]}, found)
        for n, entry in enumerate(found):
            if entry:
                yield n, Retained(entry[0], as_dict(entry[1]), stream == keys.scored, n in later)


def verdicts_before(partition: Partition, entry: str) -> Iterator[tuple[bytes, Fields]]:
    """The newest first. ``+`` is the end."""
    start = entry if entry == "+" else f"({entry}"
    while page := partition.redis.call("XREVRANGE", partition.keys.verdicts, start, "-", "COUNT", 250):
        yield from ((each, as_dict(flat)) for each, flat in page)
        start = f"({page[-1][0].decode()}"


def judged(partition: Partition, verdicts: Sequence[Judged], at_a_time: int) -> Iterator[Retained | None]:
    """Each verdict's message, if it is still retained and still the one that its id means."""
    (redis, keys), done = partition, 0
    while step := verdicts[done : done + at_a_time]:
        rows: list[Argument] = []
        for each in step:
            rows += (3 if each.by_listener else 1, each.entry, b"%s:%s" % (each.model, each.id))
        found = redis.call(*scripts.JUDGED([keys.messages, keys.ids, keys.scored, keys.scored_ids], *rows))
        for each, flat in zip(step, found, strict=False):
            yield Retained(each.entry, as_dict(flat), each.by_listener) if flat else None
            done += 1


def _index(partition: Partition) -> bool:
    """Index the backlog. False if Redis has no room for that."""
    with contextlib.suppress(FullError):
        while partition.redis.call(
            *scripts.INDEX([partition.keys.messages, partition.keys.ids, partition.keys.indexed])
        ):
            pass
        return True
    return False


def _first_unfinished(partition: Partition) -> tuple[int, int]:
    """The messages before it were indexed with their verdicts."""
    if group := partition.group(partition.keys.messages):
        pending = partition.redis.call("XPENDING", partition.keys.messages, GROUP)[1]
        return entry_order(pending or group[b"last-delivered-id"])
    return 0, 0


def _is_later(redis: RedisClient, stream: str, entry: bytes, sent: int, ahead: bytes) -> bool:
    """An entry id tells the time only if the stream was not ahead of the clock."""
    if (time := entry_order(entry)[0]) <= max(sent, int(ahead)):
        return False
    return not redis.call("XRANGE", stream, f"{time}-{_STUCK_SEQUENCE}", time, "COUNT", 1)


def _search(
    redis: RedisClient,
    stream: str,
    names: list[bytes],
    by: dict[int, int],
    found: list[Any],
    stop: tuple[int, int] = (0, 0),
) -> set[int]:
    """For these places, put in ``found`` the newest message that was added by then. Gives those that have one."""
    start: Any = max(by.values(), default=0)
    missing = dict[bytes, set[int]]()
    for place in by:
        missing.setdefault(names[place], set()).add(place)
    while start and (open_names := [name for name, places in missing.items() if places]):
        start, matches = redis.call(*scripts.SEARCH([stream], start, *open_names))
        for entry, name in matches:
            for place in [n for n in missing[name] if entry_order(entry)[0] <= by[n]]:
                found[place] = next(iter(redis.call("XRANGE", stream, entry, entry)), None)
                missing[name].remove(place)
        start = start if start and entry_order(start[1:]) >= stop else None
    return set(by).difference(*missing.values())
