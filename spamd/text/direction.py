"""Put text that direction controls reorder into the order in which it is shown."""

import re

from bidi import get_display

_CONTROLS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
CONTROL_CODES = tuple(map(ord, _CONTROLS))

_RIGHT_TO_LEFT = "\u05d0-\u05f2\u0620-\u064a\u066e-\u06d3\u06fa-\u08c9\ufb1d-\ufdfb\ufe70-\ufefc"
_RIGHT_TO_LEFT_LETTER = re.compile(f"[{_RIGHT_TO_LEFT}]")
# An override of letters that run the other way by themselves. Arabic and Hebrew need none.
_OVERRIDE = re.compile(
    f"\u202e(?>[^\\w\u202c-\u202e]|[\\d_{_RIGHT_TO_LEFT}])*+\\w|\u202d[^\\w\u202c-\u202e]*+[{_RIGHT_TO_LEFT}]"
)
_CONTROL = re.compile(f"[{_CONTROLS}]")
_NO_LETTERS = re.compile(r"[\W\d]+")
_SURROGATE = re.compile("[\ud800-\udfff]")


def as_shown(text: str) -> tuple[str, bool]:
    """The text, and whether it was reordered. A control acts until its line ends."""
    shown = "\n".join([_line_as_shown(line) if _CONTROL.search(line) else line for line in text.split("\n")])
    return shown, shown != text


def _line_as_shown(line: str) -> str:
    bare = _CONTROL.sub("", line)
    if _RIGHT_TO_LEFT_LETTER.search(line):
        # Displayed twice, right-to-left words are in reading order again.
        return _displayed(_displayed(line)) if _OVERRIDE.search(line) else line
    shown = _displayed(line)
    # Right-to-left keyboards and programs leave marks that move only punctuation and numbers.
    is_moved = shown != bare if "\u202e" in line else _NO_LETTERS.sub("", shown) != _NO_LETTERS.sub("", bare)
    return shown if is_moved else line


def _displayed(line: str) -> str:
    return _CONTROL.sub("", str(get_display(_SURROGATE.sub("\ufffd", line), base_dir="L")))
