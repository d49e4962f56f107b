"""From the paths that a user names to rows: tell each file's format, and hand it to its reader."""

import pkgutil
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from spamd import limits
from spamd.errors import InputError
from spamd.message.document import checked_values, too_large
from spamd.training.files import folders
from spamd.training.files.input_file import InputFile, not_text, unreadable
from spamd.training.files.labels import label_in_name
from spamd.training.files.rows import Options, Row, bad_row
from spamd.training.formats import FORMATS, WHOLE, Format
from spamd.training.formats.csv_columns import is_labelled_csv
from spamd.training.formats.mailboxes import mail_format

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


def read_rows(files: Sequence[InputFile], options: Options) -> Iterator[Row]:
    for file in files:
        if file.path.is_dir():
            for path, label, is_mail in folders.walk(file.path, options.label):
                own = replace(options, label=label, format="eml" if is_mail else options.format)
                yield from _checked_rows(InputFile(path, str(path)), own, in_folder=True)
        else:
            yield from _checked_rows(file, options, in_folder=False)


def _checked_rows(file: InputFile, options: Options, *, in_folder: bool) -> Iterator[Row]:
    kind = FORMATS[options.format] if options.format else _format(file, options, in_folder=in_folder)
    label = options.label
    if label is None and not kind.has_labels:  # spam.csv often holds both labels
        label = label_in_name(file.unpacked_name.stem)
    if kind.is_text:
        with file.text(options.encoding) as text:
            if "\0" in text.read(100):
                raise bad_row(file.name, 1, not_text(options.encoding))
    for row in pkgutil.resolve_name(f"spamd.training.formats.{kind.reader}")(file, options):
        message = row.message
        try:
            if message.size > limits.MESSAGE_BYTES:
                raise too_large(message.size)
            if message.features is not None:
                checked_values(message.features)
        except InputError as error:
            raise bad_row(row.file, row.line, error) from None
        if not row.label or row.label.isspace():
            row.label = label
        yield row


def _format(file: InputFile, options: Options, *, in_folder: bool) -> Format:
    """By its name, or else by its content."""
    suffix = file.unpacked_name.suffix.lower()
    if by_name := [kind for kind in FORMATS.values() if suffix in kind.suffixes]:
        return by_name[0]
    with file.bytes() as stream:
        if name := mail_format(stream.read(_START).removeprefix(b"\xef\xbb\xbf").lstrip()):
            return FORMATS[name]
    if suffix == ".mbox":
        return FORMATS["mbox"]
    if in_folder:
        return WHOLE
    with file.text(options.encoding) as text:
        if "".join(text.read(_START).split()).startswith(('{"', '[{"')):
            return FORMATS["jsonl"]
    has_columns = options.separator or options.text_column or options.label_column or options.table or options.header
    return FORMATS["csv" if has_columns or is_labelled_csv(file, options) else "lines"]
