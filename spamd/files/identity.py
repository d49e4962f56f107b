"""Which example each row is, such that reading the same files again changes nothing."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator

from spamd.features.document import Message, content_id
from spamd.files.rows import Row

_NAMING_ROWS = 20


class Identities:
    """A text or mail is its content, and counts once. The rows of a table count however often they repeat."""

    def __init__(self) -> None:
        self.repeats = self.conflicts = 0
        self.first_conflict: str | None = None
        # A nameless database spills to a temporary file, which bounds the memory.
        self._seen = sqlite3.connect("")
        self._seen.execute("CREATE TABLE seen (key INTEGER PRIMARY KEY, label TEXT, times INTEGER DEFAULT 1)")
        self._file, self._rows, self._table = "", 0, ""

    def examples(self, pairs: Iterable[tuple[Row, str]]) -> Iterator[tuple[Message, str]]:
        return ((message, label) for row, label in pairs if (message := self._example(row, label)))

    def close(self) -> None:
        self._seen.close()

    def _example(self, row: Row, label: str) -> Message | None:
        """None for a message that came before. Its first label stands: to relabel would reweigh it on every run."""
        if row.is_of_table:
            return self._table_row(row, label)
        message = row.message
        key = hash(message.text if message.mail is None and not message.features else content_id(message))
        if self._is_new(key, label):
            return message
        if self._seen.execute("SELECT label FROM seen WHERE key = ?", (key,)).fetchone()[0] == label:
            self.repeats += 1
        else:
            self.conflicts += 1
            self.first_conflict = self.first_conflict or f"{row.file}, line {row.line}"
        return None

    def _table_row(self, row: Row, label: str) -> Message:
        if row.file != self._file:
            self._file, self._rows, self._table = row.file, 0, ""
        self._rows += 1
        name = hashlib.sha256(f"{self._table}{content_id(row.message)}{label}".encode()).hexdigest()[:24]
        # A table is known by its first rows, so it may be moved, compressed or added to.
        if self._rows <= _NAMING_ROWS:
            self._table = name
        key, times = hash((row.file, name)), 1
        if not self._is_new(key, label):
            self._seen.execute("UPDATE seen SET times = times + 1 WHERE key = ?", (key,))
            (times,) = self._seen.execute("SELECT times FROM seen WHERE key = ?", (key,)).fetchone()
        return Message(features=row.message.features, id=f"#{name}.{times}")

    def _is_new(self, key: int, label: str) -> bool:
        return bool(self._seen.execute("INSERT OR IGNORE INTO seen (key, label) VALUES (?, ?)", (key, label)).rowcount)
