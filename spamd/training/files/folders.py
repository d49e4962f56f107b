"""The files in a Maildir or a tree of folders, with the labels that the folders' names give them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from spamd.training.files.labels import label_in_name
from spamd.training.files.source import unreadable

_LITTER = {"thumbs.db", "desktop.ini", "__macosx"}


class Found(NamedTuple):
    path: Path
    label: str
    is_mail: bool


def walk(folder: Path, label: str | None) -> Iterator[Found]:
    """``label`` holds until a folder below names spam or normal. Without one, any folder's name is a label."""
    return _walk(folder, label or label_in_name(folder.resolve().name), frozenset())


def _walk(folder: Path, label: str | None, above: frozenset[Path]) -> Iterator[Found]:
    real = folder.resolve()
    if real in above:  # a link back up
        return
    if (folder / "cur").is_dir():
        # Not its subfolders: the label of an inbox is not that of its .Junk or .Trash.
        for path in _entries(folder / "cur") + (_entries(folder / "new") if (folder / "new").is_dir() else []):
            yield Found(path, label or real.name, True)
        return
    for path in _entries(folder):
        if path.is_dir():
            yield from _walk(path, label_in_name(path.name) or label, above | {real})
        elif path.is_file():
            yield Found(path, label or label_in_name(path.stem) or real.name, False)


def _entries(folder: Path) -> list[Path]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise unreadable(str(folder), error) from None
    shown = (path for path in paths if not path.name.startswith(".") or label_in_name(path.name))
    return [path for path in shown if path.name.casefold() not in _LITTER]
