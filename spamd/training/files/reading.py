"""From the paths that a user names to rows: tell each file's format, and hand it to its reader."""

import os
import pkgutil
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from spamd import limits
from spamd.errors import InputError
from spamd.message.document import Message, checked_values, too_large
from spamd.training.files import folders
from spamd.training.files.folders import Folder
from spamd.training.files.input_file import InputFile, not_text, unreadable
from spamd.training.files.labels import label_in_name
from spamd.training.files.marks import marked
from spamd.training.files.roles import folder_names, role_of
from spamd.training.files.rows import Options, Row, Source, bad_row
from spamd.training.formats import FORMATS, WHOLE, Format
from spamd.training.formats.csv_columns import is_labelled_csv
from spamd.training.formats.mailboxes import mail_format, not_mail

STANDARD_INPUT = "standard input"

_START = 4096


@contextmanager
def opened(names: Sequence[str]) -> Iterator[list[InputFile]]:
    """Files that can be read more than once. A pipe is copied to a temporary file for that."""
    with ExitStack() as stack:
        files = []
        for name in dict.fromkeys(names):
            path = Path(name)
            try:
                if name == "-" or not (path.is_file() or path.is_dir()):
                    pipe = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
                    copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="spamd-"))
                    shutil.copyfileobj(pipe, copy)
                    copy.flush()
                    path = Path(copy.name)
            except OSError as error:
                raise unreadable(name, error) from None
            files.append(InputFile(path, STANDARD_INPUT if name == "-" else name))
        yield files


def is_mail_folder(file: InputFile) -> bool:
    """Such a one is often empty, which is no fault."""
    return file.path.is_dir() or _format(file, Options(labelled=False), in_folder=True) is FORMATS["mbox"]


def read_rows(files: Sequence[InputFile], options: Options) -> Iterator[Row]:
    return (row for row in read_with_skipped(files, options) if not row.source.skipped)


def read_with_skipped(files: Sequence[InputFile], options: Options) -> Iterator[Row]:
    options = replace(options, is_one_path=len(files) == 1)
    for file in files:
        if (path := Path(file.path)).is_dir():
            yield from _tree_rows(folders.given(path, file.name, options), options)
            continue
        in_maildir = path.parent.name in ("cur", "new") and (path.parent.parent / "cur").is_dir()
        kind = FORMATS["eml"] if in_maildir else _format(file, options, in_folder=False)
        if in_maildir:
            folder = folders.given(path.parent, str(path.parent), options)
        elif kind is FORMATS["mbox"]:
            folder = replace(folders.given(path, str(file.unpacked_name), options), path=file.name)
        else:
            folder = Folder(file.name)
        yield from _labelled_rows(file, kind, folder, folder.source(options), options)


def _tree_rows(top: Folder, options: Options) -> Iterator[Row]:
    for (folder, in_maildir), found in groupby(folders.walk(top, options), lambda each: each[1:]):
        of_mail, own_name = folder.source(options), os.path.basename(os.path.realpath(folder.path))
        for entry, _, _ in found:
            file = InputFile(entry, entry.path)
            try:
                if in_maildir:
                    yield from _labelled_rows(file, FORMATS["eml"], folder, of_mail, options, own_name)
                else:
                    yield from _file_rows(file, folder, of_mail, options, own_name)
            except InputError:
                if os.path.lexists(entry):
                    raise
                yield _skipped(file, of_mail, "moved meanwhile")  # as mail is on a live server


def _file_rows(file: InputFile, folder: Folder, source: Source, options: Options, own_name: str) -> Iterator[Row]:
    kind = _format(file, options, in_folder=True)
    if kind is FORMATS["mbox"]:
        names = [] if file.path.name == "mbox" else folder_names(file.unpacked_name.name)
        folder = folder.below(file.name, names, options)
        source = folder.source(options)
    elif kind is WHOLE and folder.mailbox and not folder.role:
        with file.bytes() as stream:
            if b"\0" in (start := stream.read(_START)):
                raise not_mail(file.name)
        if start:
            yield _skipped(file, Source(file.name, file.name), "not mail")
        return
    elif kind.is_text:
        source = folder.source(options, is_mail=False)
    yield from _labelled_rows(file, kind, folder, source, options, own_name)


def _skipped(file: InputFile, source: Source, why: str) -> Row:
    return Row(Message(), None, file.name, 1, source=replace(source, skipped=why))


def _labelled_rows(
    file: InputFile, kind: Format, folder: Folder, source: Source, options: Options, own_name: str | None = None
) -> Iterator[Row]:
    """``own_name`` is that of the directory, if the file was found in one."""
    if source.skipped and kind is not FORMATS["mbox"]:  # an mbox is read to count its mails
        yield _skipped(file, source, source.skipped)
        return
    label = source.label
    if label is None and not source.skipped:
        # A spam.csv often holds both labels.
        label = (None if kind.has_labels and not own_name else label_in_name(file.unpacked_name.stem)) or own_name
    for row in _checked_rows(file, kind, replace(options, label=label)):
        mail, own = row.message.mail, source
        if not kind.is_text and mail is not None and options.labelled:
            own = marked(mail, file.name, folder, source, options)
        if why := row.source.skipped or ("empty" if mail == b"" or (kind is WHOLE and not row.message.text) else None):
            own = replace(own, skipped=why)
        if not row.label or row.label.isspace():
            row.label = own.label or label
        row.source = own
        yield row


@cache
def _reader(kind: Format) -> Callable[[InputFile, Options], Iterator[Row]]:
    reader: Callable[[InputFile, Options], Iterator[Row]] = pkgutil.resolve_name(
        f"spamd.training.formats.{kind.reader}"
    )
    return reader


def _checked_rows(file: InputFile, kind: Format, options: Options) -> Iterator[Row]:
    if kind.is_text:
        with file.text(options.encoding) as text:
            if "\0" in text.read(100):
                raise bad_row(file.name, 1, not_text(options.encoding))
    for row in _reader(kind)(file, options):
        message = row.message
        try:
            if message.size > limits.MESSAGE_BYTES:
                raise too_large(message.size)
            if message.features is not None:
                checked_values(message.features)
        except InputError as error:
            raise bad_row(row.file, row.line, error) from None
        yield row


def _format(file: InputFile, options: Options, *, in_folder: bool) -> Format:
    """By its name, or else by its content."""
    if options.format:
        return FORMATS[options.format]
    suffix = file.unpacked_name.suffix.lower()
    if by_name := [kind for kind in FORMATS.values() if suffix in kind.suffixes]:
        return by_name[0]
    with file.bytes() as stream:
        start = stream.read(_START).removeprefix(b"\xef\xbb\xbf").lstrip()
    if name := mail_format(start):
        return FORMATS[name]
    if suffix == ".mbox" or (not start and role_of(file.unpacked_name.name)):
        return FORMATS["mbox"]
    if in_folder:
        return WHOLE
    with file.text(options.encoding) as text:
        if "".join(text.read(_START).split()).startswith(('{"', '[{"')):
            return FORMATS["jsonl"]
    has_columns = options.separator or options.text_column or options.label_column or options.table or options.header
    return FORMATS["csv" if has_columns or is_labelled_csv(file, options) else "lines"]
