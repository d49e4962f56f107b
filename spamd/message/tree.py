"""Which element holds which, as a browser nests them: with elements that end by themselves, late or never.

Tree builders take quadratic time on nested or misnested tags, and senders choose the tags. Here each search is bounded.
"""

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import compiled, inner
from spamd.message import names
from spamd.message.names import (
    CELL,
    CLOSING,
    ENDS_P,
    ENDS_SVG,
    FORMATTING,
    HEADING,
    IN_SVG,
    ITEM,
    SCOPE,
    SPECIAL,
    TABLE,
    VOID,
    number,
)
from spamd.message.tags import BODY, ELEMENT, FLAGS, INSIDE, NAME, A, Tags

Elements = NDArray[np.int32]

TAG, PARENT, _BELOW, _HOLDER, _REOPENED, _IN_P = range(6)
"""The columns of an element. Below is the open element before it. Its holder takes its text: itself, but for a table,
whose stray content is shown before it."""
HTML_ELEMENT, BODY_ELEMENT, IGNORED = 0, 1, -1

HTML_TAG, _HEAD, _P, _BR, _LI, _DD, _DT, _DIV, _ADDRESS, TABLE_TAG, _TR, _BUTTON, _TEMPLATE, _FORM = (
    number(names.TAG, name) for name in "html head p br li dd dt div address table tr button template form".split()
)
_DEEPEST_SEARCH = 512
_MOST_REOPENED = 8


@compiled
def elements_of(tags: Tags) -> Elements:
    """Parents come before their children. Fills in the last two columns of the tags."""
    elements, count, top = np.empty((2 * len(tags) + 2 + _MOST_REOPENED, 6), np.int32), 2, BODY_ELEMENT
    for root in HTML_ELEMENT, BODY_ELEMENT:
        for column, value in enumerate((IGNORED, root - 1, root - 1, root, 0, 0)):
            elements[root, column] = value
    kept, spare = np.empty(_MOST_REOPENED, np.int32), len(tags)
    for tag in range(len(tags)):
        name, flags, element = tags[tag, NAME], tags[tag, FLAGS], IGNORED
        opens = name != 0 and not flags & CLOSING and name not in (HTML_TAG, _HEAD, BODY)
        while opens and flags & ENDS_SVG and top > BODY_ELEMENT and _in_drawing(tags, elements[top, TAG]):
            top = elements[top, _BELOW]
        # An opening tag can end two elements: an item like itself, and a paragraph.
        for second in False, True:
            if second:
                if not (opens and flags & ENDS_P and elements[top, _IN_P]):
                    break
                ended = _open_element(tags, elements, top, _P, SPECIAL, True)
            elif name and flags & CLOSING:
                ended = element = _open_element(tags, elements, top, name, flags, True)
            elif opens and (flags & (ITEM | HEADING | TABLE | CELL) or name in (A, _BUTTON)):
                ended = _open_element(tags, elements, top, name, flags, False)
            else:
                continue
            if ended == IGNORED:
                opens &= second or name == TABLE_TAG or not flags & (TABLE | CELL)  # a cell needs a table
                continue
            if opens and flags & (TABLE | CELL) and name != TABLE_TAG:
                top = ended
                continue
            # Formatting goes on after the element around it ends, and a block after the formatting around it.
            ended_flags, survivors = tags[elements[ended, TAG], FLAGS], 0
            lasting = 0 if ended_flags & (TABLE | SCOPE) else FORMATTING | SPECIAL * bool(ended_flags & FORMATTING)
            while top != ended:
                if tags[elements[top, TAG], FLAGS] & lasting and survivors < min(_MOST_REOPENED, spare):
                    kept[survivors], survivors = elements[top, TAG], survivors + 1
                top = elements[top, _BELOW]
            top, spare = elements[ended, _BELOW], spare - survivors
            for survivor in range(survivors - 1, -1, -1):
                _add(tags, elements, count, kept[survivor], top, True)
                top, count = count, count + 1
        if opens:
            while name == TABLE_TAG and elements[top, _REOPENED]:
                top = elements[top, _BELOW]
            _add(tags, elements, count, tag, top, False)
            empty = flags & VOID or (name == _FORM and elements[top, _HOLDER] != top)
            element, top, count = count, top if empty else count, count + 1
        elif element == IGNORED and name in (_P, _BR):  # browsers make up the opening tag
            element = top
        tags[tag, ELEMENT], tags[tag, INSIDE] = element, elements[top, _HOLDER]
    return elements[:count]


@inner
def _in_drawing(tags: Tags, tag: int) -> bool:
    return bool(tags[tag, FLAGS] & IN_SVG)


@inner
def _add(tags: Tags, elements: Elements, new: int, tag: int, top: int, reopened: bool) -> None:
    name, flags = tags[tag, NAME], tags[tag, FLAGS]
    elements[new, TAG], elements[new, _BELOW] = tag, top
    elements[new, PARENT] = top if flags & (TABLE | CELL) else elements[top, _HOLDER]
    elements[new, _HOLDER] = elements[top, _HOLDER] if flags & TABLE else new
    elements[new, _REOPENED] = reopened and flags & FORMATTING != 0
    elements[new, _IN_P] = name == _P or (elements[top, _IN_P] != 0 and not flags & SCOPE and name != _BUTTON)


@inner
def _open_element(tags: Tags, elements: Elements, top: int, name: int, flags: int, closing: bool) -> int:
    """The open element that a tag ends. For the opening tag of a row or cell, the one that it goes into."""
    for _ in range(_DEEPEST_SEARCH):
        if top <= BODY_ELEMENT:
            break
        other, other_flags = tags[elements[top, TAG], NAME], tags[elements[top, TAG], FLAGS]
        if flags & (TABLE | CELL) and not closing and name != TABLE_TAG:
            if other == TABLE_TAG or (other_flags & TABLE and (flags & CELL or (name == _TR and other != _TR))):
                return top
            stops = other == _TEMPLATE
        elif (
            other == name
            or flags & other_flags & HEADING
            or (not closing and name in (_DD, _DT) and other in (_DD, _DT))
        ):
            return top
        elif name == _TEMPLATE:
            stops = False
        elif flags & (TABLE | CELL) and closing:
            stops = other in (TABLE_TAG, _TEMPLATE)
        elif flags & ITEM and not closing:
            stops = other_flags & SPECIAL != 0 and other not in (_P, _DIV, _ADDRESS)
        elif flags & HEADING and not closing:
            stops = True
        else:
            stops = other_flags & (SCOPE if flags & (SPECIAL | FORMATTING | IN_SVG) else SPECIAL) != 0
        if stops:
            break
        top = elements[top, _BELOW]
    return IGNORED
