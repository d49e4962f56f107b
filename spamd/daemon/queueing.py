"""Keeping the queues. One worker of a deployment does it, beside its entries, while it holds a lease."""

import contextlib
import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator

from msgspec.structs import replace

from spamd.engine.classify import Asked
from spamd.engine.engine import Engine
from spamd.errors import BusyError, InputError, ModelError
from spamd.moderation.floods import WINDOW_MESSAGES, WINDOW_MS
from spamd.moderation.intake import Intake
from spamd.moderation.labels import apply_labels, wait
from spamd.settings import SPAM, Settings
from spamd.store.model.store import Decided
from spamd.store.moderation.arrivals import Arrival, arrivals_after, drop_arrivals
from spamd.store.moderation.decisions import relay
from spamd.store.moderation.queue import Queue
from spamd.store.moderation.queued import QueueView
from spamd.store.streams.partition import Partition, entry_order

_TURN_SECONDS, _UPKEEP_SECONDS = 0.1, 1.0
_PAUSE_WHEN_BUSY, _PAUSE_AFTER_REVISING = 7, 3  # times as long as the work took
_DECIDED_MS = 86_400_000
_SHARE_OF_MAXMEMORY = 0.1
_PAGE = 500


class QueueKeeper:
    def __init__(self, engine: Engine, settings: Settings, worker: str) -> None:
        self._engine, self._database, self._settings, self._worker = engine, engine.database, settings, worker
        self.due = self._next_upkeep = 0.0
        """When it wants its next turn, by the monotonic clock."""
        self.forget()

    def forget(self) -> None:
        """Start again from what Redis has."""
        self._intakes, self._revisions = dict[str, Intake](), dict[str, Iterator[bool]]()
        self._read_to = defaultdict[Partition, bytes](lambda: b"0-0")
        self._in_window, self._messages_in_window = deque[tuple[Partition, bytes, int]](), 0
        self._models, self._next_revision, self._holds_lease = list[str](), 0.0, False

    def turn(self, *, is_busy: bool) -> None:
        """While messages wait for their verdicts, those come first."""
        began = time.monotonic()
        if began >= self._next_upkeep or not self._holds_lease:
            self._next_upkeep = self.due = began + min(_UPKEEP_SECONDS, self._settings.reclaim_seconds / 2)
            if not self._renew_lease():
                return
            self._upkeep()
        more = [self._take(partition) for partition in self._database.partitions.all]
        if (revising := time.monotonic()) >= self._next_revision and any([*map(self._revise_some, self._models)]):
            self._next_revision = (now := time.monotonic()) + _PAUSE_AFTER_REVISING * (now - revising)
        pause = (
            0
            if any(more)
            else min(_TURN_SECONDS, wanted if (wanted := self._next_revision - revising) > 0 else math.inf)
        )
        self.due = (now := time.monotonic()) + max(pause, _PAUSE_WHEN_BUSY * (now - began) if is_busy else 0)

    def pause(self) -> None:
        """After a turn that Redis refused."""
        self.forget()
        self.due = time.monotonic() + _UPKEEP_SECONDS

    def leave(self) -> None:
        self._database.lease(self._database.keys.queue_lease, self._worker, 0)

    def _renew_lease(self) -> bool:
        had_it = self._database.lease(self._database.keys.queue_lease, self._worker, self._settings.reclaim_seconds)
        if not had_it:
            self.forget()
        self._holds_lease = had_it is not None
        return self._holds_lease

    def _take(self, partition: Partition) -> bool:
        """Gives whether more may be waiting."""
        by_model = defaultdict[str, list[Arrival]](list)
        for each in (arrivals := arrivals_after(partition, self._read_to[partition])):
            by_model[each.model].append(each)
        for name, own in by_model.items():
            store = self._database.model(name)
            if name not in self._intakes:
                self._intakes[name] = Intake(store, self._engine.events)
            waiting = self._intakes[name].take(partition, own)
            # The model or its rules may have changed since, and a revision may have passed.
            if waiting and {each.stamp for each in own} != {" ".join(store.stamps()[:2])}:
                with contextlib.suppress(ModelError, InputError, BusyError):
                    self._revise(name, waiting)
            relay(store, self._database.partitions)
        if arrivals:
            self._read_to[partition], count = arrivals[-1].entry, sum(len(each.ids) for each in arrivals)
            self._in_window.append((partition, arrivals[-1].entry, count))
            self._messages_in_window += count
        return sum(len(each.ids) for each in arrivals) >= _PAGE

    def _revise_some(self, name: str) -> bool:
        """Gives whether there was anything to do."""
        try:
            return next(self._revisions.setdefault(name, self._revision(name)))
        except (ModelError, InputError, BusyError):  # its entries wait too, and the worker says why
            del self._revisions[name]
            return False

    def _revision(self, name: str) -> Iterator[bool]:
        """A page at a time, through all that waits, again after each change. After an undo, through the decided too."""
        view, seen, taken_back = QueueView(self._database.model(name)), ("?", ""), (b"?", "")
        while True:
            head, rules, _ = view.store.stamps()
            if (head, rules) == seen:
                yield False
                continue
            seen, before, taken_back = (head, rules), taken_back, (view.undone(), rules)
            for key in [view.keys.waiting] + [view.keys.decided] * (before != taken_back):
                for ids in view.pages(key, _PAGE):
                    self._revise(name, ids)
                    relay(view.store, self._database.partitions)
                    yield True

    def _revise(self, name: str, ids: list[bytes]) -> None:
        while ids:
            queue = Queue(store := self._database.model(name))
            if queue.labels or queue.state.get(b"spreading"):  # a person's word comes before the model's
                apply_labels(store, self._database.partitions, self._engine.events)
                queue = Queue(store)
            found = {n: each for n, each in queue.load(ids).items() if each.state in ("waiting", "revised", "ruled")}
            asked = {n: Asked(False, each.recipient) for n, each in enumerate(found.values()) if each.recipient}
            verdicts = self._engine.classify(name, [each.document for each in found.values()], asked)
            for (identity, message), verdict in zip(found.items(), verdicts, strict=True):
                is_ruled = verdict.reason == "rule"
                if verdict.unsure or (queue.group_of(message).is_flood and verdict.label != SPAM and not is_ruled):
                    if message.state != "waiting":
                        wait(queue, identity, message, "undo")
                elif verdict.label != message.label and (is_ruled or message.head != queue.head):
                    queue.put(identity, replace(message, state="ruled" if is_ruled else "revised", label=verdict.label))
                    queue.decisions.append(Decided(identity, verdict.label, "rule" if is_ruled else "revised"))
                elif is_ruled and message.state == "revised":  # so that its group's label passes it over
                    queue.put(identity, replace(message, state="ruled"))
            if all(queue.get(n) is each for n, each in found.items()) or queue.commit():
                self._engine.events.update(queue.events)
                return

    def _upkeep(self) -> None:
        self._models, now = self._database.model_names(), int(1000 * self._database.now())
        # Arrivals stay while they are in the window, for a worker that takes over.
        last = dict[Partition, bytes]()
        while self._in_window and (
            self._messages_in_window - self._in_window[0][2] > WINDOW_MESSAGES
            or entry_order(self._in_window[0][1])[0] < now - WINDOW_MS
        ):
            partition, last[partition], count = self._in_window.popleft()
            self._messages_in_window -= count
        for partition, entry in last.items():
            drop_arrivals(partition, entry)
        for name in self._models:
            if (view := QueueView(self._database.model(name))).has_labels():  # of a process that died
                apply_labels(view.store, self._database.partitions, self._engine.events)
            while self._expire(view, now):
                pass

    def _expire(self, view: QueueView, now: int) -> bool:
        """Gives whether there is more to drop. To make room, the decided go first."""
        retention, queue, keys = self._settings.retention, Queue(view.store), view.keys
        most = min(retention.queue_mb * 1e6, _SHARE_OF_MAXMEMORY * (self._database.maxmemory(keys.state) or math.inf))
        kept, excess = retention.messages_days * 86_400_000, queue.bytes_used - most
        ids = view.older(keys.decided, math.inf if excess > 0 else now - min(kept, _DECIDED_MS), _PAGE)
        ids += view.older(keys.waiting, math.inf if excess > 0 and not ids else now - kept, _PAGE)
        for identity, message in (found := queue.load(ids)).items():
            queue.put(identity, None)
            queue.state[b"dropped_to"] = b"%d" % max(message.time, int(queue.state.get(b"dropped_to", 0)))
            queue.events["dropped", view.store.name] += message.state == "waiting"
        if found and queue.commit():
            self._engine.events.update(queue.events)
        return len(found) >= _PAGE or (bool(found) and excess > 0)
