"""What mail programs note on a single mail: that it is deleted, or which Gmail labels it has."""

import csv
import os
import re
from email.headerregistry import HeaderRegistry
from functools import lru_cache

from msgspec.structs import replace

from spamd.training.files.folders import Folder
from spamd.training.files.rows import Options, Source

_LONGEST_HEADER = 2**16
_HEADER_END = re.compile(rb"\n\r?\n")
_STATUS = re.compile(rb"\nX-(Mozilla-Status2?|Status|IMAP): *(\w{1,16})")
_DELETED_BITS = {b"Mozilla-Status": 0x8, b"Mozilla-Status2": 0x200000}
_MAILDIR_FLAGS = re.compile(r"[:;!]2,([A-Za-z]*)$")
_GMAIL_LABELS = re.compile(rb"\nX-Gmail-Labels:(.*(?:\n[ \t].*)*)")
_GMAIL_RANKS = ("junk", "trash", "ham", "unclear", "inbox", "drafts", "sent", "archive", "not mail", None)


def marked(mail: bytes, file: str, folder: Folder, source: Source, options: Options) -> Source:
    """The source of one mail, given that of the others in its folder."""
    end = _HEADER_END.search(mail, 0, _LONGEST_HEADER)
    header = b"\n" + mail[: end.start() if end else _LONGEST_HEADER]
    # A sender can write this header too, so it does not get a mail out of a junk folder.
    is_settled = folder.role in ("junk", "ham", "trash", "drafts") or folder.told
    if not is_settled and (labels := _GMAIL_LABELS.search(header)):
        source = _in_gmail(labels[1], folder, options)
    elif not is_settled and header.startswith(b"\nX-GM-THRID:"):  # Takeout's first header, on a mail with no label
        source = _in_gmail(b"Archived", folder, options)
    flags = found[1] if (found := _MAILDIR_FLAGS.search(file)) else ""
    statuses = dict(reversed(_STATUS.findall(header)))
    if "T" in flags or any(_is_deleted(*each) for each in statuses.items()):
        return replace(source, skipped="deleted")
    if "D" in flags:
        return replace(source, skipped="drafts")
    if b"IMAP" in statuses and b"FOLDER INTERNAL DATA" in header:
        return replace(source, skipped="not mail")
    return source


def _is_deleted(name: bytes, value: bytes) -> bool:
    if name == b"Status":
        return re.fullmatch(rb"[AFT]*D[AFT]*", value) is not None
    return bool(re.fullmatch(rb"[0-9a-fA-F]+", value) and int(value, 16) & _DELETED_BITS.get(name, 0))


def _in_gmail(labels: bytes, folder: Folder, options: Options) -> Source:
    account = Folder(folder.path, mailbox=os.path.abspath(folder.path), has_junk=True, is_whole=True)
    folders = [account.below(folder.path, names, options) for names in _label_paths(labels)]
    best = min(folders, key=lambda each: (not each.told, _GMAIL_RANKS.index(each.role)), default=account)
    # Opened, Starred and the like are no folders.
    return (best if best.role or best.told else account.below(folder.path, ["Archived"], options)).source(options)


@lru_cache(1024)
def _label_paths(labels: bytes) -> list[list[str]]:
    line = " ".join(labels.decode(errors="replace").split())
    decoded = " ".join(str(HeaderRegistry()("X-Gmail-Labels", line)).split())
    return [label.strip().split("/") for label in next(csv.reader([decoded]), [])]
