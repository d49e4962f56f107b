"""A mail that someone reported as spam outranks its copies that merely lie in an inbox, unless it was rescued."""

import hashlib
import sqlite3

from spamd.message.identity import content_id
from spamd.settings import SPAM
from spamd.store.model.reported import Reported
from spamd.store.model.store import ModelStore
from spamd.training.files.rows import Row


class Reports:
    """Those in the files. The model keeps which mailbox made each, since only that one can take it back."""

    def __init__(self) -> None:
        # A nameless database spills to a temporary file, which bounds the memory.
        self._found = sqlite3.connect("")
        self._found.execute("CREATE TABLE found (id, digest, PRIMARY KEY (id, digest)) WITHOUT ROWID")
        self._rescued: list[bytes] = []

    def __del__(self) -> None:
        self._found.close()

    def note(self, row: Row) -> None:
        identity = content_id(row.message)
        found = identity, _digest(row, identity) if row.source.mailbox else b""
        self._found.execute("INSERT OR IGNORE INTO found VALUES (?, ?)", found)

    def outranks(self, row: Row, identity: str, stored_label: str | None, store: ModelStore | None) -> bool:
        if self._found.execute("SELECT 1 FROM found WHERE id = ?", (identity,)).fetchone():
            return True
        if stored_label != SPAM or store is None:
            return False
        digest = _digest(row, identity)
        if row.source.mailbox and digest in Reported(store):
            self._rescued.append(digest)
            return False
        return True

    def save(self, store: ModelStore) -> None:
        rows = self._found.execute("SELECT digest FROM found WHERE length(digest)")
        Reported(store).change((digest for (digest,) in rows), self._rescued)


def _digest(row: Row, identity: str) -> bytes:
    return hashlib.sha256((identity + row.source.mailbox).encode(errors="surrogateescape")).digest()[:8]
