"""The names that the compiled loops know, in one hash table: of tags, attributes, properties, colours, characters."""

from functools import reduce
from html.entities import html5

import numpy as np
from webcolors import name_to_hex
from webcolors import names as colour_names

from spamd.compiled import Codes, inner

TAG, ATTRIBUTE, PROPERTY, COLOUR, REFERENCE = range(1, 6)
"""A name's number starts from its family."""

BLOCK, VOID, RAW, UNSEEN, SPECIAL, ENDS_P, FORMATTING, SCOPE, TABLE, CELL, HEADING, ITEM, MAY_HIDE, ENDS_SVG = (
    1 << bit for bit in range(14)
)
"""The flags of a tag. Special, formatting and scope are the HTML standard's groups of elements."""
CLOSING, SELF_CLOSING, IN_SVG, SHEET, UNFOLDED, PICTURED, OVERRIDES = (1 << bit for bit in range(14, 21))

STYLE, INK, GROUND, TEXT, LINK_INK, SIZE, HREF, ACTION, CONTENT, SOURCE, HIDES, OFFSET, UNFOLDS = range(1, 14)
"""What an attribute or a property sets. Ink is the colour of text, and ground the colour behind it."""
KNOWN = 1 << 24

_HEADINGS = "h1 h2 h3 h4 h5 h6"
_SECTIONS = f"""{_HEADINGS} address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption
    figure footer form header hgroup hr li listing main menu nav ol p plaintext pre search section summary ul xmp"""
_TABLES, _CELLS = "table tbody tfoot thead tr", "td th caption"
_TAGS = {
    BLOCK: f"{_SECTIONS} {_TABLES} {_CELLS} br img legend option optgroup select textarea button input marquee svg",
    VOID: "area base basefont bgsound br col embed frame hr img input keygen link meta param source track wbr",
    RAW: "script style title iframe noembed noframes textarea xmp plaintext",
    UNSEEN: "script style title iframe noembed noframes",
    SPECIAL: f"{_SECTIONS} {_TABLES} {_CELLS} applet button marquee noscript object select template",
    ENDS_P: _SECTIONS,
    FORMATTING: "a b big code em font i nobr s small strike strong tt u",
    SCOPE: f"table {_CELLS} applet marquee object template foreignobject",
    TABLE: _TABLES,
    CELL: _CELLS,
    HEADING: _HEADINGS,
    ITEM: "li dd dt option optgroup rp rt",
    MAY_HIDE: "audio bdo canvas datalist dialog meter progress rp svg template video",
    ENDS_SVG: f"""{_HEADINGS} b big blockquote body br center code dd div dl dt em embed head hr i img li listing menu
        meta nobr ol p pre ruby s small span strike strong sub sup table tt u ul var foreignobject""",
}
_ATTRIBUTES = {
    STYLE: "style",
    INK: "color",
    GROUND: "bgcolor",
    TEXT: "text",
    LINK_INK: "link",
    SIZE: "size",
    HREF: "href xlink:href",
    ACTION: "action",
    CONTENT: "content",
    SOURCE: "src background",
    HIDES: "hidden popover",
    UNFOLDS: "open selected multiple",
}
_PROPERTIES = {
    INK: "color",
    GROUND: "background background-color",
    SIZE: "font font-size",
    SOURCE: "background-image",
    HIDES: """display visibility content-visibility opacity filter -webkit-filter overflow overflow-x overflow-y clip
        clip-path -webkit-clip-path transform -webkit-transform scale translate zoom mso-hide contain
        -webkit-text-fill-color background-clip -webkit-background-clip text-shadow unicode-bidi""",
    OFFSET: "left top right bottom inset text-indent margin margin-left margin-top margin-right margin-bottom",
}
_FACTOR, _MASK, _SLOTS = 16_777_619, 2**38 - 1, 8192


def number(family: int, name: str) -> int:
    return reduce(lambda sofar, code: (sofar * _FACTOR + code) & _MASK, name.encode(), family)


def _table() -> np.ndarray:
    meanings = {number(COLOUR, name): KNOWN | int(name_to_hex(name)[1:], 16) for name in colour_names()}
    meanings |= {
        number(REFERENCE, name): int.from_bytes(text.encode("utf-32-le"), "little") for name, text in html5.items()
    }
    for family, groups in (TAG, _TAGS), (ATTRIBUTE, _ATTRIBUTES), (PROPERTY, _PROPERTIES):
        for meaning, names in groups.items():
            for name in names.split():
                meanings[number(family, name)] = meanings.get(number(family, name), 0) | meaning
    rows = [(0, 0)] * _SLOTS
    for key, meaning in meanings.items():
        slot = key % _SLOTS
        while rows[slot][1]:
            slot = (slot + 1) % _SLOTS
        rows[slot] = key, meaning
    return np.array(rows, np.int64)


_TABLE = _table()


@inner
def extended(name: int, code: int) -> int:
    return (name * _FACTOR + int(code)) & _MASK


@inner
def lower(code: int) -> int:
    return int(code) + 32 * (65 <= code <= 90)


@inner
def blank(code: int) -> bool:
    return (code == 32) | (code == 10) | (code == 9) | (code == 13) | (code == 12)


@inner
def number_at(codes: Codes, start: int, stop: int, family: int) -> int:
    for at in range(start, stop):
        family = extended(family, lower(codes[np.uint32(at)]))
    return family


@inner
def meaning_of(name: int) -> int:
    """0 for a name that is not known."""
    slot = name & (_SLOTS - 1)
    while _TABLE[slot, 1] and _TABLE[slot, 0] != name:
        slot = (slot + 1) & (_SLOTS - 1)
    return int(_TABLE[slot, 1])


@inner
def digit(code: int) -> int:
    """Its value as a hexadecimal digit, or 16."""
    return int(code) - 48 if 48 <= code <= 57 else lower(code) - 87 if 97 <= lower(code) <= 102 else 16
