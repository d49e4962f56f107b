"""Undo the disguises that span several letters: spacing, fancy fonts, and look-alikes from another script.

The tokenizer calls this only for the few texts in which it sees a sign of one.
"""

import numpy as np

from spamd.compiled import Codes, inner
from spamd.text import alphabet
from spamd.text.alphabet import DIGIT, LATIN, LATIN_LIKE, MARK, WORD
from spamd.text.fonts import undo_font

KINDS = ("invisible", "styled", "marks", "look-alike", "spaced", "reversed")
INVISIBLE, STYLED, MARKS, LOOK_ALIKE, SPACED, REVERSED = (1 << bit for bit in range(len(KINDS)))
LETTER = LATIN | LATIN_LIKE

_SPACED_RUN = 4  # this many letters in a row, each standing alone, are a spaced word
_SEPARATORS = tuple(map(ord, " .-_*|~·•\xa0"))
_UNSEEN = alphabet.INVISIBLE


@inner
def unmask(source: Codes, table: Codes, twins: Codes, looks: Codes) -> tuple[Codes, int]:
    """The text as a reader takes it, and the disguises found, as bits."""
    text, size = np.empty(len(source), np.uint32), 0
    for code in source:  # written always and kept by arithmetic: senders choose where a branch would fail
        text[size], size = code, size + (table[code] & _UNSEEN == 0)
    joined, is_spaced = _join_spaced(text[:size], table)
    text = joined if is_spaced else text[:size]
    is_font = undo_font(text, looks)
    if is_font:
        joined, is_still_spaced = _join_spaced(text, table)  # only now are all its letters known as such
        text, is_spaced = joined if is_still_spaced else text, is_spaced or is_still_spaced
    is_mixed = _unmix(text, table, twins)
    return text, (SPACED if is_spaced else 0) | (LOOK_ALIKE if is_font or is_mixed else 0)


@inner
def _join_spaced(text: Codes, table: Codes) -> tuple[Codes, bool]:
    """Join every run of lone letters, however short, and say whether one was long enough to be a disguise."""

    def is_alone(at: int) -> bool:
        before, after = table[text[at - 1]] if at else 0, table[text[at + 1]] if at + 1 < len(text) else 0
        return bool(table[text[at]] & (LETTER | DIGIT)) and not (before | after) & (WORD | MARK)

    joined, size, at, found = np.empty(len(text), np.uint32), 0, 0, False
    while at < len(text):
        joined[size], size, first = text[at], size + 1, at
        if is_alone(at):
            letters = int(table[text[at]] & LETTER > 0)
            while at + 2 < len(text) and text[at + 1] in _SEPARATORS and is_alone(at + 2):
                # In "f.r.e.e c.a.s.h" the first separator is within a word, and any other between words, so it stays.
                joined[size], size = text[at + 1], size + (text[at + 1] != text[first + 1])
                at += 2
                joined[size], size, letters = text[at], size + 1, letters + (table[text[at]] & LETTER > 0)
            found |= letters >= _SPACED_RUN
        at += 1
    return joined[:size], found


@inner
def _unmix(text: Codes, table: Codes, twins: Codes) -> bool:
    """If a word mixes scripts, move each word to one. Letters without a twin show which is meant."""
    scripts = leaning = 0
    found = False
    for code in text:
        entry = table[code]
        scripts = scripts | entry & LETTER if entry & (LETTER | DIGIT | MARK) else 0
        found |= scripts == LETTER
        leaning += 0 if twins[code] else int(entry & LATIN > 0) - int(entry & LATIN_LIKE > 0)
    start = 0
    while found and start < len(text):
        end, own, scripts = start, 0, 0
        for end in range(start, len(text) + 1):
            entry = table[text[end]] if end < len(text) else 0
            if not entry & (LETTER | DIGIT | MARK):
                break
            own += 0 if twins[text[end]] else int(entry & LATIN > 0) - int(entry & LATIN_LIKE > 0)
            scripts |= entry
        foreign = LATIN_LIKE if own > 0 or (own == 0 and leaning >= 0) else LATIN
        for at in range(start, end if scripts & LATIN_LIKE else start):
            if table[text[at]] & foreign and twins[text[at]]:
                text[at] = twins[text[at]]
        start = end + 1
    return found
