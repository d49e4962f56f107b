"""From the paths that a user names to rows: tell each file's format, and hand it to its reader."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from spamd import limits
from spamd.errors import InputError
from spamd.message.document import Message, checked_values, too_large
from spamd.training.files import dialect, folders
from spamd.training.files.json_lines import read_json_lines
from spamd.training.files.labels import label_in_name
from spamd.training.files.layout import has_labels
from spamd.training.files.mailboxes import mail_format, read_eml, read_mbox
from spamd.training.files.rows import Options, Row, bad_row
from spamd.training.files.source import Source, not_text, unreadable
from spamd.training.files.tables import read_table

STANDARD_INPUT = "standard input"

_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".eml": "eml"}
_START = 4096


@contextmanager
def opened(names: Sequence[str]) -> Iterator[list[Source]]:
    """Sources that can be read more than once. A pipe is copied to a temporary file for that."""
    with ExitStack() as stack:
        sources = []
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
            sources.append(Source(path, STANDARD_INPUT if name == "-" else name))
        yield sources


def read_rows(sources: Sequence[Source], options: Options) -> Iterator[Row]:
    for source in sources:
        if source.path.is_dir():
            for path, label, is_mail in folders.walk(source.path, options.label):
                own = replace(options, label=label, format="eml" if is_mail else options.format)
                yield from _checked_rows(Source(path, str(path)), own, in_folder=True)
        else:
            yield from _checked_rows(source, options, in_folder=False)


def _checked_rows(source: Source, options: Options, *, in_folder: bool) -> Iterator[Row]:
    kind = options.format or _format(source, options, in_folder=in_folder)
    label = options.label
    if label is None and kind not in ("csv", "jsonl"):  # spam.csv often holds both labels
        label = label_in_name(source.unpacked_name.stem)
    for row in _reader(kind, source, options):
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


def _reader(kind: str, source: Source, options: Options) -> Iterator[Row]:
    if kind in ("eml", "mbox"):
        return read_eml(source) if kind == "eml" else read_mbox(source)
    with source.text(options.encoding) as text:
        if "\0" in text.read(100):
            raise bad_row(source.name, 1, not_text(options.encoding))
    readers = {"csv": read_table, "jsonl": read_json_lines, "lines": _read_lines, "whole": _read_whole}
    return readers[kind](source, options)


def _format(source: Source, options: Options, *, in_folder: bool) -> str:
    suffix = source.unpacked_name.suffix.lower()
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    with source.bytes() as stream:
        if kind := mail_format(stream.read(_START).removeprefix(b"\xef\xbb\xbf").lstrip()):
            return kind
    if suffix == ".mbox":
        return "mbox"
    if in_folder:
        return "whole"
    with source.text(options.encoding) as text:
        if "".join(text.read(_START).split()).startswith(('{"', '[{"')):
            return "jsonl"
    if options.separator or options.text_column or options.label_column or options.table or options.header:
        return "csv"
    separator = dialect.find_separator(source, options)
    sample = dialect.sample(source, options.encoding, separator, quoted=separator != "\t")
    return "csv" if has_labels(sample, options) else "lines"


def _read_lines(source: Source, options: Options) -> Iterator[Row]:
    with source.text(options.encoding) as lines:
        for number, line in enumerate(source.lines(lines), 1):
            if text := line.strip():
                yield Row(Message(text), None, source.name, number)


def _read_whole(source: Source, options: Options) -> Iterator[Row]:
    with source.text(options.encoding) as text:
        yield Row(Message(text.read(limits.MESSAGE_BYTES + 1).strip()), None, source.name, 1)
