"""The file formats. A new one is a reader in this folder and a line in ``FORMATS``."""

from typing import NamedTuple


class Format(NamedTuple):
    reader: str
    """A function from a file and the options to rows. Only named here, so that ``--help`` need not import it."""
    suffixes: tuple[str, ...] = ()
    is_text: bool = True
    has_labels: bool = False


FORMATS = {
    "csv": Format("csv_rows:read_csv", (".csv", ".tsv"), has_labels=True),
    "jsonl": Format("json_lines:read_json_lines", (".jsonl", ".ndjson", ".json"), has_labels=True),
    "lines": Format("plain:read_lines"),
    "eml": Format("mailboxes:read_eml", (".eml",), is_text=False),
    "emlx": Format("mailboxes:read_emlx", (".emlx",), is_text=False),
    "mbox": Format("mailboxes:read_mbox", is_text=False),  # by content first, since such a file may be one mail
}
WHOLE = Format("plain:read_whole")
"""For any other file in a folder."""
