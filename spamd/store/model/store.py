"""One model in Redis: its settings, counts, examples and change log."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from spamd.errors import BusyError, ModelError
from spamd.features.document import Document
from spamd.features.version import VERSION
from spamd.settings import ModelSettings
from spamd.store import examples, scripts
from spamd.store.examples import VERSION_BYTES, Example
from spamd.store.keys import ModelKeys, column_names
from spamd.store.link import Link, as_dict
from spamd.store.scripts import Argument, Command

FORMAT = 2
"""Format 1 is read as it is, but for its log, which the first commit drops."""


class Logged(msgspec.Struct, array_like=True):
    """A change to one column, as the log has it. Features go by their keys, so that it spells no text."""

    column: int
    keys: bytes
    amounts: bytes
    of: list[str]
    """For an estimator that counts values: the name that each is a value of."""


class Delta(NamedTuple):
    column: int
    names: list[str]
    amounts: list[int]
    logged: Logged


_decode_logged = msgspec.msgpack.Decoder(list[Logged]).decode
_FETCH_SLICE = 5000


class LockedError(BusyError):
    def __init__(self, model: str) -> None:
        super().__init__(f"The model {model!r} is being rebuilt, imported, exported or checked. Try again soon.")


class State:
    """A model's meta hash at one moment."""

    def __init__(self, name: str, flat: Sequence[bytes]) -> None:
        self._fields = fields = {key.decode(): value.decode() for key, value in as_dict(flat).items()}
        if fields.get("format", "1") not in ("1", str(FORMAT)):
            raise ModelError(
                f"The model {name!r} is stored in format {fields['format']}, and this spamd reads format {FORMAT}. "
                "It was left untouched. Upgrade spamd."
            )
        self.head: str = fields.get("head", "")
        self.salt: str = fields.get("salt", "")
        self.tokenizer: str | None = fields.get("tokenizer")
        self.locked_until = int(fields.get("locked_until", 0))
        self.stored_settings: str = fields.get("settings", "")

    @property
    def has_other_tokenizer(self) -> bool:
        return self.tokenizer not in (None, VERSION)

    @property
    def settings(self) -> ModelSettings:
        return msgspec.json.decode(self.stored_settings or "{}", type=ModelSettings)

    @property
    def examples(self) -> dict[str, int]:
        """For each label that has any."""
        return {k.partition(":")[2]: int(v) for k, v in self._fields.items() if k.startswith("examples:")}

    def totals(self, fields: Sequence[str]) -> list[int]:
        return [int(self._fields.get(field, 0)) for field in fields]


class Page(NamedTuple):
    cursor: int
    names: list[str]
    counts: list[int]


class Progress(NamedTuple):
    state: State
    position: str | None
    """None if the log does not lead on from where the reader was."""
    changes: list[Logged]
    page: Page | None


class Fetched(NamedTuple):
    versions: list[tuple[bytes | None, bytes | None]]
    """Each layer's format and tokenizer."""
    examples: list[int]
    """By layer, then label."""
    counts: list[int]
    """By label, then layer, then name."""


class Stored(msgspec.Struct, gc=False):
    example: Example
    version: bytes


class Replacement(msgspec.Struct, gc=False):
    id: bytes
    old: Stored | None
    new: Example | None
    document: Document | None = None
    """The new example's, if it is at hand."""
    is_weighed: bool = False
    """Whether the new example comes back with the weight that it once had."""


class Receipt(msgspec.Struct):
    """How far a feedback stream is applied, and what came of the entries not yet acknowledged."""

    stream: str
    previous: str
    entry: str
    outcomes: str


