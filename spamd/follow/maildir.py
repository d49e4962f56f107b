"""Maildirs, with subfolders as Maildir++ or as directories."""

import glob
import os
import re
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from spamd import limits
from spamd.errors import InputError, MailboxError, SettingsError
from spamd.follow.mailbox import HEAD_BYTES, Arrivals, Folder, Head, role_in
from spamd.logs import log
from spamd.settings import Follow
from spamd.training.files.input_file import InputFile
from spamd.training.files.roles import folder_names

_PLACEHOLDER = re.compile(r"\{(user|domain)\}")
_SETTLED_SECONDS = 2  # a directory's time is coarse, so a second change may leave it as it is
_TRIES = 3


def maildirs(settings: Follow) -> Iterator["Maildir"]:
    """Those that exist now."""
    if not settings.maildir:
        return
    path = os.path.abspath(os.path.expanduser(settings.maildir))
    parts = _PLACEHOLDER.split(path)
    texts, names = parts[::2], parts[1::2]
    if "user" not in names and not settings.user:
        raise SettingsError("Whose Maildir is it? Give --user ADDRESS, or put {user} in its path.")
    pattern = "([^/]+)".join(map(re.escape, texts))
    for found in sorted(glob.glob("*".join(map(glob.escape, texts)))):
        if os.path.isdir(f"{found}/cur") and (match := re.fullmatch(pattern, found)):
            named = dict(zip(names, match.groups(), strict=True))
            user = named.get("user") or settings.user or ""
            yield Maildir(found, f"{user}@{named['domain']}" if "domain" in named and "@" not in user else user)


class Maildir:
    """A folder's cursor is a checksum of each mail's name: a move keeps a file's time, and a flag changes its ctime."""

    def __init__(self, path: str, user: str) -> None:
        self.name, self.user = path, user
        self._listed: dict[str, dict[str, str]] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # A folder's name is its owner's text, and stays out of the log.
            raise MailboxError(f"Cannot read the Maildir {self.name}: {error.strerror}.") from None
        finally:
            self._listed.clear()

    def folders(self) -> list[Folder]:
        found, waiting = [], [(self.name, list[str]())]
        while waiting:
            path, names = waiting.pop()
            with os.scandir(path) as entries:  # no links: they may lead to another person's mail
                inside = {each.name: each for each in entries if each.is_dir(follow_symlinks=False)}
            if times := [inside[name].stat().st_mtime_ns for name in ("new", "cur") if name in inside]:
                stamp = b"" if abs(time.time() - max(times) / 1e9) < _SETTLED_SECONDS else str(times).encode()
                found.append(Folder(os.path.relpath(path, self.name), role_in(names or ["Inbox"]), stamp))
            for name in inside.keys() - {"new", "cur", "tmp"}:
                waiting.append((inside[name].path, names + folder_names(name)))
        return found

    def arrivals(self, folder: Folder, cursor: bytes, since: float = 0) -> Arrivals:
        paths, times = self._list(folder), dict[str, float]()
        keys = list(paths)
        sums = np.fromiter(map(zlib.crc32, map(os.fsencode, keys)), "<u4", len(keys))
        for place in np.flatnonzero(~np.isin(sums, np.frombuffer(cursor, "<u4"))).tolist():
            times[keys[place]] = time.time()
            with suppress(FileNotFoundError):
                times[keys[place]] = os.stat(paths[keys[place]]).st_mtime
        return Arrivals(sorted((key for key in times if times[key] >= since), key=times.__getitem__), sums.tobytes())

    def heads(self, folder: Folder, keys: Sequence[str]) -> Iterator[Head]:
        return filter(None, (self._read(folder, key, HEAD_BYTES) for key in keys))

    def read(self, folder: Folder, key: str) -> bytes | None:
        return whole.start if (whole := self._read(folder, key, limits.MESSAGE_BYTES)) else None

    def _list(self, folder: Folder) -> dict[str, str]:
        """Each mail's path, by the part of its name that stays."""
        paths = self._listed[folder.name] = {}
        for part in ("new", "cur"):  # in the order that mail takes, so that none slips between them
            if os.path.islink(path := os.path.join(self.name, folder.name, part)):
                continue
            with suppress(FileNotFoundError), os.scandir(path) as entries:
                for entry in entries:
                    key, _, flags = entry.name.partition(":2,")
                    if "T" not in flags and not key.startswith(".") and entry.is_file(follow_symlinks=False):
                        paths[key] = entry.path
        return paths

    def _read(self, folder: Folder, key: str, most: int) -> Head | None:
        for _ in range(_TRIES):
            if not (path := self._listed[folder.name].get(key)):
                break
            try:
                with open(path, "rb") as file, InputFile(Path(path), key).bytes() as stream:
                    return Head(key, os.fstat(file.fileno()).st_mtime, stream.read(most))
            except (FileNotFoundError, InputError) as error:
                if os.path.exists(path):  # encrypted or damaged, so another try is no use
                    log.warning("skipped a mail", mailbox=self.name, cause=str(error))
                    break
                self._list(folder)  # a new flag has renamed it, or it is gone
        return None
