"""One partition's streams, and their entries."""

import contextlib
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from spamd.errors import UnavailableError
from spamd.store import scripts
from spamd.store.keys import GROUP, StreamKeys
from spamd.store.redis.client import RedisClient, as_dict
from spamd.store.scripts import Argument

Fields = dict[bytes, bytes]


def entry_order(entry: str | bytes) -> tuple[int, int]:
    milliseconds, sequence = entry.split("-") if isinstance(entry, str) else entry.split(b"-")
    return int(milliseconds), int(sequence)


class Partition(NamedTuple):
    redis: RedisClient
    keys: StreamKeys

    def create_groups(self) -> None:
        for stream in (self.keys.messages, self.keys.feedback):
            self.create_group(stream, GROUP)

    def create_group(self, stream: str, name: str) -> None:
        """At the stream's start, unless it exists."""
        if not self.group(stream, name):
            try:
                self.redis.call(*scripts.FORCE([stream], "XGROUP", "CREATE", stream, name, 0, "MKSTREAM"))
            except UnavailableError as error:
                if "BUSYGROUP" not in str(error):
                    raise

    def groups(self, stream: str) -> list[dict[bytes, Any]]:
        found = self.redis.call("XINFO", "GROUPS", stream) if self.redis.call("EXISTS", stream) else []
        return [as_dict(group) for group in found]

    def group(self, stream: str, name: str = GROUP) -> dict[bytes, Any] | None:
        return next((each for each in self.groups(stream) if each[b"name"] == name.encode()), None)

    def length(self, stream: str) -> int:
        return int(self.redis.call("XLEN", stream))

    def last_entry(self, stream: str) -> bytes:
        return bytes(as_dict(self.redis.call("XINFO", "STREAM", stream))[b"last-generated-id"])

    def add(self, stream: str, entries: Sequence[dict[str, bytes]]) -> list[bytes]:
        pairs: list[Iterable[Iterable[Argument]]] = [each.items() for each in entries]
        return self.redis.pipeline([("XADD", stream, "*", *chain.from_iterable(each)) for each in pairs])

    def replies(self, token: str, after: bytes, seconds: float) -> list[tuple[bytes, Fields]]:
        found = self.redis.call("XREAD", "BLOCK", int(seconds * 1000) + 1, "STREAMS", self.keys.reply(token), after)
        return [(entry, as_dict(flat)) for entry, flat in found[0][1]] if found else []

    def drop_replies(self, token: str) -> None:
        with contextlib.suppress(UnavailableError):  # they expire anyway
            self.redis.call("UNLINK", self.keys.reply(token))


def entry_position(entry: bytes) -> int:
    """An entry id as one number, as the id index has it."""
    milliseconds, sequence = entry_order(entry)
    return 1000 * milliseconds + sequence
