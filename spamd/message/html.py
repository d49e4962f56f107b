"""What a reader sees of an HTML or SVG text, and where it links.

One pass lists the tags, one nests them, and one joins the text between them. Only elements that may be hidden
go through ``css``.
"""

import re

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from spamd import limits
from spamd.compiled import Codes, code_points, compiled
from spamd.message.names import BLOCK, CLOSING, OVERRIDES, TAG, number
from spamd.message.references import AMPERSAND, reference, resolved, text_of
from spamd.message.states import GONE, INVISIBLE, SHOWN, UNREADABLE, States, folded, suspects
from spamd.message.tags import ELEMENT, END, FLAGS, INSIDE, LINK, LINK_END, META, NAME, PADDING, START, A, Tags, tags_of
from spamd.message.tree import BODY_ELEMENT, IGNORED, Elements, elements_of

# Without one of these, browsers render in quirks mode.
_STANDARD = re.compile(r"""\s*+(?:<\?[^>]*+>\s*+)?<!doctype\s++html\s*+(?:>|[^>]*?(?:xhtml|\.dtd|4\.01?//))""", re.I)
_REFRESH = re.compile(r"""\s*+[\d.]++\s*+[;,\s]\s*+(?:url\s*+=\s*+['"]?|(?=\w++:))([^'"]*+)""", re.I)
_MOST_LINKS = 100
_TARGET_CHARACTERS = 500
_SHOWN_CHARACTERS = 200
_SPACE, _LINE_END, _NO_BREAK_SPACE = ord(" "), ord("\n"), 0xA0
_OVERRIDE, _END_OF_OVERRIDE = 0x202E, 0x202C
_IMG = number(TAG, "img")


class Link(Struct, gc=False, frozen=True):
    target: str
    shown: str


class Rendered(Struct, gc=False):
    text: str
    hidden: str
    links: list[Link]
    is_cut: bool
    """Whether some styles were past the limits."""


def read_html(html: str, share: float = 1) -> Rendered:
    """``share`` is its part of a mail's limit on styles."""
    codes, quirks = code_points(html + PADDING), not _STANDARD.match(html)
    tags, elements, states, hides, styled, suspected = _parsed(codes, quirks)
    hidden, is_cut = "", False
    if styled:
        from spamd.message.css.page import apply_styles  # loads the CSS libraries

        is_cut = apply_styles(
            html, tags, elements, quirks, states, suspected, int(share * limits.STYLED_CHARACTERS_PER_MAIL)
        )
    if hides or styled:
        hidden = " ".join(text_of(_between(codes, tags, states, False)[0]).split())
    joined, places = _between(codes, tags, states, True)
    text, links = text_of(joined), []
    for start, stop, first, last, is_meta in _links(tags, states, places).tolist():
        target = resolved(html[start:stop]).strip()
        if is_meta:
            target = found[1] if (found := _REFRESH.match(target)) else ""
        if target:
            links.append(Link(target[:_TARGET_CHARACTERS], text[first:last].strip()))
    return Rendered(text.strip(), hidden, list(dict.fromkeys(links)), is_cut)


def _parsed(codes: Codes, quirks: bool) -> tuple[Tags, Elements, States, bool, bool, NDArray[np.bool_]]:
    tags = tags_of(codes)
    elements = elements_of(tags)
    states = folded(tags, elements)
    suspected = suspects(codes, tags, elements, quirks, states)
    return tags, elements, states, bool(np.count_nonzero(states)), bool(suspected[BODY_ELEMENT]), suspected


@compiled
def _links(tags: Tags, states: States, places: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each link that can be seen: its span in the HTML, its span in the text, and whether it is a meta tag."""
    links, count = np.empty((_MOST_LINKS, 5), np.int64), 0
    for tag in range(len(tags)):
        if not tags[tag, LINK] or count == _MOST_LINKS:
            continue
        name, state, end, pictured = tags[tag, NAME], states[tags[tag, ELEMENT]], tag + 1, False
        while name == A and end < len(tags) and tags[end, NAME] != A:
            end, pictured = end + 1, pictured or tags[end, NAME] == _IMG
        first = places[tag]
        last = min(places[end], first + _SHOWN_CHARACTERS) if name == A else first
        if state == SHOWN or last > first + 1 or name == META or (state < INVISIBLE and (pictured or name != A)):
            for column, value in enumerate((tags[tag, LINK], tags[tag, LINK_END], first, last, int(name == META))):
                links[count, column] = value
            count += 1
    return links[:count]


@compiled
def _between(codes: Codes, tags: Tags, states: States, shown: bool) -> tuple[Codes, NDArray[np.int64]]:
    """The shown or the hidden text, with single spaces and a line for each block; and each tag's place in it."""
    text, places = np.empty(len(codes), np.uint32), np.empty(len(tags) + 1, np.int64)
    size, at, spaced, inside = 0, 0, True, BODY_ELEMENT
    for gap in range(len(tags) + 1):
        stop = int(tags[gap, START]) if gap < len(tags) else len(codes) - len(PADDING)
        wanted = (states[inside] == SHOWN) == shown
        # Text that only cannot be made out leaves a gap.
        if not wanted and at < stop and not spaced and states[inside] in (SHOWN, UNREADABLE, INVISIBLE):
            text[size], size, spaced = _SPACE, size + 1, True
        while wanted and at < stop:
            code, at = int(codes[np.uint32(at)]), at + 1  # unsigned: Numba then skips its test for a negative index
            if code == AMPERSAND:
                code, at = reference(codes, at, stop, False)
                if code >> 32:
                    text[size], size, code, spaced = code & 0xFFFFFFFF, size + 1, code >> 32, False
                if not code:
                    continue
            # Written always and kept by arithmetic, since a branch at each space would be mispredicted.
            blank = (code == _SPACE) | (9 <= code <= 13) | (code == _NO_BREAK_SPACE)
            text[np.uint32(size)] = _SPACE if blank else code
            size, spaced = size + 1 - (blank & spaced), blank
        places[gap] = size
        if gap < len(tags):
            at, element, inside = int(tags[gap, END]), tags[gap, ELEMENT], tags[gap, INSIDE]
            flags = tags[gap, FLAGS]
            if flags & OVERRIDES and flags & CLOSING:
                text[size], size, spaced = _END_OF_OVERRIDE, size + 1, False
            if flags & BLOCK and size and element != IGNORED and (states[element] != GONE or not shown):
                size += not spaced
                text[size - 1], spaced = _LINE_END, True
            if flags & OVERRIDES and not flags & CLOSING:
                text[size], size, spaced = _OVERRIDE, size + 1, False
    return text[:size], places
