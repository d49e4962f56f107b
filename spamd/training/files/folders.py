"""The files in a Maildir or a tree of folders, with the labels that the folders' names give them."""

from collections.abc import Iterator
from pathlib import Path

from spamd.training.files.input_file import unreadable
from spamd.training.files.labels import label_in_name

_LITTER = {"thumbs.db", "desktop.ini", "__macosx"}


def walk(folder: Path, label: str | None, above: frozenset[Path] = frozenset()) -> Iterator[tuple[Path, str, bool]]:
    """Each file, its label, and whether it is in a Maildir.

    ``label`` holds until a folder below names spam or normal. Without one, any folder's name is a label.
    """
    real = folder.resolve()
    if real in above:  # a link back up
        return
    if not above:
        label = label or label_in_name(real.name)
    if (folder / "cur").is_dir():
        # Not its subfolders: the label of an inbox is not that of its .Junk or .Trash.
        for path in _entries(folder / "cur") + (_entries(folder / "new") if (folder / "new").is_dir() else []):
            yield path, label or real.name, True
        return
    for path in _entries(folder):
        if path.is_dir():
            yield from walk(path, label_in_name(path.name) or label, above | {real})
        elif path.is_file():
            yield path, label or label_in_name(path.stem) or real.name, False


def _entries(folder: Path) -> list[Path]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise unreadable(str(folder), error) from None
    shown = (path for path in paths if not path.name.startswith(".") or label_in_name(path.name))
    return [path for path in shown if path.name.casefold() not in _LITTER]
