"""The two ends of a text that is too long to read whole."""

import re
from functools import cache
from itertools import chain

from spamd import limits

_LONG_RUN = 8
_PLANES_WITH_BLANKS = (range(0x20000), range(0xE0000, 0xE1000))


def excerpt(text: str) -> tuple[str, bool]:
    """And whether anything is left out. Blank and invisible padding does not count towards the limit."""
    text, half = text.strip(), limits.TEXT_CHARACTERS // 2
    head, taken = _first_characters(text[: limits.BLANK_CHARACTERS], half)
    rest = text[max(taken, len(text) - limits.BLANK_CHARACTERS) :]
    tail, also_taken = _first_characters(rest, half - 1, backwards=True)
    return (f"{head}\n{tail}", True) if taken + also_taken < len(text) else (head + tail, False)


def _first_characters(text: str, wanted: int, *, backwards: bool = False) -> tuple[str, int]:
    """At most so many characters, with blank runs shortened, and how many of ``text`` they stand for."""
    found, taken = "", 0
    while len(found) < wanted and taken < len(text):
        size = min(wanted - len(found), len(text) - taken)
        start = len(text) - taken - size if backwards else taken
        piece = _blank_run().sub(_shortened, text[start : start + size])
        found, taken = piece + found if backwards else found + piece, taken + size
    return found, taken


def _shortened(run: re.Match[str]) -> str:
    # An invisible character stays, as evidence. A space stays, to keep two words apart.
    return run[0].lstrip()[:1] + ("" if run[0].split(maxsplit=1) == [run[0]] else " ")


@cache
def _blank_run() -> re.Pattern[str]:
    from spamd.text.alphabet import is_blank  # loads NumPy, which most clients never need

    blanks = [code for code in chain(*_PLANES_WITH_BLANKS) if is_blank(chr(code))]
    firsts, lasts = (sorted(set(blanks) - {code + step for code in blanks}) for step in (1, -1))
    ranges = "".join(f"\\U{first:08x}-\\U{last:08x}" for first, last in zip(firsts, lasts, strict=True))
    return re.compile(f"[{ranges}][{ranges}]{{{_LONG_RUN - 1},}}+")
