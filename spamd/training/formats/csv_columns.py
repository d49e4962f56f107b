"""Where a table's rows start and what its columns hold, from its first rows."""

from collections import Counter
from typing import NamedTuple

from spamd.errors import InputError
from spamd.training.files.input_file import InputFile
from spamd.training.files.labels import FLAGS, NAMED, plain_label
from spamd.training.files.rows import LABEL_NAMES, TEXT_NAMES, Options, find_name
from spamd.training.formats.csv_dialect import Record, find_separator, sample, usual_width

_TITLE_ROWS = 20


class Columns(NamedTuple):
    first_line: int
    names: list[str]
    label: int | None
    id: int | None
    text: int | None
    features: list[int]


def find_columns(rows: list[Record], options: Options) -> Columns:
    rows = rows[_title_rows(rows, options) :]
    first, width = [cell.strip() for cell in rows[0][1]], usual_width(rows)
    below = [cells for _, cells in rows[1:]]
    columns = [[cells[at].strip() for cells in below if at < len(cells)] for at in range(max(width, len(first)))]

    label = _chosen(first, options.label_column, "--label-column")
    text = _chosen(first, options.text_column, "--text-column")
    header = options.header
    if label is None and header is not False:
        label = find_name(first, LABEL_NAMES)
        if label is not None and _is_like_below(first[label], columns[label]):
            label = None  # such as "spam": a value, not a name
    if label is None:
        label = _label_by_values(columns if below else [[cell] for cell in first], options)
    if header is None:
        header = _is_header(first, label, columns, options)
    if label is None and options.needs_label_column:
        raise InputError(
            f"No column is clearly the label; the first row has {_listed(first)}. "
            "Name one with --label-column, or give every row one label with --label."
        )

    names = first if header else [str(number) for number in range(1, width + 1)]
    identity = find_name(names, ["id"])
    if text is None and not options.table:
        text = find_name(names, TEXT_NAMES)
    filled = [at for at, name in enumerate(names) if name and (header or any(columns[at]) or any(first[at : at + 1]))]
    others = [at for at in filled if at not in (label, identity)]
    if text is None and not options.table:
        text = _text_by_values(others, columns, names)
    features = others if text is None else []
    used = [names[at] for at in (label, text, *features) if at is not None and at < len(names)]
    times = Counter(names)
    if repeated := [name for name in used if times[name] > 1 and name]:
        raise InputError(f"Two columns are named {repeated[0][:64]!r}. Rename one.")
    if text in (None, label) and not features:
        raise InputError("There is no column beside the label. Check --separator and --text-column.")
    if max(label or 0, text or 0) >= len(names):
        raise InputError(f"The first row has only {_listed(first)}. Check --separator and --header.")
    if text is not None and len(columns[text]) > 1 and not any(columns[text]):
        raise InputError(f"The column {names[text][:64]!r} is empty. Name the texts' column with --text-column.")
    return Columns(rows[0][0] + 1 if header else rows[0][0], names, label, identity, text, features)


def is_labelled_csv(file: InputFile, options: Options) -> bool:
    """Whether a file of unknown kind is a labelled table rather than lines of text."""
    separator = find_separator(file, options)
    rows = sample(file, options.encoding, separator, quoted=separator != "\t")
    if usual_width(rows) < 2:
        return False
    try:
        return find_columns(rows, options).label is not None
    except InputError:
        first = rows[_title_rows(rows, options)][1]
        return find_name(first, [*LABEL_NAMES, *TEXT_NAMES, *NAMED]) is not None


def _title_rows(rows: list[Record], options: Options) -> int:
    """How many rows stand above the table: all above a header of known names, or else those of one cell."""
    if options.header is False:
        return 0
    top = [[cell for cell in cells if cell.strip()] for _, cells in rows[:_TITLE_ROWS]]
    least, values = 2 if usual_width(rows) > 1 else 1, _label_values(options)
    for at, cells in enumerate(top):
        if find_name(cells, [options.text_column or "text", *TEXT_NAMES]) is not None and len(cells) >= least:
            return at
        if any(plain_label(cell) in values for cell in cells):
            break
    full = (at for at, cells in enumerate(top) if len(cells) >= least or any(plain_label(c) in values for c in cells))
    return next(full, 0)


def _chosen(first: list[str], option: str | None, flag: str) -> int | None:
    if option is None:
        return None
    if option.isdecimal() and 1 <= int(option) <= len(first):
        return int(option) - 1
    if (place := find_name(first, [option])) is None:
        raise InputError(f"{flag} {option} is no name or number of a column. The first row has {_listed(first)}.")
    return place


def _label_values(options: Options) -> set[str]:
    return {*NAMED, *FLAGS, *map(plain_label, options.model_labels)}


def _label_by_values(columns: list[list[str]], options: Options) -> int | None:
    """The only column of labels. Most of it is enough, so that a bad row is reported as one."""
    # A column of 0 and 1 may be a feature, where no label is needed.
    for values in [set(NAMED), _label_values(options)] if options.needs_label_column else [set(NAMED)]:
        found = [
            at for at, cells in enumerate(columns) if 2 * sum(plain_label(c) in values for c in cells) > len(cells)
        ]
        if len(found) == 1 and (len(columns) == 2 or values == set(NAMED) or any(map(_is_prose, columns))):
            return found[0]
    return None


def _is_header(first: list[str], label: int | None, columns: list[list[str]], options: Options) -> bool:
    if any(name and not name.isdecimal() for name in (options.text_column, options.label_column)):
        return True
    if label is None or label >= len(first):
        return find_name(first, [*TEXT_NAMES, "id"]) is not None or (len(first) > 1 and not _has_sentence(first))
    if _is_like_below(first[label], columns[label]):
        return False
    if find_name(first, TEXT_NAMES) is not None or (find_name(first, LABEL_NAMES) == label and len(first) > 2):
        return True
    return plain_label(first[label]) not in _label_values(options) and not _has_sentence(first)


def _is_like_below(cell: str, column: list[str]) -> bool:
    label, below = plain_label(cell), set(map(plain_label, column))
    return label in below or (label in NAMED and not below.isdisjoint(NAMED))


def _text_by_values(others: list[int], columns: list[list[str]], names: list[str]) -> int | None:
    """None for a table of categories."""
    if len(others) == 1:
        return others[0]
    if not (prose := [at for at in others if _is_prose(columns[at])]):
        return None
    if len(prose) == 1 and all(cell.isdecimal() for at in others if at != prose[0] for cell in columns[at]):
        return prose[0]
    raise InputError(
        f"No column is clearly the text; there are {_listed(names)}. "
        "Name one with --text-column, or use --table if every column is a feature."
    )


def _has_sentence(cells: list[str]) -> bool:
    return any(_is_prose([cell]) for cell in cells)


def _is_prose(cells: list[str]) -> bool:
    return sum(cell.count(" ") >= 3 or len(cell.encode(errors="replace")) > 40 for cell in cells) > len(cells) / 4


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:12]) + (", …" if len(names) > 12 else "")
