"""Which example each row is, such that reading the same files again changes nothing."""

import sqlite3
from collections.abc import Iterable, Iterator

from spamd.message.document import Message
from spamd.message.identity import content_id
from spamd.training.files.rows import Row


class Identities:
    """A text or mail is its content, and counts once. The rows of a table come with their ids."""

    def __init__(self) -> None:
        self.repeats = self.conflicts = 0
        self.first_conflict: str | None = None
        # A nameless database spills to a temporary file, which bounds the memory.
        self._seen = sqlite3.connect("")
        self._seen.execute("CREATE TABLE seen (key INTEGER PRIMARY KEY, label TEXT)")

    def examples(self, pairs: Iterable[tuple[Row, str]]) -> Iterator[tuple[Message, str]]:
        return ((message, label) for row, label in pairs if (message := self._example(row, label)))

    def close(self) -> None:
        self._seen.close()

    def _example(self, row: Row, label: str) -> Message | None:
        """None for a message that came before. Its first label stands: to relabel would reweigh it on every run."""
        if row.is_of_table:
            return row.message
        message = row.message
        key = hash(message.text if message.mail is None and not message.features else content_id(message))
        if self._seen.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (key, label)).rowcount:
            return message
        if self._seen.execute("SELECT label FROM seen WHERE key = ?", (key,)).fetchone()[0] == label:
            self.repeats += 1
        else:
            self.conflicts += 1
            self.first_conflict = self.first_conflict or f"{row.file}, line {row.line}"
        return None
