"""Cut a batch of texts into tokens: one array of folded code points, with a space after each token."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spamd.compiled import Codes, Indices, code_points, compiled_nogil
from spamd.text import alphabet, disguise
from spamd.text.alphabet import (
    COMPOSITE,
    DIGIT,
    FOLDED,
    INVISIBLE,
    LATIN,
    MARK,
    SINGLE,
    STAND_IN,
    STYLED,
    SYNTAX,
    UPPER,
    WORD,
)
from spamd.text.direction import CONTROL_CODES, as_shown
from spamd.text.disguise import LETTER, unmask
from spamd.text.fonts import may_hold_font
from spamd.text.marks import compose

FIRST_TOKEN, CHARACTERS, CAPITALS, DIGITS, DISGUISES = range(5)
"""The columns of a text's tallies."""

_LONGEST_TOKEN = 40
_SPACE, _NEWLINE = ord(" "), ord("\n")
_HIDDEN, _STYLED = disguise.INVISIBLE, disguise.STYLED
_COMPOSITE, _UNKNOWN, _DIRECTED, _STAND_INS = (1 << bit for bit in range(8, 12))
# The last nine characters, two bits each for "part of a word" and "letter": four letters that stand alone.
_RECENT, _FOUR_ALONE = 2**18 - 1, 0b00_11_00_11_00_11_00_11_00


class Tokens(NamedTuple):
    codes: Codes
    starts: Indices
    """Where each token starts in ``codes``, and then where the next one would."""
    tallies: Indices
    """A row for each text, and a last one that only ends the tokens."""


def cut(texts: list[str], first_envelope: int, first_verbatim: int) -> Tokens:
    """From ``first_envelope`` on, punctuation is dropped. From ``first_verbatim`` on, each line is a token."""
    source, bounds, signs, any_signs = _with_signs(texts, first_verbatim)
    if any_signs & (_COMPOSITE | _DIRECTED):
        places = np.flatnonzero(signs & (_COMPOSITE | _DIRECTED))
        rewritten, found = zip(*[_rewritten(texts[place], int(signs[place])) for place in places.tolist()], strict=True)
        more, more_bounds, _, _ = _with_signs(rewritten, len(rewritten))
        bounds[places] = more_bounds + len(source)
        signs[places] |= found
        source = np.concatenate([source, more])
    tables = alphabet.TABLE, alphabet.TWINS, alphabet.LOOKS
    return Tokens(*_cut(source, bounds, signs, first_envelope, first_verbatim, *tables))


def _rewritten(text: str, signs: int) -> tuple[str, int]:
    text, is_reversed = as_shown(text) if signs & _DIRECTED else (text, False)
    text, is_decorated = compose(text) if signs & _COMPOSITE else (text, False)
    return text, disguise.REVERSED * is_reversed | disguise.MARKS * is_decorated


def _with_signs(texts: Sequence[str], count: int) -> tuple[Codes, Indices, Indices, int]:
    source, lengths = code_points("".join(texts)), np.fromiter(map(len, texts), np.int32, len(texts))
    bounds, signs, any_signs = _signs(source, lengths, count, alphabet.TABLE)
    if any_signs & _UNKNOWN:
        alphabet.fill(code_points("".join([texts[place] for place in np.flatnonzero(signs & _UNKNOWN).tolist()])))
        bounds, signs, any_signs = _signs(source, lengths, count, alphabet.TABLE)
    return source, bounds, signs, any_signs


@compiled_nogil
def _signs(source: Codes, lengths: Indices, count: int, table: Codes) -> tuple[Indices, Indices, int]:
    """Where each text begins and ends; and what single characters give away, in each of the first texts and in any."""
    signs, any_signs, end = np.zeros(len(lengths), np.int32), 0, 0
    bounds = np.empty((len(lengths), 2), np.int32)
    for text in range(len(lengths)):
        begin, end = end, end + int(lengths[text])
        bounds[text, 0], bounds[text, 1] = begin, end
        if text >= count:
            continue
        flags, unknown = np.uint32(0), False
        # Unsigned, here and below: Numba then skips its test for a negative index.
        for at in range(np.uint32(begin), np.uint32(end)):
            flags, unknown = flags | table[source[at]], unknown | (table[source[at]] == 0)
        found = (_STYLED if flags & STYLED else 0) | (_COMPOSITE if flags & COMPOSITE else 0)
        found |= _UNKNOWN if unknown else 0
        pairs = before = 0
        for at in range(np.uint32(begin), np.uint32(end if flags & STAND_IN else begin)):
            # A stand-in after another, or one of another script after a Latin letter.
            entry = table[source[at]]
            pairs, before = pairs | entry & (before | (STAND_IN if before & ~entry & LATIN else 0)), entry
        found |= _STAND_INS if pairs & STAND_IN else 0
        has_stray_control = is_right_to_left = False
        for at in range(begin, end if flags & INVISIBLE else begin):
            is_right_to_left |= 0x5D0 <= source[at] < 0x900 and table[source[at]] & WORD != 0
            if table[source[at]] & INVISIBLE:
                # Emoji and many scripts need joiners. ASCII never does, but beside Arabic it needs direction controls.
                is_stray, is_control = at == begin or source[at - 1] < 128, source[at] in CONTROL_CODES
                found |= _DIRECTED if is_control else _HIDDEN if is_stray else 0
                has_stray_control |= is_stray and is_control
        found |= _HIDDEN if has_stray_control and not is_right_to_left else 0
        signs[text], any_signs = found, any_signs | found
    return bounds, signs, any_signs


