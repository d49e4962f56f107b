"""From the verdicts to the queue: what is unsure joins its near-duplicates, and a flood becomes one group."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from spamd.moderation.floods import WINDOW_MESSAGES, Flood, Window
from spamd.moderation.labels import as_queued, wait
from spamd.moderation.sketches import BINS, LIKE_A_GROUP, LIKE_A_MAIL, Bytes, Index
from spamd.moderation.traces import FLAGS, IS_MAIL, MAY_FLOOD, SURE_SPAM, WAITS, WIDTH, as_rows, floods_of
from spamd.settings import NORMAL, SPAM
from spamd.store.model.examples import one_message
from spamd.store.model.store import Decided, ModelStore
from spamd.store.moderation.arrivals import Arrival
from spamd.store.moderation.queue import Queue
from spamd.store.moderation.queued import Queued, QueueView
from spamd.store.streams.partition import Partition, entry_order, entry_position
from spamd.store.streams.retained import Judged, judged

_GROUPS = 2**16
_TO_DECIDE_LATER_ONES = 3
_PAGE = 1000

_Column = NDArray[Any]


class _Batch:
    """Several arrivals as one table. A source is a message's partition, and whether a listener took it."""

    def __init__(self, partition: Partition, arrivals: Sequence[Arrival]) -> None:
        sizes, sources = [len(each.ids) for each in arrivals], np.empty(2, object)
        sources[0], sources[1] = (partition, False), (partition, True)
        self.ids = np.array(list(chain.from_iterable(each.ids for each in arrivals)), object)
        self.entries = np.array(list(chain.from_iterable(each.entries for each in arrivals)), object)
        self.sources = sources[np.repeat([int(each.by_listener) for each in arrivals], sizes)]
        self.times = np.repeat([entry_order(each.entry)[0] for each in arrivals], sizes)
        self.traces = as_rows(b"".join([each.traces for each in arrivals]), WIDTH)
        self.traces[self.entries == b"", FLAGS] = 0


