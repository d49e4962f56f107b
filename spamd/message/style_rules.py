"""Which rules of a page's style sheets may touch which tags, and what they may do to them.

A selector touches a tag that has its key as a word. Words go by a short hash, so a clash only makes one more suspect.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd import limits
from spamd.compiled import Codes, compiled, inner
from spamd.message import names
from spamd.message.hints import UNCLEAR, declaration
from spamd.message.names import CLOSING, IN_SVG, SHEET, blank, extended, lower, number
from spamd.message.punctuation import after_blanks, block_end, next_sign
from spamd.message.references import AMPERSAND, reference
from spamd.message.tags import BODY, CONTENT, END, FLAGS, NAME, START, Tags
from spamd.message.tree import HTML_TAG

Numbers = NDArray[np.int64]

HIDING, SEE_THROUGH, PICTURE = 1, 2, 4
"""A rule's effects are these bits, and one for each of its colours."""
FIRST_COLOUR, COLOURS = 3, 63
RULE_START, RULE_END, KEY, EFFECTS = range(4)
"""The columns of a selector."""
ANY, NEVER, KEYS = 0, 1, 4096
"""The keys of a selector that may match any tag, and of one that matches none."""

_AT, _BEGIN, _END, _COLON, _COMMA, _OPEN, _CLOSE, _BRACKET, _END_BRACKET, _EQUALS, _TILDE, _DASH = map(
    ord, "@{}:,()[]=~-"
)
_COMBINATORS, _QUOTES, _UNCLEAR_SIGNS = (tuple(map(ord, each)) for each in (">+~", "\"'", "\\/"))
_GROUPS = tuple(number(names.TAG, name) for name in ("media", "layer", "supports"))
_UNSEEN = tuple(number(names.TAG, name) for name in "hover active focus visited before after".split())
_KELVIN, _K, _UNDERSCORE = 0x212A, ord("k"), ord("_")
_MOST_DIGITS = 30  # the CSS code shortens longer numbers


class Rules(NamedTuple):
    selectors: Numbers
    colours: Numbers
    """For each bit of the effects: INK or GROUND, and the colour."""
    words: NDArray[np.int16]
    bounds: NDArray[np.int32]
    """Where each tag's words start. Those of the two root elements come last, as if of one more tag."""
    is_clear: bool
    """Whether the sheets were understood."""


@compiled
def rules_in(html: Codes, tags: Tags) -> Rules:
    size, is_clear = 0, True
    for tag in range(len(tags)):
        if tags[tag, FLAGS] & SHEET:
            size, is_clear = (
                size + max(tags[tag, END] - tags[tag, CONTENT], 0),
                is_clear and not tags[tag, FLAGS] & IN_SVG,
            )
    is_clear &= size <= limits.STYLED_CHARACTERS_PER_MAIL
    selectors, count = np.empty((size * is_clear, 4), np.int64), 0
    colours, present = np.zeros((COLOURS, 2), np.int64), np.zeros(KEYS, np.bool_)
    words, bounds = _words(html, tags[: len(tags) if len(selectors) else 0], present)
    for tag in range(len(tags) if len(selectors) else 0):
        if tags[tag, FLAGS] & SHEET and count >= 0:
            count = _read_sheet(html, tags[tag, CONTENT], tags[tag, END], present, selectors, count, colours)
    return Rules(selectors[: max(count, 0)], colours, words, bounds, is_clear and count >= 0)


@inner
def effects_on(rules: Rules, tags: int) -> tuple[Numbers, int]:
    """For each tag, and last for the root elements; and those of all rules."""
    selectors, _, words, bounds, _ = rules
    own, by_key, any_effects = np.zeros(tags + 1, np.int64), np.zeros(KEYS if len(selectors) else 0, np.int64), 0
    for n in range(len(selectors)):
        by_key[selectors[n, KEY]] |= selectors[n, EFFECTS]
        any_effects |= selectors[n, EFFECTS]
    for tag in range(tags + 1 if any_effects else 0):
        own[tag] = by_key[ANY]
        for at in range(bounds[tag], bounds[tag + 1]):
            own[tag] |= by_key[words[at]]
    return own, any_effects


@compiled
def idle_rules(rules: Rules, styled: NDArray[np.int32]) -> Numbers:
    """The spans of the rules that touch neither a root element nor any of these tags."""
    selectors, _, words, bounds, _ = rules
    wanted, spans, count = np.zeros(KEYS, np.bool_), np.empty((len(selectors), 2), np.int64), 0
    wanted[ANY] = True
    for n in range(len(styled) + 1 if len(selectors) else 0):
        tag = styled[n] if n < len(styled) else len(bounds) - 2
        for at in range(bounds[tag], bounds[tag + 1]):
            wanted[words[at]] = True
    touches = False
    for n in range(len(selectors)):
        touches |= wanted[selectors[n, KEY]]
        if n + 1 == len(selectors) or selectors[n + 1, RULE_START] != selectors[n, RULE_START]:
            spans[count, 0], spans[count, 1] = selectors[n, RULE_START], selectors[n, RULE_END]
            count, touches = count + (not touches), False
    return spans[:count]


@inner
def _in_word(code: int) -> bool:
    return (97 <= lower(code) <= 122) | (48 <= code <= 57) | (code == _DASH) | (code == _UNDERSCORE)


@compiled
def _key(word: int) -> int:
    return max((word ^ word >> 12) & (KEYS - 1), NEVER + 1)


@inner
def _word(html: Codes, at: int) -> tuple[int, int]:
    """Its number, and its end."""
    word = names.TAG
    while _in_word(html[at]):
        word, at = extended(word, lower(html[at])), at + 1
    return word, at


