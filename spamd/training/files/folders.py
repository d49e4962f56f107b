"""The folders of a tree, each with the role that its name and its place give it, and the files in them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from spamd.settings import NORMAL, SPAM
from spamd.training.files.input_file import unreadable
from spamd.training.files.labels import FLAGS, NAMED, plain_label
from spamd.training.files.roles import Role, folder_names, role_of
from spamd.training.files.rows import UNCLEAR, Options, Source

# What systems and mail programs keep beside the mail.
_LITTER = re.compile(
    r"thumbs\.db|desktop\.ini|__macosx|lost\+found|table_of_contents|info\.plist|maildata|dovecot[.-].*|subscriptions|"
    r"maildirfolder|maildirsize|courier(imap|pop).*|cyrus\.\w+|sieve|(msgfilterrules|popstate|rules)\.dat|"
    r"(filter|junk)log\.html|archive_browser\.html|.*\.(msf|mozmsgs|wdseml|emlxpart|sieve|svbin|cmeta|lock)",
    re.IGNORECASE,
)
_APPLE_PART = re.compile(r"[0-9A-F-]{36}|Data|Messages|\d")
_MAILDIR_NAMES = ("maildir", ".maildir")
_MAIL_HOLDERS = ("cur", "new")
_SKIPPED = ("trash", "drafts", "not mail")


class Folder(Struct, frozen=True):
    path: str
    names: tuple[str, ...] = ()
    """From the top of its mailbox, or else from the path that was given."""
    role: Role | None = None
    told: str | None = None
    """The label that the user gave it by name."""
    mailbox: str = ""
    """The real path of the folder that holds one person's inbox and other folders."""
    has_junk: bool = False
    """Whether that mailbox has a known junk folder. If not, any other might be it."""
    is_whole: bool = False
    """Whether all of that mailbox is read."""

    def below(self, path: str, names: list[str], options: Options) -> "Folder":
        role, told = self.role, self.told
        for name in names:
            own = role_of(name)
            if options.names_label(name):
                role, told = own, name
            elif own and _inherited(role, own) != role:
                role, told = _inherited(role, own), None
        return replace(self, path=path, names=(*self.names, *names), role=role, told=told)

    def source(self, options: Options, *, is_mail: bool = True) -> Source:
        name = "/".join(self.names or ["Inbox"]) if self.mailbox else self.path
        source = Source(name, self.path, self.mailbox if self.is_whole or self.role == "junk" else "")
        role = self.role if self.names or self.role or not self.mailbox else "inbox"
        if not options.labelled:
            return source
        if self.told:
            is_skipped = options.is_skipped(self.told)
            return replace(source, skipped="by --map") if is_skipped else replace(source, label=self.told)
        if role in ("junk", "ham"):
            return replace(source, label=SPAM if role == "junk" else NORMAL)
        # Among folders of texts, or for a model of topics, Archive and Drafts are labels like any other.
        if not (is_mail or self.mailbox) or not (role or self.mailbox) or options.has_other_labels:
            return replace(source, label=options.label)
        if role in _SKIPPED:
            return replace(source, skipped=role)
        if role != "sent" and options.label and not _is_normal(options.label):
            return replace(source, label=options.label)
        if role == "unclear" or not (role or self.has_junk or options.label):
            return replace(source, skipped=UNCLEAR)
        return replace(source, label=NORMAL, is_presumed=True)


def _inherited(above: Role | None, own: Role) -> Role:
    """The role of a folder named for ``own``, inside another."""
    if above in ("trash", "drafts"):
        return above
    if above == "junk" and own in ("inbox", "sent"):
        return "unclear"
    if above in ("junk", "ham", "unclear") and own in ("archive", "unclear", "not mail"):
        return above
    return "ham" if above == "ham" and own in ("inbox", "sent") else own


def _is_normal(label: str) -> bool:
    return (NAMED | FLAGS).get(plain_label(label)) == NORMAL


