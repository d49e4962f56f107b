"""Cut a batch of texts into tokens: one array of folded code points, with a space after each token."""

from typing import NamedTuple

import numpy as np

from spamd.compiled import compiled
from spamd.features import alphabet, disguise
from spamd.features.alphabet import (
    COMPOSITE,
    DIGIT,
    FOLDED,
    INVISIBLE,
    LATIN,
    LATIN_LIKE,
    MARK,
    SINGLE,
    STYLED,
    UPPER,
    WORD,
)
from spamd.features.disguise import SPACED_RUN
from spamd.features.spans import Codes, Indices, code_points

FIRST_TOKEN, CHARACTERS, CAPITALS, DIGITS, DISGUISES = range(5)
"""The columns of a text's tallies."""

_LONGEST_TOKEN = 40
_SPACE, _NEWLINE = ord(" "), ord("\n")
_HIDDEN, _STYLED = disguise.INVISIBLE, disguise.STYLED
_SUSPECT, _UNKNOWN = 1 << 8, 1 << 9
_SCRIPTS = LATIN | LATIN_LIKE


class Tokens(NamedTuple):
    codes: Codes
    starts: Indices
    """Where each token starts in ``codes``, and then where the next one would."""
    tallies: Indices
    """A row for each text, and a last one that only ends the tokens."""


def cut(texts: list[str], first_envelope: int, first_verbatim: int) -> Tokens:
    """From ``first_envelope`` on, punctuation is dropped. From ``first_verbatim`` on, each line is a token."""

    def attempt() -> tuple[Tokens, int]:
        source, lengths = code_points("".join(texts)), np.fromiter(map(len, texts), np.int32, len(texts))
        while True:
            codes, starts, tallies, signs = _cut(source, lengths, first_envelope, first_verbatim, alphabet.TABLE)
            if not signs & _UNKNOWN:
                return Tokens(codes, starts, tallies), signs
            alphabet.fill(source)

    tokens, signs = attempt()
    if signs & _SUSPECT:
        disguises = tokens.tallies[:, DISGUISES]
        for index in np.flatnonzero(disguises & _SUSPECT).tolist():
            texts[index], found = disguise.unmask(texts[index])
            disguises[index] |= found
        tokens, _ = attempt()
        tokens.tallies[:, DISGUISES] = disguises
    return tokens


@compiled
def _cut(
    source: Codes, lengths: Indices, first_envelope: int, first_verbatim: int, table: Codes
) -> tuple[Codes, Indices, Indices, int]:
    codes = np.empty(2 * len(source) + 1, np.uint32)
    starts = np.empty(len(source) + 1, np.int32)
    tallies = np.zeros((len(lengths) + 1, 5), np.int32)
    size = count = end = all_signs = 0
    for text in range(len(lengths)):
        begin, end = end, end + int(lengths[text])
        first, first_code = count, size
        before = length = capitals = digits = signs = lone_letters = lone_at = visible = 0
        for at in range(begin, end):
            code = source[at]
            entry = int(table[code])
            if text >= first_verbatim:
                entry = _SPACE if code == _NEWLINE else int(code) | WORD
            elif entry & (INVISIBLE | STYLED | COMPOSITE) or not entry:
                signs |= _UNKNOWN * (entry == 0) | _STYLED * (entry & STYLED > 0) | _SUSPECT * (entry & COMPOSITE > 0)
                if entry & INVISIBLE:
                    # Emoji and many scripts need joiners. ASCII never does.
                    signs |= _HIDDEN * (at == begin or source[at - 1] < 128)
                    continue
            elif text >= first_envelope and entry & SINGLE and code < 128:
                entry = _SPACE
            visible += 1
            if (entry & before & WORD) or (entry & MARK and before & (WORD | SINGLE)):
                signs |= _SUSPECT * ((entry | before) & _SCRIPTS == _SCRIPTS)
                before = before if entry & MARK else entry
            else:
                if length == 1 and before & _SCRIPTS:
                    lone_letters, lone_at = (lone_letters + 1 if visible - lone_at == 2 else 1), visible
                    signs |= _SUSPECT * (lone_letters >= SPACED_RUN - (at + 2 == end))
                if length:
                    codes[size], size, length = _SPACE, size + 1, 0
                before = entry
                if not entry & (WORD | SINGLE):
                    continue
                starts[count], count = size, count + 1
            if length < _LONGEST_TOKEN or text >= first_verbatim:
                codes[size], size, length = entry & FOLDED, size + 1, length + 1
                capitals += entry & UPPER > 0
                digits += entry & DIGIT > 0
        if length:
            codes[size], size = _SPACE, size + 1
        tallies[text, FIRST_TOKEN], tallies[text, CHARACTERS] = first, size - first_code - (count - first)
        tallies[text, CAPITALS], tallies[text, DIGITS], tallies[text, DISGUISES] = capitals, digits, signs
        all_signs |= signs
    starts[count], tallies[-1, FIRST_TOKEN] = size, count
    return codes[:size], starts[: count + 1], tallies, all_signs
