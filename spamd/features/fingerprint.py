"""A message's fingerprint, which is the same in every process and every model.

Its first hash is of all that was read, so only a copy shares it. Each of the others is a MinHash band: the two
pairs of adjacent words that hash lowest under two permutations. Messages that have a share J of their pairs in
common share a band with probability J². Numbers and punctuation are passed over, since waves vary them.
"""

import numpy as np

from spamd.compiled import Codes, Indices, inner
from spamd.features.keys import Keys
from spamd.text.words import FIRST_TOKEN

BANDS = 8
HASHES = 1 + BANDS

_FEWEST_WORDS, _MOST_WORDS = 4, 500
_MIX = np.uint64(0x9E3779B97F4A7C15)
_PERMUTATIONS = (np.full(2 * BANDS, 0xD1342543DE82EF95, np.uint64).cumprod() >> np.uint64(32)).astype(np.uint32) | 1


@inner
def fingerprints(tokens: Codes, starts: Indices, tallies: Indices, messages: int) -> Keys:
    """A row of hashes for each message. Bands are of its first two sections, the body and the subject."""
    found, lowest = np.empty((messages, HASHES), np.uint64), np.empty(2 * BANDS, np.uint32)
    for message in range(messages):
        whole, before, words = np.uint64(0), np.uint64(0), 0
        lowest[:] = 2**32 - 1
        for section in range((len(tallies) - 1) // messages):
            text = section * messages + message
            # Unsigned: Numba then skips its test for a negative index.
            for token in range(np.uint32(tallies[text, FIRST_TOKEN]), np.uint32(tallies[text + 1, FIRST_TOKEN])):
                word, is_word = np.uint64(section), section < 2 and words < _MOST_WORDS
                for at in range(np.uint32(starts[token]), np.uint32(starts[token + 1] - 1)):
                    word = (word + np.uint64(tokens[at])) * _MIX
                    is_word &= is_letter(tokens[at])
                word ^= word >> np.uint64(32)
                whole = (whole + word) * _MIX
                if is_word:
                    pair = np.uint32((before * _MIX + word) * _MIX >> np.uint64(32))
                    for n in range(2 * BANDS if words else 0):
                        lowest[n] = min(lowest[n], np.uint32(pair * _PERMUTATIONS[n]))
                    before, words = word, words + 1
        found[message, 0] = whole
        for band in range(BANDS):
            pairs = np.uint64(lowest[2 * band]) << np.uint64(32) | np.uint64(lowest[2 * band + 1])
            # A few words are too common to be anyone's own, so then only copies are alike.
            found[message, 1 + band] = pairs * _MIX if words >= _FEWEST_WORDS else whole
    return found


@inner
def is_letter(code: int) -> bool:
    """Of a folded code point. The gaps hold punctuation, symbols and emoji."""
    if code < 0xC0:
        return (code >= 97) & (code <= 122)
    return code < 0x2000 or 0x3040 <= code < 0xFE00 or 0x20000 <= code < 0x40000
