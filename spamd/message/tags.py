"""List the tags of an HTML text, in one pass. A comment, script, style or title counts as one tag."""

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Codes, compiled

Tags = NDArray[np.int64]

START, END, NAME, FLAGS, LINK = range(5)
"""The columns of a tag. Its link is where the first value that looks like an address starts, or 0."""
CLOSING, BLOCK, VOID, MAY_HIDE, SIZES = (1 << bit for bit in range(5))


def _packed(text: str) -> int:
    """Up to seven characters as one number, the way the loop below shifts them in."""
    return int.from_bytes(text.encode()[-7:])


_SEVEN = 2**56 - 1
_BLOCKS = tuple(
    map(
        _packed,
        "p br div td th tr table li ul ol dl dd dt h1 h2 h3 h4 h5 h6 hr img center blockquote pre section".split(),
    )
)
_VOIDS = tuple(map(_packed, "img br hr input meta link area col wbr base".split()))
_UNSEEN = tuple(map(_packed, ("script", "style", "title")))
_HINTS = _packed("display"), _packed("opacity")
_HIDDEN, _FONT_SIZE, _HTTP, _MAIL = map(_packed, ("hidden", "font-size", "http", "mail"))
_OPEN, _CLOSE, _SLASH, _BANG, _QUERY, _DASH, _EQUALS, _QUOTE, _APOSTROPHE, _SPACE, _ZERO, _A, _Z = map(
    ord, "<>/!?-=\"' 0az"
)
_AFTER_NAME = tuple(map(ord, " >\n/\t\r\f"))
_COLON = ord(":")
_LOWER = 0x20
_LONGEST_VALUE = 2000


PADDING = ">" * 8
"""Put after the text, so that no loop here needs to watch for its end."""


@compiled
def tags_of(html: Codes) -> tuple[Tags, int]:
    """And the flags that any of them has."""
    size, brackets = len(html) - len(PADDING), 0
    for at in range(size):
        brackets += html[at] == _OPEN  # without a branch, the loop is vectorised
    tags, count, any_flags, end = np.empty((brackets, 5), np.int64), 0, 0, 0
    while end < size:
        start, end = end, end + 1
        if html[np.uint32(start)] != _OPEN:  # unsigned: Numba then skips its test for a negative index
            continue
        after, name, flags, link = html[end], 0, 0, 0
        if after == _BANG and html[end + 1] == _DASH and html[end + 2] == _DASH:
            end = _comment_end(html, end + 3)
        elif _A <= after | _LOWER <= _Z or after in (_SLASH, _BANG, _QUERY):
            end = end + 1 if after == _SLASH else end
            while html[end] not in _AFTER_NAME:
                name, end = (name << 8 | _letter(html[end])) & _SEVEN, end + 1
            if html[end] != _CLOSE:
                end, flags, link = _attributes(html, end, size)
            end = _raw_text_end(html, end, name) if after != _SLASH and name in _UNSEEN else end + 1
            # Products, since tags come in no order that a branch could predict.
            flags |= CLOSING * (after == _SLASH) | BLOCK * (name in _BLOCKS) | VOID * (name in _VOIDS)
        else:
            continue
        tags[count, START], tags[count, END], tags[count, NAME] = start, min(end, size), name
        tags[count, FLAGS], tags[count, LINK] = flags, link
        count, any_flags = count + 1, any_flags | (0 if flags & VOID else flags)
    return tags[:count], any_flags


@compiled
def _letter(code: int) -> int:
    """In lower case. What is not printable ASCII passes for no letter."""
    return int(code) | _LOWER if _SPACE <= code < 0x7F else 0x7F


@compiled
def _attributes(html: Codes, at: int, size: int) -> tuple[int, int, int]:
    """Where the tag's closing bracket is, its flags, and its link."""
    recent = quoted_until = flags = link = 0
    while html[np.uint32(at)] != _CLOSE or at < quoted_until:
        code, at = int(html[np.uint32(at)]), at + 1
        recent = (recent << 8 | _letter(code)) & _SEVEN  # as one number, a word takes one comparison
        if code == _EQUALS and at > quoted_until:
            while html[at] <= _SPACE:
                at += 1
            if html[at] in (_QUOTE, _APOSTROPHE):
                quote, at = html[at], at + 1
                for end in range(at, min(at + _LONGEST_VALUE + 1, size)):
                    if html[np.uint32(end)] == quote:
                        quoted_until = end
                        break
            # Four letters in lower case, packed like _HTTP.
            scheme = html[at] << 24 | html[at + 1] << 16 | html[at + 2] << 8 | html[at + 3] | 0x20202020
            link = at if not link and scheme in (_HTTP, _MAIL) else link
        elif recent == _FONT_SIZE:
            value = at
            while value < at + 99 and (html[value] <= _SPACE or html[value] == _COLON):
                value += 1
            tiny = html[value] == _ZERO or (html[value] == _ZERO + 1 and not _ZERO <= html[value + 1] <= _ZERO + 9)
            flags |= SIZES | MAY_HIDE if tiny else SIZES
        elif (recent == _HINTS[0]) | (recent == _HINTS[1]) | (recent & (_SEVEN >> 8) == _HIDDEN):  # one branch
            flags |= MAY_HIDE
    return at, flags, link


@compiled
def _comment_end(html: Codes, first: int) -> int:
    """As browsers have it, ``<!-->`` is a whole comment, and ``--!>`` ends one."""
    for at in range(first, len(html)):
        if html[at] == _CLOSE:
            dashes = at - 2 if html[at - 1] == _BANG and at - 3 >= first else at - 1
            if html[dashes] == _DASH and html[dashes - 1] == _DASH:
                return at + 1
    return len(html)


@compiled
def _raw_text_end(html: Codes, first: int, name: int) -> int:
    for start in range(first, len(html) - 1):
        if html[start] == _OPEN and html[start + 1] == _SLASH:
            found, at = 0, start + 2
            while at < min(start + 8, len(html)) and found != name:
                found, at = found << 8 | _letter(html[at]), at + 1
            while found == name and at < len(html) and html[at] != _CLOSE:
                at += 1
            if found == name:
                return at + 1
    return len(html)
