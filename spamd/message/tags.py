"""List the tags of an HTML text, in one pass. A comment, script, style, title or frame counts as one tag."""

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Codes, compiled, inner
from spamd.message import names
from spamd.message.hints import UNCLEAR, declaration, legacy_colour
from spamd.message.names import (
    ATTRIBUTE,
    BLOCK,
    CLOSING,
    ENDS_SVG,
    IN_SVG,
    MAY_HIDE,
    RAW,
    SELF_CLOSING,
    SHEET,
    TAG,
    UNSEEN,
    VOID,
    blank,
    extended,
    lower,
    meaning_of,
    number,
    number_at,
)
from spamd.message.references import AMPERSAND

Tags = NDArray[np.int64]

START, END, NAME, FLAGS, CONTENT, LINK, LINK_END, INK, GROUND, ELEMENT, INSIDE = range(11)
"""The columns of a tag. Content is where its attributes end. The last two come from ``tree``: the element that it
opens or closes, and the one that holds the text after it."""

A, AREA, BODY, FONT, FORM, META, SELECT, SVG, _IMG, _STYLE, _TEXT, _TSPAN, _PLAINTEXT, _CDATA = (
    number(TAG, name)
    for name in "a area body font form meta select svg img style text tspan plaintext ![cdata[".split()
)
_SCHEMES = number(TAG, "http"), number(TAG, "mail")
_OPEN, _CLOSE, _SLASH, _BANG, _QUERY, _DASH, _EQUALS, _QUOTE, _APOSTROPHE, _BRACKET, _ZERO, _A, _Z = map(
    ord, "<>/!?-=\"']0az"
)

_CDATA_BRACKET = ord("[")
_WITH_REFERENCE = UNCLEAR - 1

PADDING = ">" * 10
"""Put after the text, so that no loop here needs to watch for its end."""


@compiled
def tags_of(html: Codes) -> Tags:
    size, brackets = len(html) - len(PADDING), 0
    for at in range(size):
        # Without a branch, the loop is vectorised. CDATA counts as two tags.
        brackets += (html[at] == _OPEN) * (int(html[at + 1] != _OPEN) + int(html[at + 2] == _CDATA_BRACKET))
    tags, count, end, svgs = np.zeros((brackets, INSIDE + 1), np.int64), 0, 0, 0
    while end < size:
        start, end = end, end + 1
        if html[np.uint32(start)] != _OPEN:  # unsigned: Numba then skips its test for a negative index
            continue
        after, name, flags, resume = html[end], 0, 0, 0
        closing = after == _SLASH
        if _A <= lower(html[end + closing]) <= _Z:
            name, end = TAG, end + closing
            while not _ends_name(html[np.uint32(end)]):
                name, end = extended(name, lower(html[np.uint32(end)])), end + 1
            flags = meaning_of(name) | CLOSING * closing
            if html[end] != _CLOSE:
                end, flags = _attributes(html, end, name, flags, tags, count)
            tags[count, CONTENT] = end = end + 1
            svgs = 0 if flags & ENDS_SVG and not closing else svgs
            if svgs or name == SVG:
                flags = flags & ~RAW if name != _STYLE or flags & SELF_CLOSING else flags
                flags |= IN_SVG | BLOCK * (name in (_TEXT, _TSPAN)) | VOID * bool(flags & SELF_CLOSING)
                svgs = max(svgs + (name == SVG and not flags & VOID) * (-1 if closing else 1), 0)
            if flags & RAW and not closing:
                resume = size if name == _PLAINTEXT else _raw_text_end(html, end, name)
                if flags & UNSEEN:
                    end, flags = resume, flags | VOID | SHEET * (name == _STYLE)
        elif after == _BANG and html[end + 1] == _DASH and html[end + 2] == _DASH:
            end = _comment_end(html, end + 3)
        elif svgs and number_at(html, end, end + 8, TAG) == _CDATA:
            tags[count, START], tags[count, END], count, start = start, end + 8, count + 1, end + 8
            while start < size and not (html[start] == html[start + 1] == _BRACKET and html[start + 2] == _CLOSE):
                start += 1
            end = start + 3
        elif after in (_SLASH, _BANG, _QUERY):
            while html[end] != _CLOSE:
                end += 1
            end += 1
        else:
            continue
        tags[count, START], tags[count, END], tags[count, NAME], tags[count, FLAGS] = start, min(end, size), name, flags
        count, end = count + 1, max(end, resume)
    return tags[:count]


@inner
def _ends_name(code: int) -> bool:
    return code <= _CLOSE and (code in (_CLOSE, _SLASH) or blank(code))


