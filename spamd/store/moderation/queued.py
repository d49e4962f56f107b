"""The records of a model's queue, and the reads that change nothing."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from spamd.message.document import Document
from spamd.store.keys import QueueKeys
from spamd.store.model.examples import unpack
from spamd.store.model.store import ModelStore

State = Literal["waiting", "labelled", "grouped", "revised", "ruled"]
"""A message waits, or was decided: by its own label, its group's, the model, or a rule."""
_AGREEING = 3
_MANY = 100  # ids, which cost more than asking whether there is a queue at all


class Queued(Struct, frozen=True, gc=False, array_like=True):
    """It has its own copy of the body, so that no later traffic pushes it out. A decided one stays for an undo."""

    entry: bytes
    time: int
    """Of its entry, in milliseconds."""
    content: str
    packed: bytes
    recipient: bytes
    group: bytes = b""
    state: State = "waiting"
    label: str = ""
    head: str = ""
    """While the model is at this head, it is not revised."""

    @property
    def document(self) -> Document:
        return unpack(self.packed)


class Group(Struct, gc=False, array_like=True):
    sketch: bytes
    time: int
    id: bytes = b""
    """Of the waiting member that it goes by."""
    members: int = 0
    waiting: int = 0
    is_flood: bool = False
    labels: dict[bytes, str] = {}
    """Those that people gave its members."""
    decider: bytes = b""
    """The member whose label is for the whole group."""
    label: str = ""
    by: str = ""

    def agreed(self) -> str:
        """The label that its members' labels give it, if any."""
        labels = list(self.labels.values())
        return self.labels.get(self.decider) or (labels[0] if len(labels) >= _AGREEING and len({*labels}) == 1 else "")

    def lose(self, member: bytes) -> None:
        """That a member leaves is no undo: what its label decided holds, under the empty id."""
        self.labels.pop(member, None)
        if self.label and (member == self.decider or self.agreed() != self.label):
            self.labels[b""], self.decider = self.label, b""


class Size(NamedTuple):
    waiting: int
    groups: int
    oldest: int | None
    """When the oldest waiting message came, in milliseconds."""


decode_queued, decode_group = msgspec.msgpack.Decoder(Queued).decode, msgspec.msgpack.Decoder(Group).decode


def member_prefix(group: bytes, state: State, label: str | None = "") -> bytes:
    """Members are sorted by group, state, label and id. Without a label, it is a prefix of them all."""
    return b"%s %s" % (group, state[0:2].encode()) + (b"" if label is None else label.encode() + b"\n")


class QueueView:
    def __init__(self, store: ModelStore) -> None:
        self.store, self.redis, self.keys = store, store.redis, QueueKeys(store.keys)

    def size(self) -> Size:
        keys = self.keys
        waiting, groups, first = self.redis.pipeline(
            [("ZCARD", keys.waiting), ("ZCARD", keys.order), ("ZRANGE", keys.waiting, 0, 0, "WITHSCORES")]
        )
        return Size(waiting, groups, int(float(first[1])) if first else None)

    def messages(self, ids: Sequence[bytes]) -> dict[bytes, Queued]:
        """Those of these ids that are in the queue."""
        if not ids or (len(ids) > _MANY and not self.redis.call("EXISTS", self.keys.messages)):
            return {}
        found = self.redis.call("HMGET", self.keys.messages, *ids)
        return {identity: decode_queued(each) for identity, each in zip(ids, found, strict=True) if each}

    def groups(self, names: Sequence[bytes]) -> dict[bytes, Group]:
        found = self.redis.call("HMGET", self.keys.groups, *names) if names else []
        return {name: decode_group(each) for name, each in zip(names, found, strict=True) if each}

    def largest(self, start: int, count: int) -> dict[bytes, Group]:
        """Of the groups that wait. Among equals the newest comes first."""
        return self.groups(self.redis.call("ZRANGE", self.keys.order, start, start + count - 1, "REV"))

    def members(self, prefix: bytes, most: int) -> list[bytes]:
        bounds = b"[" + prefix, b"(" + prefix[:-1] + bytes([prefix[-1] + 1])
        found = self.redis.call("ZRANGE", self.keys.members, *bounds, "BYLEX", "LIMIT", 0, most)
        return [each.partition(b"\n")[2] for each in found]

    def older(self, key: str, than: float, most: int) -> list[bytes]:
        """Of ``waiting`` or ``decided``."""
        return list(self.redis.call("ZRANGE", key, "-inf", than, "BYSCORE", "LIMIT", 0, most))

    def pages(self, key: str, size: int) -> Iterator[list[bytes]]:
        """The ids in ``waiting`` or ``decided``, or the groups in ``order``, while others write."""
        cursor = None
        while cursor != b"0":
            cursor, flat = self.redis.call("ZSCAN", key, cursor or 0, "COUNT", size)
            yield flat[::2]

    def floods(self) -> dict[bytes, bytes]:
        """The sketch of each flood that nobody has called normal, by its group."""
        flat = self.redis.call("HGETALL", self.store.keys.floods)
        return dict(sorted(zip(flat[::2], flat[1::2], strict=True)))

    def undone(self) -> bytes:
        """Changes whenever a label is taken back or changed."""
        return bytes(self.redis.call("HGET", self.keys.state, "undone") or b"")

    def has_labels(self) -> bool:
        """Whether any has yet to reach the queue, or the partitions."""
        keys = self.store.keys
        return any(
            self.redis.pipeline([("XLEN", keys.labels), ("XLEN", keys.outbox), ("HGET", self.keys.state, "spreading")])
        )
