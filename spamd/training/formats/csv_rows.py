"""CSV and TSV: a label and a text in each row, or a label and features."""

import re
from collections.abc import Iterator
from functools import lru_cache

from spamd.errors import InputError
from spamd.message.document import Message
from spamd.training.files.input_file import InputFile
from spamd.training.files.rows import Options, Row, bad_row
from spamd.training.formats import csv_dialect
from spamd.training.formats.csv_columns import find_columns


def read_csv(file: InputFile, options: Options) -> Iterator[Row]:
    separator = csv_dialect.find_separator(file, options)
    quoted = csv_dialect.is_quoted(file, options.encoding, separator)
    records = csv_dialect.records(file, options.encoding, separator, quoted=quoted)
    if not (sample := csv_dialect.sample(file, options.encoding, separator, quoted=quoted)):
        next(records, None)  # raises the fault, unless the file is empty
        return
    try:
        first_line, names, label, identity, text, features = find_columns(sample, options)
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None
    width, needed = len(names), 1 + max(at for at in (label, identity, text, *features) if at is not None)
    # A spreadsheet that cut a text at its commas leaves the rest in unnamed columns.
    spills = text is not None and text + 1 < width and not any(names[text + 1 :]) and needed == text + 1
    for line, cells in records:
        if line < first_line or cells == names:  # joined files repeat their header
            continue
        if len(cells) < needed or (len(cells) > width and any(cells[width:])):
            raise bad_row(
                file.name,
                line,
                f"This row has {len(cells)} of the table's {width} columns. Put a text that holds {separator!r} "
                "in double quotes, or name another separator with --separator. For plain text, use --format lines.",
            )
        if text is None:
            message = Message(features={names[at]: value for at in features if (value := _category(cells[at]))})
        else:
            message = Message((separator.join(filter(None, cells[text:])) if spills else cells[text]).strip())
        own_id = None if identity is None else cells[identity].strip()
        yield Row(message, None if label is None else cells[label], file.name, line, own_id)


@lru_cache(4096)
def _category(cell: str) -> str:
    """2.0 is 2, as it is in JSON."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", cell.strip())
