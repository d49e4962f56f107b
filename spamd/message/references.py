"""Character references, such as ``&amp;``. The standard library calls Python for each, at 50 times the cost of text."""

import numpy as np

from spamd.compiled import Codes, code_points, compiled, inner
from spamd.message.names import REFERENCE, digit, extended, lower, meaning_of

AMPERSAND, _HASH, _X, _SEMICOLON, _EQUALS, _A, _Z = map(ord, "&#x;=az")
_WINDOWS = code_points(bytes(range(0x80, 0xA0)).decode("cp1252", "replace"))
_LONGEST_NAME = 32
_PAST_UNICODE = 0x110000


def resolved(value: str) -> str:
    """An attribute's value."""
    return text_of(_resolved(code_points(value))) if "&" in value else value


def text_of(codes: Codes) -> str:
    return str(codes.data, "utf-32-le", "surrogatepass")


@compiled
def _resolved(codes: Codes) -> Codes:
    text, size, at = np.empty(len(codes), np.uint32), 0, 0
    while at < len(codes):
        code, at = int(codes[at]), at + 1
        if code == AMPERSAND:
            code, at = reference(codes, at, len(codes), True)
        while code:
            text[size], size, code = code & 0xFFFFFFFF, size + 1, code >> 32
    return text[:size]


@inner
def reference(codes: Codes, first: int, stop: int, in_attribute: bool) -> tuple[int, int]:
    """Up to two characters, of 32 bits each, for what follows an ampersand; and where it ends."""
    if first + 1 < stop and codes[first] == _HASH:
        base = 16 if lower(codes[first + 1]) == _X else 10
        digits = first + 1 + base // 16
        code, at = 0, digits
        while at < stop and digit(codes[at]) < base:
            code, at = min(code * base + digit(codes[at]), _PAST_UNICODE), at + 1
        if at == digits:
            return AMPERSAND, first
        if code in (0, _PAST_UNICODE) or 0xD800 <= code < 0xE000:
            code = 0xFFFD
        elif 0x80 <= code < 0xA0:
            code = int(_WINDOWS[code - 0x80])
        elif code < 9 or 13 < code < 32:
            code = 0
        return code, at + (at < stop and codes[at] == _SEMICOLON)
    name, code, end = REFERENCE, AMPERSAND, first
    for at in range(first, min(first + _LONGEST_NAME, stop)):
        name = extended(name, codes[at])
        found = meaning_of(name)
        if found:
            code, end = found, at + 1
        if not _in_name(codes[at]):
            break
    # In an address, "&copy=1" is a parameter.
    if in_attribute and end < stop and codes[end - 1] != _SEMICOLON and (codes[end] == _EQUALS or _in_name(codes[end])):
        return AMPERSAND, first
    return code, end


@inner
def _in_name(code: int) -> bool:
    return _A <= lower(code) <= _Z or digit(code) < 10