def given(path: Path, name: str, options: Options) -> Folder:
    """A folder or mbox that the user named. ``--label`` outranks its name, but makes nothing normal against it."""
    inner = Path(os.path.abspath(name))
    if inner.name in _MAIL_HOLDERS or (inner.name == "mbox" and inner.parent.suffix == ".mbox"):
        inner = inner.parent
    names, outer = folder_names(inner.name), inner.parent
    while outer.suffix in (".sbd", ".mbox"):
        names, outer = folder_names(outer.name) + names, outer.parent
    is_subfolder = (outer / "cur").is_dir() or (inner.name.startswith(".") and (inner / "cur").is_dir())
    if inner.name.lower() in _MAILDIR_NAMES or (not is_subfolder and path.name in _MAIL_HOLDERS):
        is_subfolder, names = False, names if role_of(names[-1]) else ["Inbox"]
    folder = Folder(name).below(name, names, options)
    if is_subfolder or folder.role == "junk":
        folder = replace(folder, mailbox=os.path.realpath(outer))
    if options.label and not options.is_mapped(folder.told):
        if not _is_normal(options.label):
            return replace(folder, role=None)
        if options.is_one_path and folder.role != "junk":
            return replace(folder, role=folder.role if folder.role in ("inbox", "sent", "archive", "ham") else None)
    return folder


def walk(
    folder: Folder, options: Options, above: frozenset[str] = frozenset()
) -> Iterator[tuple[os.DirEntry[str], Folder, bool]]:
    """Each file, its folder, and whether it is a Maildir's mail."""
    real = os.path.realpath(folder.path)
    if real in above:  # a link back up
        return
    entries, name = _entries(folder.path), os.path.basename(real)
    inside = {each.name for each in entries if each.is_dir()}
    is_named_maildir = name.lower() in _MAILDIR_NAMES
    is_maildir = "cur" in inside or ("new" in inside and ("tmp" in inside or is_named_maildir or name.startswith(".")))
    in_apple_folder = any(part.endswith(".mbox") for part in Path(real).parts) and "Attachments" in inside
    has_mbox = any(each.name.endswith(".mbox") for each in entries)
    # A single mail is named after its subject.
    named = (each.name for each in entries if each.name in inside or not each.name.lower().endswith((".eml", ".txt")))
    roles = {role_of(folder_names(each)[0]) for each in named}
    # Whatever its user is called, only the top of a Maildir++ has such subfolders.
    is_top = is_named_maildir or (is_maildir and any(each.startswith(".") for each in inside))
    if is_top or (not folder.mailbox and ("inbox" in roles or (is_maildir and folder.role is None))):
        role = folder.role if folder.role in ("junk", "ham") else None
        folder = Folder(folder.path, (), role, folder.told, real, "junk" in roles, is_whole=True)
    for entry in entries:
        if entry.name not in inside:
            if entry.is_file():
                yield entry, folder, name in _MAIL_HOLDERS and ":2," in entry.name
        elif is_maildir and entry.name in _MAIL_HOLDERS:
            yield from ((mail, folder, True) for mail in _entries(entry.path) if mail.is_file())
        elif has_mbox and _holds_settings(entry.path):
            continue
        elif not (is_maildir and entry.name == "tmp") and not (in_apple_folder and entry.name == "Attachments"):
            # Apple Mail spreads one folder's mails over many directories.
            is_spread = ".mbox" in folder.path and _APPLE_PART.fullmatch(entry.name)
            below = folder.below(entry.path, [] if is_spread else folder_names(entry.name), options)
            yield from walk(below, options, above | {real})


def _holds_settings(folder: str) -> bool:
    """Takeout keeps filters and signatures beside its mbox, in a folder that is named in the user's language."""
    paths = [each.path for each in _entries(folder)]
    return all(path.endswith(".json") for path in paths) and any(map(_is_one_document, paths))


def _is_one_document(path: str) -> bool:
    """Unlike JSON Lines, it has no message on its first line."""
    try:
        with open(path, "rb") as file:
            return file.readline(100).strip() in (b"{", b"[", b"{}", b"[]")
    except OSError as error:
        raise unreadable(path, error) from None


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(filter(_is_wanted, entries), key=lambda entry: entry.name)
    except OSError as error:
        raise unreadable(folder, error) from None


def _is_wanted(entry: os.DirEntry[str]) -> bool:
    if not entry.name.startswith("."):
        return not _LITTER.fullmatch(entry.name)
    if not entry.is_dir():
        return not entry.name.startswith("._") and role_of(entry.name) in ("junk", "ham")
    is_named = entry.name.lower() in _MAILDIR_NAMES or entry.name.endswith(".directory")
    is_maildir = any(os.path.isdir(os.path.join(entry.path, each)) for each in _MAIL_HOLDERS)
    return is_named or is_maildir or role_of(entry.name) in ("junk", "ham")