class ModelStore:
    def __init__(self, link: Link, name: str, keys: ModelKeys, recipient: bytes, *, live: bool = True) -> None:
        self.link, self.name, self.keys, self.recipient = link, name, keys, recipient
        self._logged = live and not recipient  # only those have copies that follow them

    def share(self, weight: int) -> tuple[int, int]:
        """What an example adds to a word's two counts. A personal layer keeps one count, of weights."""
        return (weight, 0) if self.recipient else (1, weight)

    def state(self) -> State:
        return State(self.name, self.link.call("HGETALL", self.keys.meta))

    def head(self) -> str:
        return str((self.link.call("HGET", self.keys.meta, "head") or b"").decode())

    def configure(self, settings: ModelSettings, seen: State) -> bool:
        keys, encoded = [self.keys.meta, self.keys.log], msgspec.json.encode(settings)
        return bool(self.link.call(*scripts.CONFIGURE(keys, seen.head, stamp(), encoded, FORMAT)))

    def follow(self, position: str, column: str | None = None, cursor: int = 0) -> Progress:
        keys = [self.keys.meta, self.keys.log, *([self.keys.column(column)] if column else [])]
        meta, reached, changes, *scanned = self.link.call(*scripts.FOLLOW(keys, position, cursor))
        state, page = State(self.name, meta), None
        if scanned:
            counts = msgspec.json.decode(b"[%s]" % scanned[2], type=list[int])
            page = Page(int(scanned[0]), scanned[1].decode().split("\n") if counts else [], counts)
        logged = [each for entry in changes for each in _decode_logged(entry)] if state.salt else []
        return Progress(state, None if reached is None else reached.decode(), logged, page)

    def fetch(self, columns: Sequence[str], names: Sequence[str]) -> list[list[int]]:
        """For each column, the counts of these names."""
        slices = [names[at : at + _FETCH_SLICE] for at in range(0, len(names), _FETCH_SLICE)]
        found = iter(self.link.pipeline([("HMGET", self.keys.column(c), *part) for c in columns for part in slices]))
        return [_numbers(chain.from_iterable(islice(found, len(slices)))) for _ in columns]

    def examples(self, ids: Sequence[bytes]) -> tuple[list[Stored | None], int]:
        """The examples with these ids, and Redis' time in microseconds."""
        records, (seconds, micro) = self.link.pipeline([("HMGET", self.keys.examples, *ids), ("TIME",)])
        found = [Stored(examples.from_record(each), each[:VERSION_BYTES]) if each else None for each in records]
        return found, int(seconds) * 10**6 + int(micro)

    def ids_at(self, places: Sequence[tuple[str, int]]) -> list[bytes]:
        """The ids at these ranks among their labels' examples, the oldest being 0."""
        found = self.link.pipeline([("ZRANGE", self.keys.order(label), rank, rank) for label, rank in places])
        return [each[0] for each in found if each]

    def run_length(self, label: str, labels: Sequence[str]) -> int:
        """How many examples got this label since any got another."""
        newest = self.link.pipeline(
            [("ZRANGE", self.keys.order(each), -1, -1, "WITHSCORES") for each in labels if each != label]
        )
        since = max((int(float(found[1])) for found in newest if found), default=0)
        return self.count_since(label, since + 1)

    def count_since(self, label: str, since: int = 0) -> int:
        return int(self.link.call("ZCOUNT", self.keys.order(label), since, "+inf"))

    def ids_between(self, label: str, since: int, until: int, page: int) -> Iterator[list[bytes]]:
        """In pages, the newest first."""
        key, passed = self.keys.order(label), 0
        while flat := self.link.call(
            "ZRANGE", key, until, since, "BYSCORE", "REV", "LIMIT", passed, page, "WITHSCORES"
        ):
            yield flat[::2]
            last = int(float(flat[-1]))
            until, passed = last, passed * (last == until) + flat[1::2].count(flat[-1])

    def ids_beyond(self, label: str, newest: int) -> list[bytes]:
        """The ids of all but the newest examples."""
        return list(self.link.call("ZRANGE", self.keys.order(label), 0, -newest - 1))

    def drop_log(self) -> None:
        """A copy that is behind loads again."""
        self.link.call("UNLINK", self.keys.log)

    def fields(self, column: str) -> int:
        return int(self.link.call("HLEN", self.keys.column(column)))

    def applied(self, stream: str) -> tuple[str, dict[str, str]]:
        entry, outcomes = self.link.call("HMGET", self.keys.applied, stream, f"{stream}:outcomes")
        return (entry or b"").decode(), msgspec.json.decode(outcomes or b"{}", type=dict[str, str])

    def commit(
        self,
        seen: State,
        labels: Sequence[str],
        salt: str,
        replacements: Sequence[Replacement],
        deltas: Sequence[Delta],
        receipt: Receipt | None = None,
    ) -> tuple[str, State] | None:
        """The head before and the state after. None if anything that was read for this has changed since."""
        columns, version = column_names(labels), secrets.token_bytes(VERSION_BYTES)
        numbers = {label: b"%d" % number for number, label in enumerate(labels, 1)}
        gained = dict.fromkeys(labels, 0)
        rows: list[Argument] = []
        for each in replacements:
            identity, old, new = each.id, each.old, each.new
            rows += (identity, old.version, numbers[old.example.label]) if old else (identity, b"", b"0")
            rows += (
                (examples.to_record(new, version), numbers[new.label], b"%d" % new.time) if new else (b"", b"0", b"0")
            )
            if old:
                gained[old.example.label] -= 1
            if new:
                gained[new.label] += 1
        totals = {f"examples:{label}": change for label, change in gained.items() if change}
        given: dict[str, Any] = {
            "format": str(FORMAT),
            "tokenizer": VERSION,
            "salt": "" if self.recipient else salt,
            "settings": seen.stored_settings,
            "stamp": stamp(),
            "totals": totals | {columns[each.column]: sum(each.amounts) for each in deltas},
        } | ({"receipt": receipt} if receipt else {})
        keys = [self.keys.meta, self.keys.log, self.keys.examples, self.keys.applied]
        keys += [*map(self.keys.order, labels), *map(self.keys.column, columns)]
        # A backlog may be what filled Redis, and only learning it lets it be trimmed.
        may_overfill = receipt or all(each.is_weighed or not each.new for each in replacements)
        script = scripts.COMMIT_FREEING if may_overfill else scripts.COMMIT
        changes = msgspec.msgpack.encode([each[:3] for each in deltas])
        logged = msgspec.msgpack.encode([each.logged for each in deltas]) if self._logged else b""
        answer = self.link.call(*script(keys, msgspec.json.encode(given), changes, logged, *rows))
        if answer == b"locked":
            raise LockedError(self.name)
        return None if answer == b"stale" else (answer[0].decode(), State(self.name, answer[1]))


def fetch_layers(asked: Sequence[tuple[ModelStore, Sequence[str]]], labels: Sequence[str]) -> Fetched:
    """For each layer, the counts of some names. All in one round trip."""
    fields = ["format", "tokenizer", *(f"examples:{label}" for label in labels)]
    commands: list[Command] = [("HMGET", store.keys.meta, *fields) for store, _ in asked]
    for column in column_names(labels)[: len(labels)]:
        commands += [("HMGET", f"{store.keys.base}:{column}", *names) for store, names in asked]
    replies = asked[0][0].link.pipeline(commands)
    metas, counts = replies[: len(asked)], chain.from_iterable(replies[len(asked) :])
    return Fetched(
        [(each[0], each[1]) for each in metas],
        _numbers(chain.from_iterable(each[2:] for each in metas)),
        _numbers(counts),
    )


def _numbers(values: Iterable[bytes | None]) -> list[int]:
    return [max(int(value), 0) if value else 0 for value in values]


def stamp() -> str:
    return str(secrets.randbits(32))
