"""A process's view of one model: its settings and totals, and its counts, copied or fetched."""

from collections import Counter, deque
from collections.abc import Callable, Sequence

import numpy as np

from spamd import estimators
from spamd.compiled import Indices
from spamd.engine.migrations import check_tokenizer
from spamd.engine.packed import Records, add_records, among, as_records, every_record, pages_of, sums
from spamd.engine.shares import Share, add_shares
from spamd.errors import InputError
from spamd.estimators.base import Flags, Scores, Totals
from spamd.estimators.table import Counts, Table
from spamd.features.keys import FAMILY, NAMED, Features, Keys, keys_of
from spamd.moderation.rules import Rules
from spamd.moderation.sketches import BINS, Bytes
from spamd.moderation.traces import as_rows
from spamd.settings import DEFAULT_MODEL
from spamd.store.model.counts import Deltas, Logged
from spamd.store.model.packed import MergedError
from spamd.store.model.state import EXAMPLE_TOTALS, State
from spamd.store.model.store import Commit, Committed, ModelStore
from spamd.store.moderation.queued import QueueView
from spamd.store.moderation.rules import stored_rules
from spamd.weight import Weight

_NO_LIMIT = -(2**31)


class BehindError(Exception):
    """A non-blocking model would take long to catch up."""


class Model:
    """Keeps a copy of all counts that follows the change log, or else fetches those that each batch needs."""

    non_blocking = False
    """Whether to raise BehindError rather than load, or read more than a page of the log."""

    def __init__(self, store: ModelStore, *, copy: bool, on_older: Callable[[str, int], None]) -> None:
        """``on_older`` is told how many changes that this process had seen are gone from Redis."""
        self.store, self._wants_copy, self._on_older, self._seen = store, copy, on_older, ""
        self._position: str | None = None
        self._recent: Records | None = None
        self._table, self._stamps = Table(0), ["", ""]
        self._rules, self._floods = ("", Rules([])), ("", as_rows(b"", BINS))

    @property
    def stamp(self) -> str:
        """Changes with anything that can revise a verdict."""
        return f"{self.state.head} {self._stamps[0]}"

    @property
    def rules(self) -> Rules:
        if self._rules[0] != self._stamps[0]:
            self._rules = self._stamps[0], Rules(stored_rules(self.store))
        return self._rules[1]

    @property
    def floods(self) -> Bytes:
        """Their sketches."""
        if self._floods[0] != self._stamps[1]:
            self._floods = self._stamps[1], as_rows(b"".join(QueueView(self.store).floods().values()), BINS)
        return self._floods[1]

    def has(self, stamps: list[str]) -> bool:
        return stamps == [self._position, *self._stamps]

    def refresh(self) -> bool:
        """Catch up with Redis. Gives whether anything changed."""
        head, *self._stamps = self.store.stamps()
        if self._position == head:
            return False
        if self._seen and head != self._seen and (lost := _changes(self._seen) - _changes(head)) >= 0:
            self._on_older(self.store.name, max(lost, 1))
            self._seen = ""
        position, self._position = self._position, None  # an error half-way leaves a copy that must load again
        state = self._catch_up(position, self._apply) if position is not None and self.has_copy else None
        if state is None and self.non_blocking:
            raise BehindError
        while state is None:
            state = self._load()
        self._check(state)
        self._arrive(state)
        return True

    def committing(self, deltas: Deltas, sent: Commit, meanwhile: Callable[[], object]) -> Committed | None:
        """Take this process's own change while Redis does, and take it back unless it is the next in the log."""
        state, changes, done = self.state, [deltas.logged] if self.has_copy else [], None
        position, self._position = self._position, None
        self._apply(changes, lowest=_NO_LIMIT)  # another process may have added what this subtracts
        try:
            self._take_totals(sent.expected)
            meanwhile()
            done = sent.result()
        finally:
            if done and done[0] == position:
                self._raise_to_zero(changes)
                self._arrive(done[1])
            else:
                self._apply(changes, lowest=_NO_LIMIT, sign=-1)
                self._take_totals(state)
                self._position = position
        return done

    def _arrive(self, state: State) -> None:
        self.state, self._position = state, state.head
        self._packing, self._recent = state.packing, None
        self._take_totals(state)
        self._seen = state.head if any(self.totals.examples) else ""

    def _take_totals(self, state: State) -> None:
        fields = ([f"{kind}:{label}" for label in self.estimator.labels] for kind in EXAMPLE_TOTALS)
        examples, repeats, doubt, one_band = map(state.totals, fields)
        counted = [max(every - some, 0) for every, some in zip(examples, repeats, strict=True)]
        self.totals = Totals(examples, state.totals(self.stored.columns), counted, doubt, one_band, self._values)

    def counts(self, features: Features) -> Counts:
        """A row for each feature."""
        if self.has_copy:
            return self._table.look_up(features.keys)
        keys, first, rows = np.unique(features.keys, return_index=True, return_inverse=True)
        counts, labels = self._fetch_packed(keys), len(self.estimator.labels)
        named = np.flatnonzero(np.isin(features.families.counting[features.spans[first, FAMILY]], NAMED))
        counts[named, :labels] += np.array(self.stored.fetch(features.names(first[named].astype(np.int32))), np.int32).T
        return counts[rows]

    def _fetch_packed(self, keys: Keys) -> Counts:
        while True:
            stored = self.store.packed(self._packing, self.estimator.labels)
            try:
                self._recent = as_records(stored.recent()) if self._recent is None else self._recent
                pages = np.unique(pages_of(keys, self._packing.pages)).tolist() if self._packing.pages else []
                found = [among(records, keys) for records in (self._recent, as_records(stored.pages(pages)))]
                return sums([b"".join(found)], keys, np.array([0, len(keys)], np.int32), len(self.stored.columns))
            except MergedError:
                self._packing, self._recent = self.store.state().packing, None

    def counts_without(self, features: Features, own: Sequence[Share]) -> Counts:
        """For each message, as they would be without its own example."""
        counts = self.counts(features)
        add_shares(counts, np.arange(len(counts), dtype=np.int32), features, own)
        return counts.clip(0)

    def weigh(
        self, features: Features, own: Sequence[Share], labels: Indices, new: Flags
    ) -> tuple[list[Weight], Scores]:
        scores = self.estimator.score(
            features, counts := self.counts_without(features, own), self.totals, by_words=True
        )
        return self.estimator.weigh(features, counts, scores, self.totals, labels, new), scores

    def _check(self, state: State) -> None:
        name = self.store.name
        if not state.stored_settings and name != DEFAULT_MODEL:
            raise unknown_model(name)
        check_tokenizer(name, state)

    def _load(self) -> State | None:
        """Read the counts page by page while others write. None if that must start over.

        Each page of named counts is exact when it is read, and the log keeps it so. A count that no page holds was
        zero at some moment of the scan; as no count goes below zero, it is exact from then on.
        """
        state, self._table = self.store.state(), Table(0)
        self._check(state)
        self.estimator = estimators.create(state.settings, state.salt)
        self.stored = self.store.counts(self.estimator.labels)
        self.has_copy = self._wants_copy or self.estimator.counts_values
        self._table, self._values, self._zeroed = Table(len(self.estimator.labels)), Counter[str](), 0
        if not self.has_copy:
            return state
        if (head := self._load_packed(state)) is None:
            return None
        for found in self.stored.scan(head, range(len(self.stored.keys))):
            if found.position is None or (found.position != head and self._is_apart(found.state)):
                return None
            self._apply(found.changes)
            self._set(found.column, found.names, found.counts)
            state = found.state
        return state

    def _load_packed(self, state: State) -> str | None:
        """Gives the head that they are of. Adding them takes so long that a merge would come, and the log move on."""
        try:
            parts = deque(every_record(self.store.packed(state.packing, self.estimator.labels)))
        except MergedError:
            return None
        head, missed = state.head, list[Logged]()
        while parts:
            add_records(self._table, parts.popleft())
            if state.packing.pages:
                if not (reached := self._catch_up(head, missed.extend)):
                    return None
                head = reached.head
        self._table.counts.clip(0, out=self._table.counts)  # only spoilt records add up to less
        self._apply(missed)
        return head

    def _catch_up(self, position: str, take: Callable[[list[Logged]], None]) -> State | None:
        while True:
            state, reached, changes, *_ = self.stored.follow(position)
            if reached is None or self._is_apart(state):
                return None
            take(changes)
            if (position := reached) == state.head:
                return state
            if self.non_blocking:
                self._position = position
                raise BehindError

    def _is_apart(self, state: State) -> bool:
        """Whether the log has other keys than this copy, which was made before the model had a salt."""
        return state.salt != self.estimator.salt

    def _apply(self, changes: list[Logged], lowest: int = 0, sign: int = 1) -> None:
        for each in changes:
            records = as_records(each.records)
            columns, amounts = records["column"].astype(np.int32), records["amount"].astype(np.int32)
            self._add(records["key"].copy(), columns, sign * amounts, each.of, lowest)
        if self._zeroed > len(self._table) // 4:
            self._table.sweep()
            self._zeroed = 0

    def _raise_to_zero(self, changes: list[Logged]) -> None:
        """As Redis does, if what was subtracted had been deleted there."""
        for records in [as_records(each.records) for each in changes]:
            if len(less := records[records["amount"] < 0]):
                self._table.add(less["key"].copy(), less["column"].astype(np.int32), np.zeros(len(less), np.int32))

    def _set(self, column: int, names: list[str], counts: list[int]) -> None:
        page = dict(zip(names, counts, strict=True))  # a scan may give a name twice
        keys = keys_of([*page], self.estimator.salt)
        amounts = np.array([*page.values()], np.int32) - self._table.look_up(keys)[:, column]
        self._add(keys, np.full(len(keys), column, np.int32), amounts, self.estimator.columns_of([*page]))

    def _add(self, keys: Keys, columns: Indices, amounts: Indices, of: list[str], lowest: int = 0) -> None:
        known = self._table.look_up(keys).any(axis=1) if of else None
        self._zeroed += self._table.add(keys, columns, amounts, lowest)
        if known is not None:
            gained = self._table.look_up(keys).any(axis=1).astype(int) - known
            # A key may come in several columns.
            for name, change in dict(zip(keys.tolist(), zip(of, gained.tolist(), strict=True), strict=True)).values():
                self._values[name] += change


def _changes(head: str) -> int:
    return int(head.partition("-")[0] or 0)


def unknown_model(name: str) -> InputError:
    return InputError(f"There is no model {name[:64]!r}. Add it under [models] in the settings of `spamd run`.")
