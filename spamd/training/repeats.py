"""Skipping the messages that came before, so that reading the same files again changes nothing."""

import sqlite3

from spamd.message.identity import content_id
from spamd.training.files.rows import Row


class Repeats:
    """A text or mail is its content, and counts once. The rows of a table come with their ids."""

    def __init__(self) -> None:
        self.count = self.conflicts = 0
        self.first_conflict: str | None = None
        # A nameless database spills to a temporary file, which bounds the memory.
        self._seen = sqlite3.connect("")
        self._seen.execute("CREATE TABLE seen (key INTEGER PRIMARY KEY, label TEXT)")

    def close(self) -> None:
        self._seen.close()

    def why_skipped(self, row: Row, label: str, identity: str | None = None) -> str | None:
        """A message's first label stands: to relabel would reweigh it on every run."""
        if row.is_of_table:
            return None
        message = row.message
        key = hash(message.text if message.mail is None and not message.features else identity or content_id(message))
        if self._seen.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (key, label)).rowcount:
            return None
        if self._seen.execute("SELECT label FROM seen WHERE key = ?", (key,)).fetchone()[0] == label:
            self.count += 1
            return "repeated"
        self.conflicts += 1
        self.first_conflict = self.first_conflict or f"{row.file}, line {row.line}"
        return "labelled otherwise before"
