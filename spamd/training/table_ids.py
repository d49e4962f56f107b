"""Ids for the rows of tables: equal rows all count, but the same table counts once, also after it has grown.

A row's id is a digest of the whole table that it was first learnt in, and its place. So the id of a table's last row
follows from the rows up to there, and a longer file can ask the model whether it starts with a learnt table.
"""

import hashlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

from msgspec.structs import replace

from spamd.message.identity import content_id
from spamd.training.files.rows import Row

_AT_ONCE = 1000
_OLD_NAMING_ROWS = 20


class _Placed(NamedTuple):
    row: Row
    label: str
    table: int
    place: int
    digest: str
    """Of the table up to this row."""
    old_id: str
    """What spamd 0.1.0 called it, which knew a table by its first rows. Empty if the model has no such table."""


class TableIds:
    def __init__(self, are_learnt: Callable[[list[str]], list[bool]]) -> None:
        self._are_learnt = are_learnt
        self._ends: dict[int, list[tuple[int, str]]] = {}
        """For each table, the last place and the digest of the learnt ones that it starts with, and its own."""
        self._old_rows: dict[int, int] = {}
        """For each table, how many of its first rows were learnt under old ids."""

    def recognise(self, pairs: Iterable[tuple[Row, str]]) -> None:
        """A pass that must come before ``named``."""
        earlier = set[str]()
        for table, rows in groupby(self._placed(p for p in pairs if p[0].is_of_table), lambda each: each.table):
            ends, old_rows, last_old, old_labels, labels = [], 0, 0, set(), set()
            while batch := list(islice(rows, _AT_ONCE)):
                are_ends = self._are_learnt([f"#{each.digest}:{each.place}" for each in batch])
                are_old = self._are_learnt([each.old_id for each in batch]) if batch[0].old_id else [False] * len(batch)
                for each, is_end, is_old in zip(batch, are_ends, are_old, strict=True):
                    labels.add(each.label)
                    if is_end or each.digest in earlier:
                        ends.append((each.place, each.digest))
                    if is_old:
                        old_rows, last_old = old_rows + 1, each.place
                        old_labels.add(each.label)
            earlier.add(each.digest)
            self._ends[table] = [*ends, (each.place, each.digest)]
            # Old ids do not say where their table ended. A whole one has no gap, and has every label.
            self._old_rows[table] = old_rows if old_rows == last_old and old_labels == labels else 0

    def named(self, pairs: Iterable[tuple[Row, str]]) -> Iterator[tuple[Row, str]]:
        for row, label, table, place, _, old_id in self._placed(pairs):
            if row.is_of_table:
                ends = self._ends[table]
                _, digest = ends[bisect_left(ends, (place, ""), hi=len(ends) - 1)]
                identity = old_id if place <= self._old_rows[table] else f"#{digest}:{place}"
                row.message = replace(row.message, id=identity)
            yield row, label

    def _placed(self, pairs: Iterable[tuple[Row, str]]) -> Iterator[_Placed]:
        file, line, table, place, digest, old_id = "", 0, 0, 0, "", ""
        for row, label in pairs:
            if row.is_of_table:
                content = content_id(row.message) + label
                if row.file != file or row.line <= line:
                    table, place, digest, head, times = table + 1, 0, "", "", Counter[str]()
                    [may_be_old] = self._are_learnt([f"#{_digest(content)}.1"])
                file, line, place, digest, old_id = row.file, row.line, place + 1, _digest(digest + content), ""
                if may_be_old:
                    name = _digest(head + content)
                    times[name] += 1
                    head, old_id = name if place <= _OLD_NAMING_ROWS else head, f"#{name}.{times[name]}"
            yield _Placed(row, label, table, place, digest, old_id)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
