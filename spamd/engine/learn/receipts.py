"""How far a feedback stream has been applied to a model, so that a repeat changes nothing."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import msgspec

from spamd.engine.lessons import Lesson
from spamd.store.models import ModelStore, Receipt
from spamd.store.streams import Streams, entry_order

_OUT_OF_ORDER = "Feedback with a later entry id was applied before this. Send it again, with * as entry id."


class Source(NamedTuple):
    streams: Streams
    oldest_pending: str


class Receipts:
    def __init__(self, store: ModelStore, source: Source) -> None:
        self._stream = source.streams.keys.feedback
        self._previous, outcomes = store.applied(self._stream)
        self._last, self._outcomes = entry_order(self._previous or "0-0"), {}
        if (oldest := entry_order(source.oldest_pending)) <= self._last:
            self._outcomes = {entry: outcome for entry, outcome in outcomes.items() if entry_order(entry) >= oldest}
            if self._last > entry_order(source.streams.last_entry(self._stream)):  # it was deleted and began again
                self._last, self._outcomes = (0, 0), {}

    def already_applied(self, lessons: Sequence[Lesson]) -> list[str]:
        """The outcomes of the leading lessons that need no applying."""
        done = takewhile(lambda lesson: entry_order(lesson.entry) <= self._last, lessons)
        return [self._outcomes.get(lesson.entry, _OUT_OF_ORDER) for lesson in done]

    def next(self, lessons: Sequence[Lesson], outcomes: Sequence[str]) -> Receipt:
        """The receipt to commit with these lessons. If the commit fails, read the receipts anew."""
        self._outcomes |= {lesson.entry: outcome for lesson, outcome in zip(lessons, outcomes, strict=True)}
        previous, self._previous = self._previous, lessons[-1].entry
        return Receipt(self._stream, previous, self._previous, msgspec.json.encode(self._outcomes).decode())
