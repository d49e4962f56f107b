"""Whether a style may hide text. Most mail has no such style, and never reaches the CSS code.

These loops read plain colours, and say "may" of whatever they do not understand.
"""

import numpy as np

from spamd.compiled import Codes, compiled, inner
from spamd.message.names import (
    COLOUR,
    GROUND,
    HIDES,
    INK,
    KNOWN,
    OFFSET,
    PROPERTY,
    SIZE,
    SOURCE,
    blank,
    digit,
    extended,
    lower,
    meaning_of,
    number,
    number_at,
)

NEAR = 32
"""Two colours look alike if no channel differs by more, out of 255."""
BLACK, WHITE, LINK_BLUE = KNOWN, KNOWN | 0xFFFFFF, KNOWN | 0x0000EE
UNCLEAR = -1

_HASH, _COLON, _SEMICOLON, _BEGIN, _END, _DOT, _MINUS, _PERCENT, _OPEN, _CLOSE, _SLASH, _STAR, _E, _I, _M, _P = map(
    ord, "#:;{}.-%()/*eimp"
)
_QUOTES, _ESCAPES, _BRACKET = tuple(map(ord, "\"'")), tuple(map(ord, "\\&")), ord("[")
_WINDOW_TEXT = number(COLOUR, "windowtext")
_IMPORTANT, _IMPORTANT_LENGTH = number(COLOUR, "!important"), len("!important")
_TRANSPARENT, _NONE, _SMALLER, _URL = (number(COLOUR, word) for word in ("transparent", "none", "smaller", "url("))


@inner
def near(one: int, other: int) -> bool:
    red, green = abs((one >> 16) - (other >> 16)), abs((one >> 8 & 255) - (other >> 8 & 255))
    return max(red, green, abs((one & 255) - (other & 255))) <= NEAR


@inner
def _hexadecimal(html: Codes, start: int, stop: int) -> int:
    digits, value = stop - start, 0
    for at in range(start, stop):
        each = digit(html[at])
        if digits not in (3, 6) or each == 16:
            return UNCLEAR
        value = value << 4 | each if digits == 6 else value << 8 | each * 17
    return KNOWN | value if digits else UNCLEAR


@inner
def plain_colour(html: Codes, start: int, stop: int) -> int:
    """A CSS colour in hexadecimal or by name; 0 for none, else UNCLEAR."""
    if start < stop and html[start] == _HASH:
        return _hexadecimal(html, start + 1, stop)
    name = number_at(html, start, stop, COLOUR)
    return 0 if start == stop else BLACK if name == _WINDOW_TEXT else meaning_of(name) or UNCLEAR


@compiled
def legacy_colour(html: Codes, start: int, stop: int) -> int:
    """An attribute's, by HTML's rules, which make a colour of almost any text; 0 for none."""
    while start < stop and (blank(html[start]) or blank(html[stop - 1])):
        start, stop = start + blank(html[start]), stop - (not blank(html[start]))
    colour = plain_colour(html, start, stop)
    if colour != UNCLEAR:
        return colour
    if number_at(html, start, stop, COLOUR) == _TRANSPARENT:
        return 0
    start, stop = start + (html[start] == _HASH), min(stop, start + 128)
    size, channels, any_digits = max((stop - start + 2) // 3, 1), np.zeros(3, np.int64), 0
    for channel in range(3):
        for at in range(start + channel * size + max(size - 8, 0), start + (channel + 1) * size):
            channels[channel] = channels[channel] << 4 | (digit(html[at]) % 16 if at < stop else 0)
        any_digits |= channels[channel]
    shift = 0
    while any_digits >> shift > 255:
        shift += 4
    return int(KNOWN | channels[0] >> shift << 16 | channels[1] >> shift << 8 | channels[2] >> shift)


@inner
def declaration(html: Codes, at: int, stop: int, in_sheet: bool) -> tuple[int, int, int]:
    """Where the next declaration ends; INK, GROUND, SOURCE (an image), HIDES or 0; and its colour."""
    name, start, end, quote, depth, unclear = PROPERTY, 0, 0, 0, 0, False
    in_comment = False
    while at < stop and (in_comment or blank(html[at]) or (html[at] == _SLASH and html[at + 1] == _STAR)):
        edge = html[at] == _STAR and html[at + 1] == _SLASH if in_comment else html[at] == _SLASH
        unclear |= html[at] == _ESCAPES[1] and not in_sheet  # a reference can end a comment
        at, in_comment = at + 1 + edge, in_comment != edge
    while at < stop:
        code, at = int(html[at]), at + 1
        if code in (_SEMICOLON, _BEGIN, _END):
            unclear |= quote != 0 or depth != 0 or (code != _SEMICOLON and not in_sheet)
            break
        unclear |= code in _ESCAPES or (code == _SLASH and html[at] == _STAR)
        quote = 0 if code == quote else code if not quote and code in _QUOTES else quote
        depth += code == _OPEN or (code == _BRACKET and not in_sheet)
        depth -= code == _CLOSE and depth > 0 and not quote
        if start:
            start, end = (at, at) if blank(code) and start == at - 1 else (start, end if blank(code) else at)
        elif code == _COLON:
            start = end = at
        elif not blank(code) or (not blank(html[at]) and html[at] != _COLON):
            name = extended(name, lower(code))
    kind = meaning_of(name) if start else 0
    if kind == SOURCE:
        return at, HIDES if unclear or number_at(html, start, start + 4, COLOUR) != _URL else SOURCE, 0
    if kind in (INK, GROUND) and not unclear:
        mark = end - _IMPORTANT_LENGTH
        if in_sheet and mark > start and number_at(html, mark, end, COLOUR) == _IMPORTANT:
            end = mark - blank(html[mark - 1])
        if kind == GROUND and number_at(html, start, end, COLOUR) in (_TRANSPARENT, _NONE):
            return at, GROUND, UNCLEAR
        colour = plain_colour(html, start, end)
        if colour == UNCLEAR and in_sheet and kind == INK:  # a rule's colour is only a possible one, valid or not
            colour = _hexadecimal(html, start, end)
        return at, HIDES if colour == UNCLEAR else kind, colour
    unclear |= kind == HIDES or (kind in (SIZE, OFFSET) and _extreme(html, start, end, kind))
    return at, HIDES if unclear else 0, 0


@inner
def _extreme(html: Codes, start: int, stop: int, kind: int) -> bool:
    """Whether a font size may be tiny, or an offset far."""
    at = start
    while at < stop:
        if html[at] == _OPEN:
            return True
        first, whole = at, 0
        while digit(html[at]) < 10:
            whole, at = min(whole * 10 + digit(html[at]), 10**6), at + 1
        while html[at] == _DOT or digit(html[at]) < 10:
            at += 1
        if at == first:
            at += 1
            continue
        unit, negative = lower(html[at]), html[first - 1] == _MINUS
        if unit == _E and lower(html[at + 1]) != _M:  # an exponent
            return True
        if kind == SIZE and whole < (5 if unit == _P else 1 if unit == _E else 100):
            return True
        pixels = (whole + 1) * (2 if unit == _P else 96 if unit == _I else 40)
        if kind == OFFSET and pixels > (100 if negative else 3000):
            return True
    return kind == SIZE and number_at(html, start, stop, COLOUR) == _SMALLER
