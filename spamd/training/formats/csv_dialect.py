"""How a CSV or TSV file is cut into cells."""

import csv
from collections import Counter
from collections.abc import Generator
from contextlib import closing, suppress
from itertools import islice

from spamd import limits
from spamd.errors import InputError
from spamd.training.files.input_file import InputFile
from spamd.training.files.labels import NAMED, plain_label
from spamd.training.files.rows import LABEL_NAMES, TEXT_NAMES, Options, bad_row, plain_name

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

_SAMPLE_ROWS = 200
_TELLING_CELLS = {*LABEL_NAMES, *TEXT_NAMES, *NAMED}


def records(file: InputFile, encoding: str, separator: str, *, quoted: bool) -> Generator[Record, None, None]:
    """The rows that are not empty."""
    csv.field_size_limit(limits.MESSAGE_BYTES)
    lines, quote = file.text_lines(encoding), '"' if quoted else None
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            if any(cells):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        mend = 'Close its quotes, and write a quote inside them as "". For plain text, use --format lines.'
        raise bad_row(file.name, start, f"This row is not valid CSV ({error}). {mend}") from None


def sample(file: InputFile, encoding: str, separator: str, *, quoted: bool) -> list[Record]:
    """The first rows, up to any fault. Reading the file reports that."""
    found: list[Record] = []
    with suppress(InputError), closing(records(file, encoding, separator, quoted=quoted)) as rows:
        found.extend(islice(rows, _SAMPLE_ROWS))
    return found


def usual_width(rows: list[Record]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_separator(file: InputFile, options: Options) -> str:
    """The one that sets labels and column names apart, or else cuts most rows alike."""

    def fit(separator: str) -> tuple[bool, float]:
        # Each way, since tabs are often written without quoting.
        samples = [sample(file, options.encoding, separator, quoted=quoted) for quoted in (True, separator != "\t")]
        rows = max(samples, key=len)
        cut = [cells for _, cells in rows if len(cells) > 1]
        telling = any(
            plain_name(cell) in _TELLING_CELLS or plain_label(cell) in NAMED for row in cut[:3] for cell in row
        )
        width = usual_width(rows)
        return telling, sum(len(cells) == width for cells in cut) / max(len(rows), 1)

    return options.separator or max("\t,;|" if file.unpacked_name.suffix.lower() != ".csv" else ",;\t|", key=fit)


def is_quoted(file: InputFile, encoding: str, separator: str) -> bool:
    """Spreadsheets quote between tabs and most programs do not. There, a stray quote would swallow rows."""
    if separator != "\t":
        return True
    try:
        with closing(records(file, encoding, separator, quoted=True)) as rows:
            return not any("\t" in cell and "\n" in cell for _, cells in rows for cell in cells)
    except InputError:
        return False
