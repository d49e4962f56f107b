"""Trimming the streams by age and by size."""

import math
import time
from typing import NamedTuple

from spamd.settings import Retention
from spamd.store import scripts
from spamd.store.streams import Streams

_CALLS = 50  # at a time, so that entries are not kept waiting
_INDEX_SECONDS = 60
_MEASURING_SHARE = 0.005  # of Redis' time
_MEASURING_SECONDS = 60  # apart at most, since a stall looks like a slow measurement


class Rule(NamedTuple):
    stream: str
    days: float
    megabytes: float = math.inf
    entries: float = math.inf
    ids: str | None = None
    is_input: bool = False


def rules(streams: Streams, retention: Retention) -> dict[str, Rule]:
    keys = streams.keys
    return {
        "messages": Rule(keys.messages, retention.messages_days, retention.messages_mb, ids=keys.ids, is_input=True),
        "scored": Rule(keys.scored, retention.messages_days, retention.messages_mb, ids=keys.scored_ids),
        "feedback": Rule(keys.feedback, retention.feedback_days, retention.feedback_mb, is_input=True),
        "verdicts": Rule(keys.verdicts, retention.verdicts_days, entries=retention.verdicts_entries),
        "rejects": Rule(keys.rejects, retention.rejects_days, retention.rejects_mb),
    }


class Trimmer:
    """For one stream."""

    def __init__(self, streams: Streams, rule: Rule) -> None:
        self._streams, self._rule = streams, rule
        self._keys = [rule.stream, *([rule.ids] if rule.ids else [])]
        self._measure_at = self._check_index_at = 0.0

    def trim(self, now: float) -> None:
        rule, excess = self._rule, self._excess()
        oldest = f"{max(int((now - rule.days * 86400) * 1000), 0)}-0"
        for _ in range(_CALLS):
            check_index = now >= self._check_index_at
            command = scripts.TRIM(self._keys, oldest, excess, int(rule.is_input), int(check_index))
            dropped, more = self._streams.link.call(*command)
            excess = max(excess - dropped, 0)
            if more or check_index:
                self._check_index_at = 0 if more else now + _INDEX_SECONDS
            if not more:
                break

    def _excess(self) -> int:
        """How many entries to drop for size."""
        rule, length = self._rule, self._streams.length(self._rule.stream)
        if length > rule.entries:
            return int(length - rule.entries)
        if not length or rule.megabytes == math.inf or (began := time.monotonic()) < self._measure_at:
            return 0
        # Sizes vary a millionfold, so no sample will do for the stream. The index is uniform.
        size = sum(
            self._streams.link.call("MEMORY", "USAGE", key, "SAMPLES", 0 if key == rule.stream else 20) or 0
            for key in self._keys
        )
        self._measure_at = began + min((time.monotonic() - began) / _MEASURING_SHARE, _MEASURING_SECONDS)
        return max(math.ceil(length * (1 - rule.megabytes * 1e6 / size)), 0) if size else 0
