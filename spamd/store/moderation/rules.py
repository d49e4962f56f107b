"""A model's rules."""

from collections.abc import Sequence
from itertools import chain
from typing import Literal

import msgspec
from msgspec import Struct

from spamd.store import scripts
from spamd.store.model.state import stamp
from spamd.store.model.store import ModelStore

Action = Literal["allow", "block"]
Kind = Literal["author", "domain", "phrase"]


class Rule(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    action: Action
    kind: Kind
    value: str
    by: str = ""
    time: float = 0

    @property
    def name(self) -> str:
        return f"{self.action} {self.kind} {self.value}"


_decode = msgspec.msgpack.Decoder(Rule).decode


def stored_rules(store: ModelStore) -> list[Rule]:
    """The oldest first."""
    cursor, found = None, dict[bytes, bytes]()
    while cursor != b"0":
        cursor, flat = store.redis.call("HSCAN", store.keys.rules, cursor or 0, "COUNT", 5000)
        found |= zip(flat[::2], flat[1::2], strict=True)
    return sorted(map(_decode, found.values()), key=lambda each: (each.time, each.value))


def has_rules(store: ModelStore, rules: Sequence[Rule]) -> list[bool]:
    found = store.redis.pipeline(scripts.sliced("HMGET", store.keys.rules, [each.name for each in rules]))
    return list(map(bool, chain(*found)))


def count_rules(store: ModelStore) -> int:
    return int(store.redis.call("HLEN", store.keys.rules))


def change_rules(store: ModelStore, added: Sequence[Rule], removed: Sequence[Rule]) -> None:
    keys, pairs = store.keys, [(each.name, msgspec.msgpack.encode(each)) for each in added]
    commands = scripts.sliced("HDEL", keys.rules, [each.name for each in removed])
    commands += scripts.sliced("HSET", keys.rules, list(chain(*pairs)))
    store.redis.call(*scripts.together(keys.meta, "*", [*commands, ("HSET", keys.meta, "rules", stamp())]))
