"""Skipping the messages that came before, so that reading the same files again changes nothing."""

import json
import sqlite3
from collections.abc import Sequence

from spamd.message.identity import content_id
from spamd.training.files.rows import Row


def key_of(row: Row, identity: str | None = None) -> int | None:
    """What its repeats share. ``identity`` is its ``content_id``, if that is at hand."""
    message = row.message
    if message.mail is None and not message.features and message.text is not None:
        return hash(message.text)
    return None if row.is_of_table else hash(identity or content_id(message))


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

    def first_labels(self, keys: Sequence[int | None]) -> dict[int | None, str]:
        """Of those that came before."""
        query = "SELECT key, label FROM seen WHERE key IN (SELECT value FROM json_each(?))"
        return dict(self._seen.execute(query, (json.dumps(keys),)))

    def why_skipped(self, pairs: Sequence[tuple[Row, str]], keys: Sequence[int | None]) -> list[str | None]:
        """A message's first label stands: to relabel would reweigh it on every run. One without a key is no repeat."""
        earlier, new, whys = self.first_labels(keys), dict[int, str](), list[str | None]()
        for (row, label), key in zip(pairs, keys, strict=True):
            if key is None:
                whys.append(None)
            elif (first := earlier.get(key) or new.get(key)) is None:
                new[key] = label
                whys.append(None)
            elif first == label:
                self.count += 1
                whys.append("repeated")
            else:
                self.conflicts += 1
                self.first_conflict = self.first_conflict or f"{row.file}, line {row.line}"
                whys.append("labelled otherwise before")
        self._seen.execute("INSERT INTO seen SELECT key, value FROM json_each(?) ORDER BY 0 + key", (json.dumps(new),))
        return whys
