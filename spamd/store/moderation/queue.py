"""One change of a model's queue, with its decisions: read, changed in memory, and written whole or not at all."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain

import msgspec

from spamd.settings import NORMAL
from spamd.store import scripts
from spamd.store.model.state import stamp
from spamd.store.model.store import Decided, ModelStore
from spamd.store.moderation.decisions import decode_decided
from spamd.store.moderation.queued import Group, Queued, QueueView, member_prefix
from spamd.store.redis.client import as_dict
from spamd.store.scripts import Argument, Command

_OVERHEAD_BYTES = 700  # of a message in its indexes, and of a group
_SIZE_FIRST = 10**10  # more than any time in seconds
_MOST_FLOODS, _COMMITS_AT_A_TIME = 200, 25
_encode = msgspec.msgpack.Encoder().encode


class Queue:
    def __init__(self, store: ModelStore) -> None:
        self.view, keys = QueueView(store), store.keys
        state, head, labels, (seconds, micro) = store.redis.pipeline(
            [
                ("HGETALL", self.view.keys.state),
                ("HGET", keys.meta, "head"),
                ("XRANGE", keys.labels, "-", "+", "COUNT", _COMMITS_AT_A_TIME),
                ("TIME",),
            ]
        )
        self.state: dict[bytes, bytes] = as_dict(state)
        """Written back with the change."""
        self.head, self.now = (head or b"").decode(), int(seconds) * 1000 + int(micro) // 1000
        self._label_entries = [entry for entry, _ in labels]
        self.labels = [each for _, fields in labels for each in decode_decided(fields[1])]
        """Those of the oldest commits. ``labels_done`` of them are applied."""
        self.labels_done = int(self.state.get(b"labels_done", 0))
        self.decisions, self.events = list[Decided](), Counter[tuple[str, ...]]()
        self._read, self._changed = dict[bytes, Queued | None](), dict[bytes, Queued | None]()
        self._groups, self._were_floods = dict[bytes, Group | None](), set[bytes]()
        self._groups_made = int(self.state.get(b"groups_made", 0))

    @property
    def bytes_used(self) -> int:
        return int(self.state.get(b"bytes", 0))

    def load(self, ids: Iterable[bytes]) -> dict[bytes, Queued]:
        """Read these messages and their groups at once. Gives those that are in the queue."""
        wanted = list(ids)
        unread = [each for each in wanted if each not in self._read] if self._read else wanted
        found = self.view.messages(unread)
        self._read |= dict.fromkeys(unread) | found
        self.load_groups(each.group for each in found.values())
        if unread is wanted and not self._changed:
            return found
        return {identity: each for identity in wanted if (each := self.get(identity))}

    def load_groups(self, names: Iterable[bytes]) -> None:
        unread = list({*names} - self._groups.keys())
        found = self.view.groups(unread)
        self._groups |= dict.fromkeys(unread) | found
        self._were_floods |= {name for name, group in found.items() if _is_active_flood(group)}

    def get(self, identity: bytes) -> Queued | None:
        if identity not in self._read:
            self.load([identity])
        return self._changed.get(identity, self._read[identity])

    def group(self, name: bytes) -> Group | None:
        """Changes to it are written."""
        if name not in self._groups:
            self.load_groups([name])
        return self._groups[name]

    def group_of(self, message: Queued) -> Group:
        """One that someone deleted by hand begins again."""
        group = self.group(message.group) or Group(b"", message.time, members=1, waiting=message.state == "waiting")
        self._groups[message.group] = group
        return group

    def new_group(self, sketch: bytes, time: int) -> bytes:
        self._groups_made += 1
        self._groups[name := b"%010x" % self._groups_made] = Group(sketch, time)
        return name

    def put(self, identity: bytes, new: Queued | None) -> None:
        old, self._changed[identity] = self.get(identity), new
        for each, sign in (old, -1), (new, 1):
            if each:
                group = self.group_of(each)
                group.members, group.time = group.members + sign, min(group.time, each.time)
                if each.state == "waiting":
                    group.waiting += sign
                    group.id = group.id or identity if sign > 0 else b"" if group.id == identity else group.id
        if old and (not new or new.group != old.group):
            self.group_of(old).lose(identity)
        if old and new and old.state == "waiting" != new.state:
            self.events["dequeued", self.view.store.name, new.state] += 1
            self.events["waited_ms", self.view.store.name, new.state] += max(self.now - old.time, 0)
        elif new and new.state == "waiting" and not (old and old.state == "waiting"):
            self.events["queued", self.view.store.name] += 1

    def commit(self) -> bool:
        """False if another process changed the queue first."""
        keys, own = self.view.keys, self.view.store.keys
        writes, size = defaultdict[tuple[str, str], list[Argument]](list), self.bytes_used
        for identity, new in self._changed.items():
            if old := self._read[identity]:
                writes["ZREM", keys.members].append(member_prefix(old.group, old.state, old.label) + identity)
                writes["ZREM", keys.waiting if old.state == "waiting" else keys.decided].append(identity)
                size -= len(old.packed) + _OVERHEAD_BYTES
            if new:
                writes["HSET", keys.messages] += identity, _encode(new)
                writes["ZADD", keys.members] += b"0", member_prefix(new.group, new.state, new.label) + identity
                key, time = (keys.waiting, new.time) if new.state == "waiting" else (keys.decided, self.now)
                writes["ZADD", key] += time, identity
                size += len(new.packed) + _OVERHEAD_BYTES
            else:
                writes["HDEL", keys.messages].append(identity)
        self._write_groups(writes)
        # Removals first, since a message may leave an index and enter it again.
        ordered = sorted(writes.items(), key=lambda write: write[0][0] not in ("ZREM", "HDEL"))
        commands: list[Command] = [
            each for (name, key), values in ordered for each in scripts.sliced(name, key, values)
        ]
        if self._label_entries and self.labels_done >= len(self.labels):
            self.labels_done = 0
            commands.append(("XDEL", own.labels, *self._label_entries))
        if self.decisions:
            commands.append(("XADD", own.outbox, "*", "decisions", _encode(self.decisions)))
        counted = {b"bytes": max(size, 0), b"groups_made": self._groups_made, b"labels_done": self.labels_done}
        state: dict[bytes, Argument] = {**self.state, **counted, b"version": stamp()}
        commands.append(("HSET", keys.state, *chain(*state.items())))
        return bool(self.view.redis.call(*scripts.together(keys.state, self.state.get(b"version", b""), commands)))

    def _write_groups(self, writes: dict[tuple[str, str], list[Argument]]) -> None:
        keys, own, floods = self.view.keys, self.view.store.keys, dict[bytes, bytes]()
        for name in {
            each.group for identity, new in self._changed.items() for each in (new, self._read[identity]) if each
        }:
            if (group := self._groups[name]) is None:
                continue
            if group.waiting > 0:
                group.id = group.id or self._any_waiting(name)
                writes["ZADD", keys.order] += group.waiting * _SIZE_FIRST + group.time // 1000, name
            else:
                writes["ZREM", keys.order].append(name)
            writes["HSET" if group.members > 0 else "HDEL", keys.groups] += (
                (name, _encode(group)) if group.members > 0 else (name,)
            )
            if _is_active_flood(group) and name not in self._were_floods:
                floods[name] = group.sketch
            elif name in self._were_floods and not _is_active_flood(group):
                writes["HDEL", own.floods].append(name)
        if floods:  # every message is compared with each, so the oldest make way
            writes["HDEL", own.floods] += list(self.view.floods() | floods)[:-_MOST_FLOODS]
            writes["HSET", own.floods] += chain(*list(floods.items())[-_MOST_FLOODS:])
        if floods or ("HDEL", own.floods) in writes:
            writes["HSET", own.meta] += "floods", stamp()

    def _any_waiting(self, name: bytes) -> bytes:
        ids = chain(self._changed, self.view.members(member_prefix(name, "waiting"), len(self._changed) + 1))
        return next((n for n in ids if (each := self.get(n)) and (each.group, each.state) == (name, "waiting")), b"")


def _is_active_flood(group: Group) -> bool:
    return group.is_flood and group.members > 0 and group.label != NORMAL