@inner
def _words(html: Codes, tags: Tags, present: NDArray[np.bool_]) -> tuple[NDArray[np.int16], NDArray[np.int32]]:
    """The keys of the words in each opening tag. Marks them as present."""
    words, bounds = np.empty(len(html) // 2 + 2 if len(tags) else 2, np.int16), np.empty(len(tags) + 2, np.int32)
    count = 0
    for of_roots in range(2):
        for tag in range(len(tags)):
            if not of_roots:
                bounds[tag] = count
            if tags[tag, FLAGS] & CLOSING or (tags[tag, NAME] in (HTML_TAG, BODY)) != of_roots:
                continue
            word, at, stop = 0, tags[tag, START], tags[tag, CONTENT]
            while at < stop:
                codes, at = int(html[np.uint32(at)]), at + 1
                if codes == AMPERSAND:
                    codes, at = reference(html, at, stop, True)
                while codes:
                    code, codes = codes & 0xFFFFFFFF, codes >> 32
                    if _in_word(code) or code == _KELVIN:  # its lower case is ASCII
                        word = extended(word or names.TAG, _K if code == _KELVIN else lower(code))
                    elif word:
                        words[count], count, word = _key(word), count + 1, 0
        if not of_roots:
            bounds[len(tags)], words[count], words[count + 1], count = count, _key(HTML_TAG), _key(BODY), count + 2
    bounds[-1] = count
    for at in range(count):
        present[words[at]] = True
    return words, bounds


@inner
def _read_sheet(
    html: Codes, at: int, stop: int, present: NDArray[np.bool_], selectors: Numbers, count: int, colours: Numbers
) -> int:
    """Add its selectors. Gives their new count, or UNCLEAR."""
    groups = 0
    while after_blanks(html, at, stop) < stop:
        start = after_blanks(html, at, stop)
        is_at_rule = html[start] == _AT and 97 <= lower(html[start + 1 + (html[start + 1] == _DASH)]) <= 122
        name, name_end = _word(html, start + 1)
        begin = next_sign(html, start, stop)
        while 0 <= begin < stop and html[begin] != _BEGIN:
            if groups if html[begin] == _END else is_at_rule:
                break
            begin = next_sign(html, begin + 1, stop)
        if begin < 0 or (is_at_rule and html[name_end] in _UNCLEAR_SIGNS):
            return UNCLEAR
        if begin == stop or html[begin] != _BEGIN or (is_at_rule and name in _GROUPS):
            at, groups = begin + 1, groups + (html[begin] == _BEGIN) - (html[begin] == _END)
            continue
        at, is_nested = block_end(html, begin + 1, stop)
        if at < 0:
            return UNCLEAR
        first, effects, next_start = count, 0, begin if is_at_rule else start
        while next_start < begin or count == first:
            key, next_start = _selector(html, next_start, begin, present)
            selectors[count, KEY], count = NEVER if is_at_rule else key, count + 1
            if selectors[count - 1, KEY] != NEVER and effects == 0:
                effects = HIDING if is_nested else _effects(html, begin + 1, at, colours) or UNCLEAR
        for n in range(first, count):
            selectors[n, RULE_START], selectors[n, RULE_END], selectors[n, EFFECTS] = start, at, max(effects, 0)
    return count


@inner
def _selector(html: Codes, at: int, stop: int, present: NDArray[np.bool_]) -> tuple[int, int]:
    """Its key, which is a word that its subject must have; and where the next selector starts."""
    key, depth, quote, is_new, never = ANY, 0, 0, False, False
    while at < stop and (html[at] != _COMMA or depth or quote):
        code, at = int(html[at]), at + 1
        if code > 127 or code == 0 or code == _UNCLEAR_SIGNS[0] or (code in _UNCLEAR_SIGNS and not quote):
            return ANY, stop
        start = -1  # of a word that is needed
        if quote or code in _QUOTES:
            quote = 0 if code == quote else quote or code
        elif depth:
            depth += int(code in (_OPEN, _BRACKET)) - int(code in (_CLOSE, _END_BRACKET))
        elif blank(code) or code in _COMBINATORS:
            is_new = True
        else:
            key, is_new, depth = ANY if is_new else key, False, int(code in (_OPEN, _BRACKET))
            if code == _COLON:
                name, at = _word(html, at)
                never |= name in _UNSEEN
            elif code == _BRACKET:  # [name], and [name=value] or [name~=value] by the value
                end = _word(html, at)[1]
                sign = end + (html[end] == _TILDE)
                start = at if html[end] == _END_BRACKET else -1
                start = sign + 1 + (html[sign + 1] in _QUOTES) if html[sign] == _EQUALS else start
            elif _in_word(code):
                start = at - 1
        if start >= 0:
            word, end = _word(html, start)
            digits = 0
            for each in range(start, end):
                digits += names.digit(html[each]) < 10
            if html[end] > 127 or html[end] in _UNCLEAR_SIGNS or digits > _MOST_DIGITS:
                return ANY, stop
            if end > start:
                key, never, at = _key(word), never or not present[_key(word)], at if depth else end
    return NEVER if never else key, at + 1


@inner
def _effects(html: Codes, at: int, stop: int, colours: Numbers) -> int:
    effects = 0
    while at < stop:
        at, kind, colour = declaration(html, at, stop, True)
        effects |= HIDING * (kind == names.HIDES) | PICTURE * (kind == names.SOURCE)
        if kind in (names.INK, names.GROUND) and colour:
            bit = FIRST_COLOUR
            while bit < COLOURS and colours[bit, 0] and (colours[bit, 0] != kind or colours[bit, 1] != colour):
                bit += 1
            if colour == UNCLEAR or bit == COLOURS:
                effects |= SEE_THROUGH if colour == UNCLEAR else HIDING
            else:
                colours[bit, 0], colours[bit, 1], effects = kind, colour, effects | 1 << bit
    return effects
