"""One model or layer in Redis: its settings and examples, and the commit that changes them with the counts."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from spamd.errors import BusyError
from spamd.features.version import VERSION
from spamd.message.document import Document
from spamd.results import Cause
from spamd.settings import ModelSettings
from spamd.store import scripts
from spamd.store.keys import ModelKeys
from spamd.store.model.counts import Deltas, StoredCounts
from spamd.store.model.examples import VERSION_BYTES, Example, from_record, to_record
from spamd.store.model.packed import PackedCounts, for_store, stored_labels
from spamd.store.model.state import FORMAT, Packing, State, example_totals, stamp
from spamd.store.redis.client import RedisClient
from spamd.store.scripts import Argument

Committed = tuple[str, State]
"""The head before a commit, and the state after it."""


class Commit(NamedTuple):
    """One that is on its way."""

    expected: State
    """What was seen, with the totals as they will be."""
    result: Callable[[], Committed | None]
    """None if anything that was read has changed since."""


class LockedError(BusyError):
    def __init__(self, model: str) -> None:
        super().__init__(f"The model {model!r} is being rebuilt, imported, exported or checked. Try again soon.")


class Stored(msgspec.Struct, gc=False):
    example: Example
    version: bytes


class Decided(msgspec.Struct, gc=False, array_like=True):
    """A decision on its way to its partition."""

    id: bytes
    label: str
    cause: Cause
    by: str = ""
    group: bool | None = None
    """Of a label: whether it is for the message's whole group. By default it is if the group goes by this id."""
    disagrees: bool = False
    """Of a message's first label: whether the model would have given another."""
    is_repeat: bool = False
    """Of a label that the message had already, and that is now for its group."""
    forgotten: Example | None = None
    """Of an undo, so that the message can wait even if it is no longer retained."""


class Change(msgspec.Struct, gc=False):
    id: bytes
    old: Stored | None
    new: Example | None
    document: Document | None = None
    """The new example's, if it is at hand."""
    is_weighed: bool = False
    """Whether the new example comes back with the weight that it once had."""
    decision: Decided | None = None


class Receipt(NamedTuple):
    """How far a feedback stream is applied, and what came of the entries not yet acknowledged."""

    stream: str
    previous: str
    entry: str
    outcomes: bytes


