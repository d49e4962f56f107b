"""What a reader sees of an HTML body, and where it links.

No tree is built: tree builders take quadratic time on nested or misnested tags, and senders choose
the tags. One pass lists the tags, and another joins the text between them.
"""

import re
from html import unescape
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Codes, code_points, compiled
from spamd.message.tags import (
    BLOCK,
    CLOSING,
    END,
    FLAGS,
    LINK,
    MAY_HIDE,
    NAME,
    PADDING,
    SIZES,
    START,
    VOID,
    Tags,
    tags_of,
)

_LINK = re.compile(r"""(?i:https?:|mailto:)[^\s"'<>]{1,120}""")
_HIDING = re.compile(
    r"display\s*+:\s*+none|visibility\s*+:\s*+hidden|opacity\s*+:\s*+0(?![.\d]*[1-9])"
    r"|font-size\s*+:\s*+(?:0(?![.\d]*[1-9])|[01](?:\.\d++)?p[xt])"
)
_ATTRIBUTE = re.compile(r"""([^\s=/>]++)(?:\s*+=\s*+("[^"]*+"?|'[^']*+'?|[^\s>]*+))?""")
_LONG_REFERENCE = re.compile(r"&#0*([0-9]{1,8})[0-9]*+")
_MOST_LINKS = 100
_SPACE, _NO_BREAK_SPACE = ord(" "), 0xA0
_NBSP = tuple(map(ord, "&nbsp;"))


class Link(NamedTuple):
    target: str
    shown: str


class Rendered(NamedTuple):
    text: str
    hidden: str
    links: list[Link]


def read_html(html: str) -> Rendered:
    padded = code_points(html + PADDING)
    (tags, any_flags), codes = tags_of(padded), padded[: len(html)]
    hidden = np.zeros(len(tags) + 1, np.bool_)  # for the text before each tag, and after the last
    hides = bool(any_flags & MAY_HIDE) and _find_hidden(html, tags, hidden)
    starts = tags[(tags[:, LINK] > 0) & ~hidden[1:], LINK][:_MOST_LINKS].tolist()
    links = dict.fromkeys([Link(found[0], "") for start in starts if (found := _LINK.match(html, start))])
    return Rendered(_text(codes, tags, ~hidden), _text(codes, tags, hidden) if hides else "", list(links))


def _text(codes: Codes, tags: Tags, wanted: NDArray[np.bool_]) -> str:
    text = _between(codes, tags, wanted).tobytes().decode("utf-32-le", "surrogatepass")
    return unescape(_LONG_REFERENCE.sub(r"&#\1", text) if "&#" in text else text).strip()


def _hiding(tag: str) -> str:
    """What hides an element, if anything. Words in other attributes or properties, or overridden, do not."""
    values = dict(reversed(_ATTRIBUTE.findall(tag.lower())[1:]))
    declarations = values.get("style", "").strip("\"'").split(";")
    in_force = {each.partition(":")[0].strip(): each.strip() for each in declarations}
    return next(filter(_HIDING.match, in_force.values()), "hidden" if "hidden" in values else "")


def _find_hidden(html: str, tags: Tags, hidden: NDArray[np.bool_]) -> bool:
    """Mark the text inside elements that an attribute hides."""
    reached = -1
    for first in np.flatnonzero(tags[:, FLAGS] & (MAY_HIDE | CLOSING | VOID) == MAY_HIDE).tolist():
        if first >= reached and (how := _hiding(html[tags[first, START] : tags[first, END]])):
            # An element that is never closed hides nothing here, since mail readers differ on where it ends.
            if (reached := _closing(tags, first, how.startswith("font-size"))) == len(tags):
                break
            hidden[first + 1 : reached + 1] = True
    return bool(hidden.any())


@compiled
def _closing(tags: Tags, first: int, by_size: bool) -> int:
    depth = 1
    for tag in range(first + 1, len(tags)):
        if tags[tag, NAME] == tags[first, NAME]:
            depth += -1 if tags[tag, FLAGS] & CLOSING else 1
        # Layouts set a size of 0 on a cell, and a real one on the text in it.
        if not depth or (by_size and tags[tag, FLAGS] & (SIZES | MAY_HIDE) == SIZES):
            return tag
    return len(tags)


@compiled
def _between(codes: Codes, tags: Tags, wanted: NDArray[np.bool_]) -> Codes:
    """The wanted text between the tags, with single spaces."""
    text, size, at, spaced = np.empty(len(codes) + 1, np.uint32), 0, 0, True
    for gap in range(len(tags) + 1):
        stop = int(tags[gap, START]) if gap < len(tags) else len(codes)
        while wanted[gap] and at < stop:
            code, at = int(codes[np.uint32(at)]), at + 1  # unsigned: Numba then skips its test for a negative index
            if code == _NBSP[0] and at + 5 <= stop:
                matched = 1
                while matched < 6 and codes[at + matched - 1] == _NBSP[matched]:
                    matched += 1
                code, at = (_SPACE, at + 5) if matched == 6 else (code, at)
            # Written always and kept by arithmetic, since a branch at each space would be mispredicted.
            blank = (code == _SPACE) | (9 <= code <= 13) | (code == _NO_BREAK_SPACE)
            text[np.uint32(size)] = _SPACE if blank else code
            size, spaced = size + 1 - (blank & spaced), blank
        if gap < len(tags):
            at = int(tags[gap, END])
            if tags[gap, FLAGS] & BLOCK and wanted[gap] and not spaced:
                text[size], size, spaced = _SPACE, size + 1, True
    return text[:size]
