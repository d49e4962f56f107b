"""The streams, as workers and clients use them."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
    time: int
    fields: Fields
    by_listener: bool


class Backlog(msgspec.Struct):
    """The entries that a consumer group has not finished."""

    entries: int = 0
    oldest_seconds: float = 0.0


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
            groups[name] = Backlog(own.entries + others.entries, max(own.oldest_seconds, others.oldest_seconds))
        return cls(sum(part.entries for part in parts), max(part.oldest_seconds for part in parts), groups)


def entry_order(entry: str | bytes) -> tuple[int, int]:
    milliseconds, sequence = entry.split("-") if isinstance(entry, str) else entry.split(b"-")
    return int(milliseconds), int(sequence)


class Streams:
    def __init__(self, link: Link, keys: StreamKeys) -> None:
        self.link, self.keys = link, keys

    def create_groups(self) -> None:
        for stream in (self.keys.messages, self.keys.feedback):
            if not any(group[b"name"] == GROUP.encode() for group in self.groups(stream)):
                try:
                    self.link.call("XGROUP", "CREATE", stream, GROUP, 0, "MKSTREAM")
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
        groups = {name.decode(errors="replace"): Backlog(entries, age(first)) for name, entries, first in found}
        if is_input:
            groups.setdefault(GROUP, Backlog(length, age(oldest)))  # before the first worker, all of it waits
        return Survey(length, age(oldest), groups)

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
        rows = chain.from_iterable(zip(*columns, strict=True))
        entries, (seconds, micro) = self.link.call(*scripts.PUBLISH(keys, model, via, msgspec.json.encode(more), *rows))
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

    def find(self, model: str, wanted: Sequence[tuple[bytes, int]]) -> Iterator[tuple[int, Retained]]:
        """For each id, by its place: its newest message that was added by the time beside it.

        An id may be found twice: among the messages, and among those that a listener scored.
        """
        keys = self.keys
        while self.link.call(*scripts.INDEX([keys.messages, keys.ids, keys.indexed], max(time for _, time in wanted))):
            pass
        for stream, ids in ((keys.messages, keys.ids), (keys.scored, keys.scored_ids)):
            done = 0
            while done < len(wanted):
                rest: Sequence[Sequence[Argument]] = wanted[done:]
                for entry in self.link.call(*scripts.FIND([stream, ids], model, *chain.from_iterable(rest))):
                    if entry:
                        yield done, Retained(entry_order(entry[0])[0], as_dict(entry[1]), stream == keys.scored)
                    done += 1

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
                yield Retained(entry_order(each[b"entry"])[0], as_dict(flat), b"via" in each) if flat else None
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
