"""A mail that someone reported as spam outranks its copies that merely lie in an inbox, unless it was rescued."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice

from spamd.message.identity import content_id
from spamd.settings import SPAM
from spamd.store.model.store import ModelStore
from spamd.training.files.rows import Row

_AT_ONCE = 1000


class Reports:
    """Those in the files. The model keeps which mailbox made each, since only that one can take it back."""

    def __init__(self) -> None:
        # A nameless database spills to a temporary file, which bounds the memory.
        self._found = sqlite3.connect("")
        self._found.execute("CREATE TABLE found (id, mark, PRIMARY KEY (id, mark)) WITHOUT ROWID")
        self._rescued: list[bytes] = []

    def __del__(self) -> None:
        self._found.close()

    def note(self, row: Row) -> None:
        identity = content_id(row.message)
        found = identity, _mark(row, identity) if row.source.mailbox else b""
        self._found.execute("INSERT OR IGNORE INTO found VALUES (?, ?)", found)

    def outranks(self, row: Row, identity: str, stored_label: str | None, store: ModelStore | None) -> bool:
        if self._found.execute("SELECT 1 FROM found WHERE id = ?", (identity,)).fetchone():
            return True
        if stored_label != SPAM or store is None:
            return False
        mark = _mark(row, identity)
        if row.source.mailbox and store.redis.call("SISMEMBER", store.keys.reported, mark):
            self._rescued.append(mark)
            return False
        return True

    def save(self, store: ModelStore) -> None:
        rows = self._found.execute("SELECT mark FROM found WHERE length(mark)")
        for command, marks in (("SADD", (mark for (mark,) in rows)), ("SREM", self._rescued)):
            for some in _chunks(marks):
                store.redis.call(command, store.keys.reported, *some)


def _mark(row: Row, identity: str) -> bytes:
    return hashlib.sha256((identity + row.source.mailbox).encode(errors="surrogateescape")).digest()[:8]


def _chunks(marks: Iterable[bytes]) -> Iterator[list[bytes]]:
    rest = iter(marks)
    return iter(lambda: list(islice(rest, _AT_ONCE)), [])
