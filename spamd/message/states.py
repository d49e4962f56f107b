"""Whether each element is seen, as far as that needs no CSS."""

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Codes, compiled
from spamd.message import names
from spamd.message.hints import BLACK, LINK_BLUE, UNCLEAR, WHITE, declaration, near
from spamd.message.names import MAY_HIDE, PICTURED, SHEET, UNFOLDED, VOID, blank, number
from spamd.message.tags import (
    BODY,
    CONTENT,
    END,
    FLAGS,
    GROUND,
    INK,
    INSIDE,
    LINK_END,
    NAME,
    PADDING,
    SELECT,
    START,
    A,
    Tags,
)
from spamd.message.tree import BODY_ELEMENT, HTML_ELEMENT, HTML_TAG, PARENT, TABLE_TAG, TAG, Elements

States = NDArray[np.uint8]

SHOWN, UNREADABLE, TINY, INVISIBLE, GONE = range(5)
"""The states of an element. Unreadable and tiny are said of its text only. What is gone takes no room."""

_DETAILS, _SUMMARY, _OPTION, _OPTGROUP = (number(names.TAG, name) for name in "details summary option optgroup".split())
_MOST_SHEET_COLOURS = 64


@compiled
def folded(tags: Tags, elements: Elements) -> States:
    """Closed details show only their first summary, and a drop-down list only its chosen option."""
    states, chosen = np.full(len(elements), SHOWN, np.uint8), np.zeros(len(elements), np.int32)
    folders = np.zeros(len(elements), np.int32)  # for a folded element, and a group of its options: that element
    for element in range(BODY_ELEMENT + 1, len(elements)):
        tag, folder = elements[element, TAG], folders[elements[element, PARENT]]
        name, unfolded = tags[tag, NAME], tags[tag, FLAGS] & UNFOLDED != 0
        if name in (_DETAILS, SELECT) and not unfolded:
            folders[element] = element
        elif folder and name == _OPTGROUP:
            folders[element] = folder
        elif folder and name == (_OPTION if tags[elements[folder, TAG], NAME] == SELECT else _SUMMARY):
            chosen[folder] = element if not chosen[folder] or (unfolded and name == _OPTION) else chosen[folder]
    for element in range(BODY_ELEMENT + 1, len(elements)):
        parent = elements[element, PARENT]
        folder = folders[parent]
        if states[parent] == GONE or (folder and chosen[folder] != element and folders[element] != folder):
            states[element] = GONE
        elif folders[element]:
            states[element] = TINY
    return states


@compiled
def suspects(html: Codes, tags: Tags, elements: Elements, quirks: bool, states: States) -> NDArray[np.bool_]:
    """The elements that need the CSS code: under a hint, or with text in a colour that may be near its background.

    Where tags alone give plain colours, these settle the states: the CSS code takes 30 times as long for a page.
    """
    inks, grounds = np.full(len(elements), BLACK), np.full(len(elements), WHITE)
    found = np.ones(len(elements), np.bool_)
    # A style sheet's colours may apply to any element.
    loose, count, link, bodies = np.empty((_MOST_SHEET_COLOURS, 2), np.int64), 0, LINK_BLUE, 0
    pictured = see_through = False
    for tag in range(len(tags)):
        name, flags, at = tags[tag, NAME], tags[tag, FLAGS], tags[tag, CONTENT]
        pictured |= flags & PICTURED != 0
        if name in (HTML_TAG, BODY) and flags & MAY_HIDE:
            return found
        if name in (HTML_TAG, BODY) and (tags[tag, INK] or tags[tag, GROUND] > 0 or tags[tag, LINK_END]):
            ink, ground, new_link = tags[tag, INK] or BLACK, max(tags[tag, GROUND], 0) or WHITE, tags[tag, LINK_END]
            changes = ink != inks[BODY_ELEMENT] or ground != grounds[BODY_ELEMENT]
            if (changes and (bodies or name == HTML_TAG)) or (new_link and bodies and new_link != link):
                return found
            inks[BODY_ELEMENT], grounds[BODY_ELEMENT] = ink, ground
            link, bodies = new_link or link, bodies + 1
        while flags & SHEET and at < tags[tag, END]:
            at, kind, colour = declaration(html, at, tags[tag, END], True)
            if kind == names.HIDES or count == _MOST_SHEET_COLOURS:
                return found
            pictured, see_through = pictured or kind == names.SOURCE, see_through or colour == UNCLEAR
            is_new = colour > 0
            for each in range(count):
                is_new &= loose[each, 0] != kind or loose[each, 1] != colour
                if colour > 0 and loose[each, 0] != kind and near(loose[each, 1], colour):
                    return found
            if is_new:
                loose[count, 0], loose[count, 1], count = kind, colour, count + 1
    found[: BODY_ELEMENT + 1] = False
    for element in range(BODY_ELEMENT + 1, len(elements)):
        tag, parent = elements[element, TAG], elements[element, PARENT]
        ink = inks[BODY_ELEMENT if quirks and tags[tag, NAME] == TABLE_TAG else parent]
        inks[element] = tags[tag, INK] or (link if tags[tag, NAME] == A and tags[tag, LINK_END] else ink)
        grounds[element] = max(tags[tag, GROUND], 0) or grounds[parent]
        found[element] = found[parent] or tags[tag, FLAGS] & (MAY_HIDE | VOID) == MAY_HIDE
    is_settled = not (count or pictured or see_through)
    for element in range(len(elements) if is_settled else 0):
        if not found[element] and not states[element] and near(inks[element], grounds[element]):
            states[element] = UNREADABLE
    for gap in range(0 if is_settled else len(tags) + 1):
        element = tags[gap - 1, INSIDE] if gap else BODY_ELEMENT
        alike = near(inks[element], grounds[element]) or (see_through and grounds[element] != WHITE)
        for each in range(count):
            alike |= near(loose[each, 1], grounds[element] if loose[each, 0] == names.INK else inks[element])
        stop = tags[gap, START] if gap < len(tags) else len(html) - len(PADDING)
        for at in range(tags[gap - 1, END] if gap else 0, stop if alike else 0):
            found[element] |= not blank(html[at])
    if found.any():  # with the sheets, and all that holds them
        for element in range(len(elements) - 1, HTML_ELEMENT, -1):
            found[element] |= element == BODY_ELEMENT or tags[elements[element, TAG], FLAGS] & SHEET != 0
            found[elements[element, PARENT]] |= found[element]
    return found
