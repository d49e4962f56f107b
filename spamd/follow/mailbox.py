"""One person's folders, as a Maildir and an IMAP server both show them. Nothing here changes a mailbox."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from spamd.training.files import folders
from spamd.training.files.roles import Role
from spamd.training.files.rows import Options

HEAD_BYTES = 2**16


class Folder(NamedTuple):
    name: str
    role: Role | None
    stamp: bytes
    """Stays the same while nothing arrives. Empty if that cannot be told just now."""


class Arrivals(NamedTuple):
    keys: list[str]
    """The newest last."""
    cursor: bytes
    is_renumbered: bool = False
    """Whether the old cursor was void, so that these are all of the folder's mails."""


class Head(NamedTuple):
    key: str
    received: float
    start: bytes
    """The mail's header, and maybe more."""


class Mailbox(Protocol):
    user: str
    name: str

    def opened(self) -> AbstractContextManager[None]:
        """Around the other calls. Whatever goes wrong with the mailbox becomes a ``MailboxError``."""

    def folders(self) -> list[Folder]: ...

    def arrivals(self, folder: Folder, cursor: bytes, since: float = 0) -> Arrivals:
        """What has come since the cursor, and is not deleted. Mail received before ``since`` may be left out."""

    def heads(self, folder: Folder, keys: Sequence[str]) -> Iterator[Head]:
        """Of those that are still there."""

    def read(self, folder: Folder, key: str) -> bytes | None: ...


def role_in(names: Iterable[str]) -> Role | None:
    """Of a folder, by its own name and those above it, as ``train`` reads them."""
    return folders.Folder("").below("", list(names), Options()).role