class ModelStore:
    def __init__(self, redis: RedisClient, name: str, keys: ModelKeys, recipient: bytes, *, live: bool = True) -> None:
        self.redis, self.name, self.keys, self.recipient = redis, name, keys, recipient
        self._logged = live and not recipient  # only those have copies that follow them

    def counts(self, labels: Sequence[str]) -> StoredCounts:
        return StoredCounts(self.redis, self.name, self.keys, labels)

    def packed(self, packing: Packing, labels: tuple[str, ...] | None = None) -> PackedCounts:
        return PackedCounts(self.redis, self.keys, packing, labels)

    def state(self) -> State:
        return State(self.name, self.redis.call("HGETALL", self.keys.meta))

    def stamps(self) -> list[str]:
        """The head, and the stamps that change with the rules and with the floods. ``read.lua`` reads them too."""
        return [
            each.decode() if each else ""
            for each in self.redis.call("HMGET", self.keys.meta, "head", "rules", "floods")
        ]

    def configure(self, settings: ModelSettings, seen: State) -> bool:
        keys, encoded = [self.keys.meta, self.keys.log], msgspec.json.encode(settings)
        return bool(self.redis.call(*scripts.CONFIGURE(keys, seen.head, stamp(), encoded, FORMAT)))

    def examples(self, ids: Sequence[bytes]) -> tuple[list[Stored | None], int]:
        """The examples with these ids, and Redis' time in microseconds."""
        records, (seconds, micro) = self.redis.pipeline([("HMGET", self.keys.examples, *ids), ("TIME",)])
        pairs = zip(ids, records, strict=True)
        found = [each and Stored(from_record(identity, each), each[:VERSION_BYTES]) for identity, each in pairs]
        return found, int(seconds) * 10**6 + int(micro)

    def ids_at(self, places: Sequence[tuple[str, int]]) -> list[bytes]:
        """The ids at these ranks among their labels' examples, the oldest being 0."""
        found = self.redis.pipeline([("ZRANGE", self.keys.order(label), rank, rank) for label, rank in places])
        return [each[0] for each in found if each]

    def run_length(self, label: str, labels: Sequence[str]) -> int:
        """How many examples got this label since any got another."""
        newest = self.redis.pipeline(
            [("ZRANGE", self.keys.order(each), -1, -1, "WITHSCORES") for each in labels if each != label]
        )
        since = max((int(float(found[1])) for found in newest if found), default=0)
        return self.count_since(label, since + 1)

    def count_since(self, label: str, since: int = 0) -> int:
        return int(self.redis.call("ZCOUNT", self.keys.order(label), since, "+inf"))

    def ids_between(self, label: str, since: int, until: int, page: int) -> Iterator[list[bytes]]:
        """In pages, the newest first."""
        key, passed = self.keys.order(label), 0
        while flat := self.redis.call(
            "ZRANGE", key, until, since, "BYSCORE", "REV", "LIMIT", passed, page, "WITHSCORES"
        ):
            yield flat[::2]
            last = int(float(flat[-1]))
            until, passed = last, (passed if last == until else 0) + flat[1::2].count(flat[-1])

    def ids_beyond(self, label: str, newest: int) -> list[bytes]:
        """The ids of all but the newest examples."""
        return list(self.redis.call("ZRANGE", self.keys.order(label), 0, -newest - 1))

    def ids_before(self, label: str, until: int, most: int) -> list[bytes]:
        """The oldest of those that got this label up to then."""
        return list(self.redis.call("ZRANGE", self.keys.order(label), 0, until, "BYSCORE", "LIMIT", 0, most))

    def drop_log(self) -> None:
        """A copy that is behind loads again."""
        self.redis.call("UNLINK", self.keys.log)

    def applied(self, stream: str) -> tuple[str, dict[str, str]]:
        entry, outcomes = self.redis.call("HMGET", self.keys.applied, stream, f"{stream}:outcomes")
        return (entry or b"").decode(), msgspec.json.decode(outcomes or b"{}", type=dict[str, str])

    def send_commit(
        self,
        seen: State,
        labels: tuple[str, ...],
        salt: str,
        changes: Sequence[Change],
        deltas: Deltas,
        receipt: Receipt | None = None,
        has_more: bool = False,
    ) -> Commit:
        counts, version = self.counts(labels), secrets.token_bytes(VERSION_BYTES)
        totals = {column: change for column, change in zip(counts.columns, deltas.totals, strict=True) if change}
        packed_labels = stored_labels(seen, labels, self.name)
        changed = msgspec.msgpack.encode(deltas.named), for_store(deltas.packed, packed_labels, labels)
        logged = msgspec.msgpack.encode(deltas.by_key) if self._logged else b""
        rows, sections = _rows(changes, labels, version)
        gained = example_totals([each.new for each in changes if each.new])
        gained.subtract(example_totals([each.old.example for each in changes if each.old]))
        totals |= {field: change for field, change in gained.items() if change}
        given: dict[str, Any] = {
            "format": str(FORMAT),
            "tokenizer": VERSION,
            "salt": "" if self.recipient else salt,
            "settings": seen.stored_settings,
            "labels": packed_labels,
            "stamp": stamp(),
            "has_more": has_more or bool(receipt),
            "totals": totals,
            "sections": sections,
        }
        if receipt:
            given["receipt"] = {"stream": receipt.stream, "previous": receipt.previous, "entry": receipt.entry}
        keys = [self.keys.meta, self.keys.log, self.keys.examples, self.keys.applied]
        keys.append(self.keys.outbox if self.recipient else self.keys.labels)  # a layer has no queue to pass
        keys += [self.keys.packed, *map(self.keys.order, labels), *counts.keys]
        # A backlog may be what filled Redis, and only learning it lets it be trimmed.
        may_overfill = receipt or all(each.is_weighed or not each.new for each in changes)
        script = scripts.COMMIT_FREEING if may_overfill else scripts.COMMIT
        decided = (
            msgspec.msgpack.encode(found) if (found := [each.decision for each in changes if each.decision]) else b""
        )
        outcomes = receipt.outcomes if receipt else b""
        sent = self.redis.send([script(keys, msgspec.json.encode(given), *changed, logged, decided, outcomes) + rows])

        def result() -> Committed | None:
            if (answer := sent.result()[0]) == b"locked":
                raise LockedError(self.name)
            return None if answer == b"stale" else (answer[0].decode(), State(self.name, answer[1]))

        return Commit(seen.changed_by(totals), result)


def _rows(changes: Sequence[Change], labels: Sequence[str], version: bytes) -> tuple[tuple[Argument, ...], list[int]]:
    """The examples' part of ``commit.lua``'s arguments, and the length of each of its sections."""
    stored, dropped, versions = list[Argument](), list[Argument](), list[Argument]()
    unlisted: dict[str, list[Argument]] = {label: [] for label in labels}
    listed: dict[str, list[Argument]] = {label: [] for label in labels}
    for each in changes:
        identity, old, new = each.id, each.old, each.new
        if new:
            stored += identity, to_record(identity, new, version)
            listed[new.label] += b"%d" % new.time, identity
        else:
            dropped.append(identity)
        if old:
            versions += identity, old.version
            if not new or new.label != old.example.label:
                unlisted[old.example.label].append(identity)
    sections = [versions, stored, dropped, *unlisted.values(), *listed.values()]
    return tuple(chain(*sections)), [*map(len, sections)]
