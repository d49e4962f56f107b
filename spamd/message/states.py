"""Whether each element is seen, as far as that needs no CSS."""

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Codes, compiled, inner
from spamd.message import names
from spamd.message.hints import BLACK, LINK_BLUE, WHITE, near
from spamd.message.names import MAY_HIDE, PICTURED, SHEET, UNFOLDED, VOID, blank, number
from spamd.message.style_rules import COLOURS, FIRST_COLOUR, HIDING, SEE_THROUGH, Numbers, effects_on, rules_in
from spamd.message.tags import (
    BODY,
    END,
    FLAGS,
    GROUND,
    INK,
    INSIDE,
    LINK,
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
    rules, link, bodies, pictured = rules_in(html, tags), LINK_BLUE, 0, False
    if not rules.is_clear:
        return found
    for tag in range(len(tags)):
        name, flags = tags[tag, NAME], tags[tag, FLAGS]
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
    # The colours that rules may give an element in place of those of the tags, as the bits of their effects.
    loose, (own, any_effects) = np.zeros(len(elements), np.int64), effects_on(rules, len(tags))
    loose[BODY_ELEMENT], ink_bits = own[-1], 0
    if own[-1] & HIDING or (own[-1] & SEE_THROUGH and grounds[BODY_ELEMENT] != WHITE):
        return found
    for bit in range(FIRST_COLOUR, COLOURS):
        ink_bits |= int(rules.colours[bit, 0] == names.INK) << bit
    found[HTML_ELEMENT] = found[BODY_ELEMENT] = False
    for element in range(BODY_ELEMENT + 1, len(elements)):
        tag, parent = elements[element, TAG], elements[element, PARENT]
        heir = BODY_ELEMENT if quirks and tags[tag, NAME] == TABLE_TAG else parent
        ink = tags[tag, INK] or (link if tags[tag, NAME] == A and tags[tag, LINK_END] else 0)
        ground = max(tags[tag, GROUND], 0)
        inks[element], grounds[element] = ink or inks[heir], ground or grounds[parent]
        loose[element] = (
            own[tag] | (0 if ink else loose[heir] & ink_bits) | (0 if ground else loose[parent] & ~ink_bits)
        )
        hides = tags[tag, FLAGS] & MAY_HIDE or own[tag] & (HIDING | (SEE_THROUGH if ground else 0))
        found[element] = found[parent] or (hides != 0 and not tags[tag, FLAGS] & VOID)
        found[element] |= own[tag] & HIDING != 0  # a rule can also display a void element otherwise
    is_settled = not (pictured or any_effects & ~HIDING)
    for element in range(len(elements) if is_settled else 0):
        if not found[element] and not states[element] and near(inks[element], grounds[element]):
            states[element] = UNREADABLE
    for gap in range(0 if is_settled else len(tags) + 1):
        element = tags[gap - 1, INSIDE] if gap else BODY_ELEMENT
        at, stop = tags[gap - 1, END] if gap else 0, tags[gap, START] if gap < len(tags) else len(html) - len(PADDING)
        while at < stop and blank(html[at]):
            at += 1
        if not found[element] and (at < stop or (gap and tags[gap - 1, NAME] == A and tags[gap - 1, LINK])):
            found[element] = _may_be_alike(inks[element], grounds[element], loose[element], ink_bits, rules.colours)
    if found.any():  # with the sheets, and all that holds them
        for element in range(len(elements) - 1, HTML_ELEMENT, -1):
            found[element] |= element == BODY_ELEMENT or tags[elements[element, TAG], FLAGS] & SHEET != 0
            found[elements[element, PARENT]] |= found[element]
    return found


@inner
def _may_be_alike(ink: int, ground: int, loose: int, ink_bits: int, colours: Numbers) -> bool:
    """Whether any of an element's possible inks is near any of its possible grounds."""
    alike, bit = near(ink, ground), FIRST_COLOUR
    while loose >> bit:
        if loose >> bit & 1:
            is_ink, other = ink_bits >> bit & 1, FIRST_COLOUR
            alike |= near(colours[bit, 1], ground if is_ink else ink)
            while is_ink and (loose & ~ink_bits) >> other:
                alike |= (loose & ~ink_bits) >> other & 1 != 0 and near(colours[bit, 1], colours[other, 1])
                other += 1
        bit += 1
    return alike