@inner
def _attributes(html: Codes, at: int, tag: int, flags: int, tags: Tags, row: int) -> tuple[int, int]:
    """Where the tag's closing bracket is, and its flags. Its link and colours go into its row."""
    seen = 0
    while html[np.uint32(at)] != _CLOSE:
        code, at = html[np.uint32(at)], at + 1
        if _ends_name(code):
            flags |= SELF_CLOSING * (code == _SLASH and html[at] == _CLOSE)
            continue
        name = extended(ATTRIBUTE, lower(code))
        while not _ends_name(html[np.uint32(at)]) and html[np.uint32(at)] != _EQUALS:
            name, at = extended(name, lower(html[np.uint32(at)])), at + 1
        while blank(html[np.uint32(at)]):
            at += 1
        start, stop, at = _value(html, at + 1) if html[np.uint32(at)] == _EQUALS else (at, at, at)
        kind = meaning_of(name)
        if not kind or seen >> kind & 1 or flags & CLOSING:  # the first of a name counts
            continue
        seen |= 1 << kind
        flags |= names.PICTURED * (kind == names.SOURCE and not flags & VOID and stop > start)
        if kind == names.STYLE:
            while start < stop and tag != _IMG:
                start, sets, colour = declaration(html, start, stop, False)
                if sets in (names.INK, names.GROUND):
                    flags |= _coloured(tags, row, INK if sets == names.INK else GROUND, colour)
                flags |= MAY_HIDE * (sets == names.HIDES) | names.PICTURED * (sets == names.SOURCE)
        elif (kind == names.INK and tag == FONT) or (kind == names.TEXT and tag == BODY):
            flags |= _coloured(tags, row, INK, _attribute_colour(html, start, stop))
        elif kind == names.GROUND and (tag == BODY or flags & (names.TABLE | names.CELL)):
            flags |= _coloured(tags, row, GROUND, _attribute_colour(html, start, stop))
        elif kind == names.LINK_INK and tag == BODY:
            tags[row, LINK_END] = _attribute_colour(html, start, stop)
            flags |= MAY_HIDE * (tags[row, LINK_END] == _WITH_REFERENCE)
        elif kind == names.UNFOLDS or (kind == names.SIZE and tag == SELECT and 1 < names.digit(html[start]) < 10):
            flags |= names.UNFOLDED
        elif kind == names.HIDES or (kind == names.SIZE and tag == FONT and html[start] == _ZERO):
            flags |= MAY_HIDE
        elif (
            (kind == names.HREF and tag in (A, AREA))
            or (kind == names.ACTION and tag == FORM)
            or (kind == names.CONTENT and tag == META)
            or (
                kind in (names.HREF, names.SOURCE)
                and tag not in (A, AREA, FORM, META, BODY)
                and number_at(html, start, start + 4, TAG) in _SCHEMES
            )
        ):
            tags[row, LINK], tags[row, LINK_END] = start, stop
    return at, flags


@inner
def _value(html: Codes, start: int) -> tuple[int, int, int]:
    """Its span, and where the tag goes on."""
    while blank(html[np.uint32(start)]):
        start += 1
    quote = html[np.uint32(start)]
    if quote in (_QUOTE, _APOSTROPHE):
        for end in range(start + 1, len(html)):  # only the last of each kind of quote can search in vain
            if html[np.uint32(end)] == quote:
                return start + 1, end, end + 1
    stop = start
    while html[np.uint32(stop)] != _CLOSE and not blank(html[np.uint32(stop)]):
        stop += 1
    return start, stop, stop


@inner
def _attribute_colour(html: Codes, start: int, stop: int) -> int:
    for at in range(start, stop):
        if html[at] == AMPERSAND:
            return _WITH_REFERENCE
    return legacy_colour(html, start, stop)


@inner
def _coloured(tags: Tags, row: int, column: int, colour: int) -> int:
    """Of two colours on one tag, the CSS code must choose."""
    other = tags[row, column]
    tags[row, column] = other or colour
    return MAY_HIDE * (colour == _WITH_REFERENCE or (other != 0 and other != colour))


@inner
def _comment_end(html: Codes, first: int) -> int:
    """As browsers have it, ``<!-->`` is a whole comment, and ``--!>`` ends one."""
    for at in range(first, len(html)):
        if html[at] == _CLOSE:
            dashes = at - 2 if html[at - 1] == _BANG and at - 3 >= first else at - 1
            if html[dashes] == _DASH and html[dashes - 1] == _DASH:
                return at + 1
    return len(html)


@inner
def _raw_text_end(html: Codes, first: int, name: int) -> int:
    """Where the closing tag starts."""
    for start in range(first, len(html) - len(PADDING)):
        if html[np.uint32(start)] == _OPEN and html[start + 1] == _SLASH:
            at = start + 2
            while not _ends_name(html[at]):
                at += 1
            if number_at(html, start + 2, at, TAG) == name:
                return start
    return len(html) - len(PADDING)