class Intake:
    """For one model. What it keeps in memory only helps to find things, and can be read again."""

    def __init__(self, store: ModelStore, events: Counter[tuple[str, ...]]) -> None:
        self._store, self._events, self._window = store, events, Window()
        self._ids, self._entries, self._sources = np.empty((3, WINDOW_MESSAGES), object)
        self._index, self._names = Index(_GROUPS), [b""] * _GROUPS
        view = QueueView(store)
        for names in islice(view.pages(view.keys.order, _PAGE), _GROUPS // _PAGE):
            for name, group in view.groups(names).items():
                if group.sketch:
                    self._note(name, as_rows(group.sketch, BINS)[0])

    def take(self, partition: Partition, arrivals: Sequence[Arrival]) -> list[bytes]:
        """Gives the ids that now wait."""
        batch, cursor = _Batch(partition, arrivals), b"arrived:" + partition.keys.arrivals.encode()
        floods = QueueView(self._store).floods()
        belongs = floods_of(batch.traces, as_rows(b"".join(floods.values()), BINS))
        watched = np.flatnonzero((batch.traces[:, FLAGS] & MAY_FLOOD > 0) & (belongs < 0))
        places = self._window.add(batch.traces[watched], batch.times[watched])
        self._ids[places], self._entries[places] = batch.ids[watched], batch.entries[watched]
        self._sources[places] = batch.sources[watched]
        new_floods, names = list(self._window.floods(places)), list(floods)
        while True:
            queue = Queue(self._store)
            taken = entry_order(queue.state.get(cursor, b"0-0"))
            first = sum(len(each.ids) for each in arrivals if entry_order(each.entry) <= taken)
            if first == len(batch.ids):
                return []
            queue.state[cursor] = arrivals[-1].entry
            rows = first + np.flatnonzero((batch.traces[first:, FLAGS] & WAITS > 0) | (belongs[first:] >= 0))
            self._drop_replaced(queue, batch, first)
            found = self._bodies(queue, batch.ids[rows], batch.entries[rows], batch.sources[rows], batch.times[rows])
            for row, message in [(int(rows[n]), message) for n, message in found.items()]:
                bins, flags = batch.traces[row, :BINS], int(batch.traces[row, FLAGS])
                name = names[belongs[row]] if belongs[row] >= 0 and queue.group(names[belongs[row]]) else b""
                if name or flags & WAITS:
                    name = name or self._group_for(
                        queue, bins, LIKE_A_MAIL if flags & IS_MAIL else LIKE_A_GROUP, message
                    )
                    wait(queue, batch.ids[row], replace(message, group=name), None if flags & WAITS else "flood")
            for flood in new_floods:
                self._gather(queue, flood)
            if queue.commit():
                self._events.update(queue.events)
                return [batch.ids[rows[n]] for n in found]

    def _drop_replaced(self, queue: Queue, batch: _Batch, first: int) -> None:
        """An id that is used again means its newest message. The same one again keeps its label, for an undo."""
        known, labelled = queue.load(ids := batch.ids[first:].tolist()), list[int]()
        for row, identity in enumerate(ids if known else (), first):
            old, entry = known.get(identity), batch.entries[row]
            if old and entry and entry_order(old.entry) < entry_order(entry):
                if old.state == "labelled":
                    labelled.append(row)
                else:
                    queue.put(identity, None)
        for row, new in self._retained(batch.ids, batch.entries, batch.sources, labelled).items():
            old, flags = known[identity := batch.ids[row]], batch.traces[row, FLAGS]
            is_same = new.content == old.content
            queue.put(identity, replace(old, entry=new.entry, time=new.time) if is_same else None)
            if is_same and (flags & WAITS or bool(flags & SURE_SPAM) != (old.label == SPAM)):
                stored = self._store.examples([identity])[0][0]
                queue.decisions.append(Decided(identity, old.label, "label", stored.example.by if stored else ""))

    def _retained(self, ids: _Column, entries: _Column, sources: _Column, wanted: list[int]) -> dict[int, Queued]:
        """By place, of those that their ids still mean."""
        model, places, found = self._store.name.encode(), defaultdict[Partition, list[int]](list), dict[int, Queued]()
        for n in wanted:
            places[sources[n][0]].append(n)
        for partition, own in places.items():
            messages = judged(partition, [Judged(model, ids[n], entries[n], sources[n][1]) for n in own], _PAGE)
            found |= {n: as_queued(message) for n, message in zip(own, messages, strict=True) if message}
        return found

    def _bodies(
        self, queue: Queue, ids: _Column, entries: _Column, sources: _Column, judged_at: _Column | None = None
    ) -> dict[int, Queued]:
        """By place, of those that are still retained, not in the queue, and without a label.

        Without ``judged_at`` they are looked at again, and one that the queue has dropped must not come back.
        """
        dropped_to = int(queue.state.get(b"dropped_to", 0)) if judged_at is None else -1
        wanted = [n for n, each in enumerate(ids) if not queue.get(each) and entry_order(entries[n])[0] > dropped_to]
        found = self._retained(ids, entries, sources, wanted)
        examples = self._store.examples([ids[n] for n in found])[0] if found else []
        for n, stored in [(n, each) for n, each in zip(found, examples, strict=True) if each]:
            if (example := stored.example).content != found[n].content:
                continue
            # A label from before its message was no decision then. Times alone mislead after a clock has stepped.
            message = found.pop(n)
            is_its_own = example.current_at == one_message(entry_position(message.entry))
            is_older = example.time // 1000 < message.time and not is_its_own
            # One from before the verdict is said again, since programs act on what comes last.
            if judged_at is not None and (is_older or not example.is_scored or example.time // 1000 < judged_at[n]):
                queue.decisions.append(Decided(ids[n], example.label, "label", example.by))
        return dict(sorted(found.items()))

    def _group_for(self, queue: Queue, bins: Bytes, least: float, message: Queued) -> bytes:
        group = queue.group(name) if (name := self._nearest(queue, bins, least)) else None
        if group and (group.waiting > 0 or (group.label and group.members >= _TO_DECIDE_LATER_ONES)):
            return name
        return self._note(queue.new_group(bins.tobytes(), message.time), bins)

    def _gather(self, queue: Queue, flood: Flood) -> None:
        """Its members that wait move into one group, and those that had passed join them."""
        ids, name = self._ids[flood.places].tolist(), self._nearest(queue, flood.sketch, LIKE_A_GROUP)
        group, known = queue.group(name) if name else None, queue.load(ids)
        if (group and group.label == NORMAL) or len({*ids}) < len(ids) / 2:  # the latter is one message, sent again
            return
        copies = {*zip(ids, self._entries[flood.places].tolist(), strict=True)}  # an id may mean another text by now
        waiting = {n: each for n, each in known.items() if each.state == "waiting" and (n, each.entry) in copies}
        if not (group and group.is_flood):
            largest = Counter([each.group for each in waiting.values()]).most_common(1)
            name = largest[0][0] if largest else queue.new_group(b"", queue.now)
            if (group := queue.group(name)) and not group.is_flood:
                group.is_flood, group.sketch = True, flood.sketch.tobytes()
                self._note(name, flood.sketch)
        for identity, message in waiting.items():
            wait(queue, identity, replace(message, group=name), None)
        for n, message in self._bodies(
            queue, self._ids[flood.places], self._entries[flood.places], self._sources[flood.places]
        ).items():
            wait(queue, ids[n], replace(message, group=name), "flood")

    def _nearest(self, queue: Queue, bins: Bytes, least: float) -> bytes:
        """A change that was not committed leaves a name here that another group may have got."""
        if (place := self._index.nearest(bins, least)) < 0:
            return b""
        group = queue.group(self._names[place])
        return self._names[place] if group and group.sketch == self._index.rows[place].tobytes() else b""

    def _note(self, name: bytes, bins: Bytes) -> bytes:
        self._names[self._index.add(bins)] = name
        return name