@compiled_nogil
def _cut(
    source: Codes,
    bounds: Indices,
    signs: Indices,
    first_envelope: int,
    first_verbatim: int,
    table: Codes,
    twins: Codes,
    looks: Codes,
) -> tuple[Codes, Indices, Indices]:
    codes = np.empty(2 * len(source) + 2, np.uint32)
    starts = np.empty(len(source) + 2, np.int32)
    tallies = np.zeros((len(bounds) + 1, 5), np.int32)

    def scan(text: Codes, begin: int, end: int, size: int, count: int, dropped: int) -> tuple[int, int, int, int, bool]:
        """It writes ahead and then advances or not, since no processor can foresee where words end."""
        before = length = capitals = digits = recent = 0
        suspect = False
        for at in range(np.uint32(begin), np.uint32(end)):
            entry = int(table[text[at]])
            if entry & (INVISIBLE | MARK):
                if entry & MARK and 0 < length < _LONGEST_TOKEN:
                    codes[size], size, length, recent = entry & FOLDED, size + 1, length + 1, recent << 2 | 1
                continue
            # Conditions are 0 or 1, to be added and multiplied in place of a branch.
            joins = int(entry & before & WORD != 0)
            in_token = int(entry & (WORD | SINGLE) != 0) & int(entry & dropped == 0)
            recent = recent << 2 | int(entry & WORD != 0) | int(entry & LETTER != 0) << 1
            suspect |= ((entry | before) & LETTER == LETTER) | (recent & _RECENT == _FOUR_ALONE)
            codes[np.uint32(size)] = _SPACE
            size, length = size + (int(length != 0) & (1 - joins)), length * joins
            starts[np.uint32(count)] = size
            count += in_token & (1 - joins)
            codes[np.uint32(size)] = entry & FOLDED
            kept = in_token & int(length < _LONGEST_TOKEN)
            size, length, before = size + kept, length + kept, entry
            capitals, digits = capitals + (kept & int(entry & UPPER != 0)), digits + (kept & int(entry & DIGIT != 0))
        codes[size] = _SPACE
        return size + int(length != 0), count, capitals, digits, suspect | (recent << 2 & _RECENT == _FOUR_ALONE)

    size = count = 0
    for text in range(len(bounds)):
        begin, end = int(bounds[text, 0]), int(bounds[text, 1])
        first, first_code, capitals, digits, found = count, size, 0, 0, 0
        if text < first_verbatim:
            dropped = SYNTAX if text >= first_envelope else 0
            size, count, capitals, digits, suspect = scan(source, begin, end, size, count, dropped)
            if suspect or (signs[text] & _STAND_INS and may_hold_font(source[begin:end], looks)):
                plain, found = unmask(source[begin:end], table, twins, looks)
                if found:
                    size, count, capitals, digits, _ = scan(plain, 0, len(plain), first_code, first, dropped)
        elif end > begin:
            for at in range(begin, end):
                if at == begin or source[at - 1] == _NEWLINE:
                    starts[count], count = size, count + 1
                codes[size], size = source[at], size + 1
            codes[size], size = _SPACE, size + 1
        tallies[text, FIRST_TOKEN], tallies[text, CHARACTERS] = first, size - first_code - (count - first)
        tallies[text, CAPITALS], tallies[text, DIGITS], tallies[text, DISGUISES] = capitals, digits, signs[text] | found
    starts[count], tallies[-1, FIRST_TOKEN] = size, count
    return codes[:size], starts[: count + 1], tallies
