"""What a label does to the queue. Each is applied once and in order, by whoever gets to it first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from spamd.errors import InputError
from spamd.results import UNSURE, Cause
from spamd.store.body import Body
from spamd.store.model.store import Decided, ModelStore
from spamd.store.moderation.decisions import relay
from spamd.store.moderation.queue import Queue
from spamd.store.moderation.queued import Group, Queued, member_prefix
from spamd.store.streams.partitions import Partitions
from spamd.store.streams.retained import LATEST, Retained, find

_MOST_LABELS, _AT_A_TIME = 100, 1000


def apply_labels(store: ModelStore, partitions: Partitions, events: Counter[tuple[str, ...]]) -> None:
    """Those that were committed to a model or layer, up to their decisions in the partitions."""
    while not store.recipient:
        queue = Queue(store)
        if queue.state.get(b"spreading"):
            _spread(queue)
        elif labels := queue.labels[queue.labels_done :]:
            known = queue.load(each.id for each in labels)
            undone = [each.id for each in labels if each.label == UNSURE and each.id not in known]
            retained = dict(_retained(store, partitions, undone))
            for label in labels:
                _apply(queue, label, retained.get(label.id))
                queue.labels_done += 1
                if queue.state.get(b"spreading"):
                    break
        else:
            break
        if queue.commit():
            events.update(queue.events)
    relay(store, partitions)


def as_queued(found: Retained) -> Queued:
    body = Body.of_retained(found)
    return Queued(found.entry, found.time, body.content, body.packed, body.owner)


def wait(queue: Queue, identity: bytes, message: Queued, cause: Cause | None) -> None:
    """Let a message wait, or give it its group's label. With a cause, programs are told that it waits."""
    group = queue.group_of(message)
    queue.put(identity, replace(message, state="grouped" if group.label else "waiting", label=group.label))
    if group.label:
        queue.decisions.append(Decided(identity, group.label, "label" if group.decider else "revised", group.by))
    elif cause:
        queue.decisions.append(Decided(identity, UNSURE, cause))


def _apply(queue: Queue, label: Decided, retained: Queued | None) -> None:
    if not label.is_repeat:
        queue.decisions.append(replace(label, forgotten=None))
    if old := label.forgotten:
        retained = retained or Queued(b"0-0", old.time // 1000, old.content, old.packed, old.owner)
    message, is_undo = queue.get(label.id), label.label == UNSURE
    if label.cause == "label" and label.disagrees and (not message or message.state == "revised"):
        queue.events["overruled", queue.view.store.name] += 1  # it did not wait, so the model was sure
    if label.cause == "undo" or (message and message.state == "labelled"):
        queue.state[b"undone"] = queue.head.encode()
    if not (message := message or (retained if is_undo else None)):
        return
    if not message.group or (label.group is False and queue.group_of(message).members > 1):
        message = replace(message, group=queue.new_group(b"", message.time))
    group = queue.group_of(message)
    if is_undo:
        group.labels.pop(label.id, None)
        group.decider = b"" if group.decider == label.id else group.decider
    elif label.group or label.id in (group.id, group.decider):
        group.labels[label.id], group.decider = label.label, label.id
    elif len(group.labels) < _MOST_LABELS or label.id in group.labels:
        group.labels[label.id] = label.label
    # Like the members that come back with it, it is not revised until the model changes again.
    waiting = replace(message, state="waiting", label="", head=queue.head)
    queue.put(label.id, waiting if is_undo else replace(message, state="labelled", label=label.label))
    if (agreed := group.agreed()) and is_undo:  # it is one of the group again, so it has nothing to wait for
        queue.put(label.id, replace(message, state="grouped", label=agreed))
        queue.decisions[-1] = replace(label, label=agreed, forgotten=None)
    if agreed != group.label or (agreed and group.decider == label.id and group.waiting):
        cause = label.cause if label.id == group.decider or not agreed else "revised"
        if group.members > 1:
            queue.state[b"spreading"] = msgspec.msgpack.encode((message.group, group.label, cause))
        group.label, group.by = agreed, label.by


def _spread(queue: Queue) -> None:
    """Give some members their group's new label, or take the old one from them."""
    name, earlier, cause = msgspec.msgpack.decode(queue.state[b"spreading"], type=tuple[bytes, str, Cause])
    group, ids = queue.group(name) or Group(b"", 0), list[bytes]()
    prefixes = [member_prefix(name, "waiting"), member_prefix(name, "revised", None)] if group.label else []
    for prefix in prefixes + ([member_prefix(name, "grouped", earlier)] if earlier not in ("", group.label) else []):
        ids += queue.view.members(prefix, _AT_A_TIME)
    found = queue.load(ids)
    for identity, message in found.items():
        state = "grouped" if group.label else "waiting"
        queue.put(identity, replace(message, state=state, label=group.label, head=queue.head))
        if message.label != group.label:
            queue.decisions.append(Decided(identity, group.label or UNSURE, cause, group.by))
    if len(found) < _AT_A_TIME:
        queue.state[b"spreading"] = b""


def _retained(store: ModelStore, partitions: Partitions, ids: Sequence[bytes]) -> Iterator[tuple[bytes, Queued]]:
    for partition, places in partitions.by_partition(ids):
        # This runs for each commit, too often for a scan. A message in the backlog has its verdict still to come.
        found = find(partition, store.name, [(ids[n], LATEST, True) for n in places], scan=False)
        for index, message in sorted(found, key=lambda each: each[1].time):
            with suppress(InputError):
                yield ids[places[index]], as_queued(message)
