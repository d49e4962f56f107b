"""Everyone's latest votes, kept in memory so that a move costs about the same however many there are."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from spamd.moderation.sketches import BINS, LIKE_A_GROUP, Bytes, all_like
from spamd.store.followed import StoredVotes, Vote

_VOTES, _VOTES_A_PERSON = 20_000, 1000

_Index = dict[bytes, dict[bytes, Vote]]
"""Votes by something that they share, and then by their keys; the oldest first."""


class Votes:
    def __init__(self, stored: StoredVotes) -> None:
        self._stored = stored
        self._version: int | None = None
        """Of the stored votes that these are equal to."""

    def cast(self, person: bytes, mails: Iterable[tuple[bytes, str, Bytes]]) -> list[list[Vote]]:
        """Each is a content, its label and its sketch. Gives the votes of each group that has changed."""
        version, count = self._stored.version_and_count()
        known, self._version = self._version, None  # an error half-way leaves a copy that must load again
        if version != known or count != len(self._votes) or len(self._cast) > 2 * _VOTES:
            self._load()
        new = list[Vote]()
        for content, label, bins in mails:
            same = list(self._by_content.get(content, {}).values()) or self._alike(bins)
            # The latest vote must sort last, whatever the clock does.
            latest = max([time.time_ns(), *(each.time + 1 for each in same)])
            new.append(Vote(person, content, same[0].group if same else content, label, latest, bins.tobytes()))
            self._put(new[-1])
        self._stored.add(new)
        self._version = version + 1
        groups = [self._by_group[name] for name in dict.fromkeys(vote.group for vote in new)]
        return [sorted(each.values(), key=lambda vote: vote.time) for each in groups]

    def trim(self, person: bytes) -> None:
        """After their votes. One person cannot push out everyone else's."""
        for votes, most in (self._by_person[person], _VOTES_A_PERSON), (self._votes, _VOTES):
            self._stored.remove(oldest := list(islice(votes.values(), max(len(votes) - most, 0))))
            for vote in oldest:
                self._drop(vote)

    def _load(self) -> None:
        self._votes = dict[bytes, Vote]()
        self._by_person, self._by_content, self._by_group = _Index(), _Index(), _Index()
        self._cast, self._sketches = list[Vote](), bytearray()  # also of those that have gone since
        for vote in self._stored.all():
            self._put(vote)

    def _alike(self, bins: Bytes) -> list[Vote]:
        alike = all_like(bins, np.frombuffer(self._sketches, np.uint8).reshape(-1, BINS), LIKE_A_GROUP, False)
        return [vote for n in np.flatnonzero(alike) if self._votes.get((vote := self._cast[n]).key) is vote]

    def _put(self, vote: Vote) -> None:
        if old := self._votes.get(key := vote.key):
            self._drop(old)
        self._votes[key] = vote
        for index, shared in self._indexes(vote):
            index.setdefault(shared, {})[key] = vote
        self._cast.append(vote)
        self._sketches += vote.sketch

    def _drop(self, vote: Vote) -> None:
        del self._votes[vote.key]
        for index, shared in self._indexes(vote):
            del index[shared][vote.key]
            if not index[shared]:
                del index[shared]

    def _indexes(self, vote: Vote) -> Iterator[tuple[_Index, bytes]]:
        indexes = self._by_person, self._by_content, self._by_group
        return zip(indexes, (vote.person, vote.content, vote.group), strict=True)
