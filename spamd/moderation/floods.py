"""Noticing many near-duplicates in a short time, among the latest messages."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Indices, compiled
from spamd.moderation.sketches import BINS, LIKE_A_FLOOD, Bytes, Index, all_like, common, likeness, slots_of
from spamd.moderation.traces import AUTHOR, CALLED_NORMAL, FLAGS, IS_LONG, SURE_SPAM

WINDOW_MESSAGES, WINDOW_MS = 2**15, 600_000
COPIES, COPIES_BY_ONE_AUTHOR = 20, 5

_MAY_BE_ALIKE = 0.35
_CALLED_NORMAL_SHARE = 0.25
_SEARCHES, _MESSAGES_PER_SEARCH = 8, 1000
_SILENCED = -500


class Flood(NamedTuple):
    sketch: Bytes
    places: Indices
    """In the window, of its members that are no sure spam; the oldest first."""


class Window:
    """Counting along chains of alike messages is cheap but rough. So a long chain only starts a search."""

    def __init__(self) -> None:
        self._index, self._chains = Index(WINDOW_MESSAGES), np.zeros(WINDOW_MESSAGES, np.int32)
        self._times, self._authors = np.zeros(WINDOW_MESSAGES, np.int64), np.zeros(WINDOW_MESSAGES, np.uint32)
        self._flags = np.zeros(WINDOW_MESSAGES, np.uint8)

    def add(self, traces: Bytes, times: NDArray[np.int64]) -> Indices:
        """Gives their places."""
        index = self._index
        places = ((index.added + np.arange(len(traces))) % WINDOW_MESSAGES).astype(np.int32)
        index.added += len(traces)
        self._times[places], self._flags[places] = times, traces[:, FLAGS]
        self._authors[places] = traces.view("<u4")[:, AUTHOR // 4]
        _chain(traces, places, index.rows, index.slots, self._times, self._chains)
        return places

    def floods(self, places: Indices) -> Iterator[Flood]:
        """Those that these messages have made."""
        chains, searches, searched = self._chains, _SEARCHES + len(places) // _MESSAGES_PER_SEARCH, set[int]()
        suspects = places[(chains[places] >= COPIES_BY_ONE_AUTHOR) & (self._flags[places] & SURE_SPAM == 0)]
        for place in suspects[np.argsort(-chains[suspects], kind="stable")].tolist():
            if place in searched or (searches := searches - 1) < 0:
                continue
            rows = self._index.rows[: self._index.added]
            is_recent = self._times[: len(rows)] > self._times[place] - WINDOW_MS
            sketch = common(rows[all_like(rows[place], rows, _MAY_BE_ALIKE, False) & is_recent])
            members = np.flatnonzero(all_like(sketch, rows, LIKE_A_FLOOD, True) & is_recent).astype(np.int32)
            searched.update(members.tolist())
            chains[place], chains[members] = 1, len(members)
            if (
                len(members) >= COPIES_BY_ONE_AUTHOR
                and np.mean(self._flags[members] & CALLED_NORMAL > 0) >= _CALLED_NORMAL_SHARE
            ):
                chains[members] = _SILENCED
            elif self._are_many(members):
                chains[members] = 0
                if len(members := members[self._flags[members] & SURE_SPAM == 0]):
                    yield Flood(sketch, members[np.argsort((members - self._index.added) % WINDOW_MESSAGES)])
            elif len(members) >= COPIES:  # commonplaces
                chains[members] = 0

    def _are_many(self, members: Indices) -> bool:
        authors = self._authors[members]
        most_by_one = np.unique(authors[authors != 0], return_counts=True)[1].max(initial=0)
        return bool(np.count_nonzero(self._flags[members] & IS_LONG) >= COPIES or most_by_one >= COPIES_BY_ONE_AUTHOR)


@compiled
def _chain(
    traces: Bytes, places: Indices, rows: Bytes, slots: Indices, times: NDArray[np.int64], chains: Indices
) -> None:
    keys = np.empty(BINS, np.int32)
    for n, place in enumerate(places):
        longest, is_first = 0, True
        for key in range(slots_of(traces[n], len(slots), keys)):
            other, slots[keys[key]] = slots[keys[key]], place
            if (
                other != place
                and likeness(traces[n], rows[other], False) >= _MAY_BE_ALIKE
                and times[other] > times[place] - WINDOW_MS
            ):
                longest, is_first = chains[other] if is_first else max(longest, chains[other]), False
        for at in range(BINS):
            rows[place, at] = traces[n, at]
        chains[place] = longest + 1
