"""How far a feedback stream has been applied to a model, so that a repeat changes nothing."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple, get_args

import msgspec

from spamd.engine.learn.feedback import Effect, Feedback
from spamd.engine.migrations import RECEIPT_ERRORS
from spamd.errors import InputError
from spamd.results import Outcome
from spamd.store.model.store import ModelStore, Receipt
from spamd.store.streams.partition import Partition, entry_order

_OUT_OF_ORDER = "Feedback with a later entry id was applied before this. Send it again, with * as entry id."


class Origin(NamedTuple):
    partition: Partition
    oldest_pending: str


class Receipts:
    def __init__(self, store: ModelStore, origin: Origin) -> None:
        self._stream = origin.partition.keys.feedback
        self._previous, outcomes = store.applied(self._stream)
        self._last, self._outcomes = entry_order(self._previous or "0-0"), {}
        if (oldest := entry_order(origin.oldest_pending)) <= self._last:
            self._outcomes = {entry: outcome for entry, outcome in outcomes.items() if entry_order(entry) >= oldest}
            if self._last > entry_order(origin.partition.last_entry(self._stream)):  # it was deleted and began again
                self._last, self._outcomes = (0, 0), {}

    def already_applied(self, feedback: Sequence[Feedback]) -> list[Effect | InputError]:
        """What came of the leading feedback that needs no applying."""
        done = takewhile(lambda each: entry_order(each.entry) <= self._last, feedback)
        found: list[Any] = [self._outcomes.get(each.entry, _OUT_OF_ORDER) for each in done]
        return [
            Effect(each) if each in get_args(Outcome) else InputError(RECEIPT_ERRORS.get(each, each)) for each in found
        ]

    def next(self, feedback: Sequence[Feedback], results: Sequence[Effect | InputError]) -> Receipt:
        """The receipt to commit with this feedback. If the commit fails, read the receipts anew."""
        for each, result in zip(feedback, results, strict=True):
            self._outcomes[each.entry] = result.outcome if isinstance(result, Effect) else str(result)
        previous, self._previous = self._previous, feedback[-1].entry
        return Receipt(self._stream, previous, self._previous, msgspec.json.encode(self._outcomes))
