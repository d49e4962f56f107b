"""The streams, as workers and clients use them."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import quote_from_bytes as quote

import msgspec

from spamd.errors import UnavailableError
from spamd.store import scripts
from spamd.store.keys import GROUP, StreamKeys
from spamd.store.link import Link, as_dict
from spamd.store.scripts import Argument

Fields = dict[bytes, bytes]
LATEST = 2**53
_COUNTED_PAGES = 20
_STUCK_SEQUENCE = 5000  # more than producers can add in a millisecond


class Extra(NamedTuple):
    """What only a few verdicts need."""

    reply: str | None
    recipient: bytes
    fields: Sequence[str]


class Settlement(msgspec.Struct, gc=False):
    entry: bytes
    id: bytes
    reply: str | None
    outcome: str = ""
    error: str = ""


class Retained(NamedTuple):
    entry: bytes
    fields: Fields
    by_listener: bool
    is_later: bool = False
    """Whether it came after the feedback that names it."""

    @property
    def time(self) -> int:
        return entry_order(self.entry)[0]


class Backlog(msgspec.Struct):
    """The entries that a consumer group has not finished."""

    entries: int = 0
    oldest_seconds: float = 0.0
    pending_seconds: float = 0.0
    """How long ago the oldest was delivered, if it was."""


class Survey(msgspec.Struct):
    """All the entries of a stream."""

    entries: int
    oldest_seconds: float
    groups: dict[str, Backlog]

    @classmethod
    def total(cls, parts: Sequence["Survey"]) -> "Survey":
        groups: dict[str, Backlog] = {}
        for name, own in chain.from_iterable(part.groups.items() for part in parts):
            others = groups.get(name, Backlog())
            groups[name] = Backlog(
                own.entries + others.entries,
                max(own.oldest_seconds, others.oldest_seconds),
                max(own.pending_seconds, others.pending_seconds),
            )
        return cls(sum(part.entries for part in parts), max(part.oldest_seconds for part in parts), groups)


def entry_order(entry: str | bytes) -> tuple[int, int]:
    milliseconds, sequence = entry.split("-") if isinstance(entry, str) else entry.split(b"-")
    return int(milliseconds), int(sequence)


def is_full(error: UnavailableError) -> bool:
    return ": OOM " in str(error)


class Streams:
    def __init__(self, link: Link, keys: StreamKeys) -> None:
        self.link, self.keys = link, keys
        self.make_room: Callable[[Streams], bool] = lambda _: False
        """Called when a full Redis refuses verdicts. It gives whether they may pass the limit."""

    def create_groups(self) -> None:
        for stream in (self.keys.messages, self.keys.feedback):
            if not any(group[b"name"] == GROUP.encode() for group in self.groups(stream)):
                try:
                    self.link.call(*scripts.FORCE([stream], "XGROUP", "CREATE", stream, GROUP, 0, "MKSTREAM"))
                except UnavailableError as error:
                    if "BUSYGROUP" not in str(error):
                        raise

    def groups(self, stream: str) -> list[dict[bytes, Any]]:
        found = self.link.call("XINFO", "GROUPS", stream) if self.link.call("EXISTS", stream) else []
        return [as_dict(group) for group in found]

    def length(self, stream: str) -> int:
        return int(self.link.call("XLEN", stream))

    def last_entry(self, stream: str) -> bytes:
        return bytes(as_dict(self.link.call("XINFO", "STREAM", stream))[b"last-generated-id"])

    def survey(self, stream: str, now: float, *, is_input: bool) -> Survey:
        def age(entry: bytes | None) -> float:
            return round(max(now - entry_order(entry)[0] / 1000, 0), 3) if entry else 0.0

        length, oldest, found = self.link.call(*scripts.SURVEY([stream]))
        groups = {}
        for name, pending, delivered, lag, first, idle_ms in found:
            unread = length if entry_order(delivered) < entry_order(oldest) else self._unread(stream, delivered, lag)
            groups[name.decode(errors="replace")] = Backlog(pending + min(unread, length), age(first), idle_ms / 1000)
        if is_input:
            groups.setdefault(GROUP, Backlog(length, age(oldest)))  # before the first worker, all of it waits
        return Survey(length, age(oldest), groups)

    def _unread(self, stream: str, after: bytes, lag: int) -> int:
        """Redis' ``lag`` is wrong after a restart or an XDEL, so it serves only where there are too many to count."""
        unread = 0
        for _ in range(_COUNTED_PAGES):
            after, entries, _, more, *_ = self.link.call(*scripts.WEIGH([stream], after, 5000, 2**23))
            unread += int(entries)
            if not more:
                return unread
        return max(unread, lag)

    def publish(
        self, model: str, via: str, columns: Sequence[Sequence[Argument]], extras: Mapping[int, Extra]
    ) -> tuple[list[bytes | None], int]:
        """``publish.lua`` names the columns. Gives its entry ids, and the time in milliseconds."""
        source, ids = (self.keys.scored, self.keys.scored_ids) if via else (self.keys.messages, self.keys.ids)
        keys = [source, self.keys.verdicts, ids]
        more = {
            row: [self._reply_place(keys, each.reply), quote(each.recipient), *each.fields]
            for row, each in extras.items()
            if via or each.reply or each.fields
        }
        arguments: list[Argument] = [model, via, msgspec.json.encode(more)]
        arguments += chain.from_iterable(zip(*columns, strict=True))
        try:
            entries, (seconds, micro) = self.link.call(*scripts.PUBLISH(keys, *arguments))
        except UnavailableError as error:
            # Only a verdict lets its message be trimmed.
            if via or not is_full(error) or not self.make_room(self):
                raise
            entries, (seconds, micro) = self.link.call(*scripts.PUBLISH_FREEING(keys, *arguments))
        return entries, int(seconds) * 1000 + int(micro) // 1000

    def settle(self, stream: str, settlements: Sequence[Settlement], release: str = "") -> tuple[bool, list[int]]:
        """Gives whether entries are still pending, and the rows that came too late."""
        keys = [stream, self.keys.rejects, self.keys.lease]
        rows: list[Argument] = []
        for each in settlements:
            rows += (
                each.entry,
                each.id,
                self._reply_place(keys, each.reply) if each.reply else b"0",
                each.outcome,
                each.error,
            )
        pending, late = self.link.call(*scripts.SETTLE(keys, release, *rows))
        return bool(pending), late

    def reclaim(self, consumer: str, idle_seconds: float, most: int) -> tuple[int, int]:
        """Gives how many messages were taken over, and how many of those had been deleted."""
        taken, lost = self.link.call(*scripts.RECLAIM([self.keys.messages], consumer, int(idle_seconds * 1000), most))
        return taken, lost

    def find(self, model: str, wanted: Sequence[tuple[bytes, int, bool]]) -> Iterator[tuple[int, Retained]]:
        """For each id, by its place: its newest message.

        Beside an id are the time of its feedback, and whether to prefer a message that was added by then.
        An id may be found twice: among the messages, and among those that a listener scored.
        """
        keys, names = self.keys, [b"%s:%s" % (model.encode(), each[0]) for each in wanted]
        all_indexed = self._index()
        for stream, ids in ((keys.messages, keys.ids), (keys.scored, keys.scored_ids)):
            found: list[Any] = []
            while len(found) < len(names):
                ahead, page = self.link.call(*scripts.FIND([stream, ids], *names[len(found) :]))
                found += page
            if stream == keys.messages and not all_indexed:
                self._search(stream, names, dict.fromkeys(range(len(names)), 2**64 - 1), found)
            later = {
                n
                for n, entry in enumerate(found)
                if entry and self._is_later(stream, entry[0], wanted[n][1], int(ahead))
            }
            later -= self._search(stream, names, {n: wanted[n][1] for n in later if wanted[n][2]}, found)
            for n, entry in enumerate(found):
                if entry:
                    yield n, Retained(entry[0], as_dict(entry[1]), stream == keys.scored, n in later)

    def _index(self) -> bool:
        """Index the backlog. False if Redis has no room for that."""
        try:
            while self.link.call(*scripts.INDEX([self.keys.messages, self.keys.ids, self.keys.indexed])):
                pass
        except UnavailableError as error:
            if not is_full(error):
                raise
            return False
        return True

    def _is_later(self, stream: str, entry: bytes, sent: int, ahead: int) -> bool:
        """An entry id tells the time only if the stream was not ahead of the clock."""
        time = entry_order(entry)[0]
        return time > max(sent, ahead) and not self.link.call(
            "XRANGE", stream, f"{time}-{_STUCK_SEQUENCE}", time, "COUNT", 1
        )

    def _search(self, stream: str, names: Sequence[bytes], added_by: dict[int, int], found: list[Any]) -> set[int]:
        """For these places, put in ``found`` the newest message that was added by then. Gives those that have one."""
        start, missing = max(added_by.values(), default=0), dict[bytes, set[int]]()
        for place in added_by:
            missing.setdefault(names[place], set()).add(place)
        while start and (open_names := [name for name, places in missing.items() if places]):
            start, matches = self.link.call(*scripts.SEARCH([stream], start, *open_names))
            for entry, name in matches:
                for place in [n for n in missing[name] if entry_order(entry)[0] <= added_by[n]]:
                    found[place] = next(iter(self.link.call("XRANGE", stream, entry, entry)), None)
                    missing[name].remove(place)
        return set(added_by).difference(*missing.values())

    def verdicts_before(self, entry: str, most: int) -> list[tuple[bytes, Fields]]:
        """The newest first. ``+`` is the end."""
        found = self.link.call(
            "XREVRANGE", self.keys.verdicts, entry if entry == "+" else f"({entry}", "-", "COUNT", most
        )
        return [(entry, as_dict(flat)) for entry, flat in found]

    def judged(self, verdicts: Sequence[Fields], at_a_time: int) -> Iterator[Retained | None]:
        """Each verdict's message, if it is still retained and still the one that its id means."""
        keys, done = [self.keys.messages, self.keys.ids, self.keys.scored, self.keys.scored_ids], 0
        while step := verdicts[done : done + at_a_time]:
            rows: list[Argument] = []
            for each in step:
                rows += (3 if b"via" in each else 1, each[b"entry"], each[b"model"] + b":" + each[b"id"])
            for each, flat in zip(step, self.link.call(*scripts.JUDGED(keys, *rows)), strict=False):
                yield Retained(each[b"entry"], as_dict(flat), b"via" in each) if flat else None
                done += 1

    def add(self, stream: str, entries: Sequence[dict[str, bytes]]) -> list[bytes]:
        pairs: list[Iterable[Iterable[Argument]]] = [each.items() for each in entries]
        return self.link.pipeline([("XADD", stream, "*", *chain.from_iterable(each)) for each in pairs])

    def replies(self, token: str, after: bytes, seconds: float) -> list[tuple[bytes, Fields]]:
        found = self.link.call("XREAD", "BLOCK", int(seconds * 1000) + 1, "STREAMS", self.keys.reply(token), after)
        return [(entry, as_dict(flat)) for entry, flat in found[0][1]] if found else []

    def drop_replies(self, token: str) -> None:
        with contextlib.suppress(UnavailableError):  # they expire anyway
            self.link.call("UNLINK", self.keys.reply(token))

    def _reply_place(self, keys: list[str], token: str | None) -> int:
        if token is None:
            return 0
        if keys[-1] != (key := self.keys.reply(token)):
            keys.append(key)
        return len(keys)
