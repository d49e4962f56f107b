"""A message's fingerprint, which is the same in every process and every model.

Its first hash is of all that was read, so only a copy shares it. Each of the others is a MinHash band: the two
pairs of adjacent words that hash lowest under two permutations. Messages that have a share J of their pairs in
common share a band with probability J². Numbers and punctuation are passed over, since waves vary them.
"""

import numpy as np

from spamd.compiled import Codes, Indices, inner
from spamd.features.keys import LONGEST, Keys
from spamd.text.words import FIRST_TOKEN

BANDS = 8
HASHES = 1 + BANDS

_FEWEST_WORDS, _MOST_WORDS = 4, 500
_MIX = np.uint64(0x9E3779B97F4A7C15)
_POWERS = np.array([1, *[_MIX] * LONGEST], np.uint64).cumprod()
_PERMUTATIONS = (np.full(2 * BANDS, 0xD1342543DE82EF95, np.uint64).cumprod() >> np.uint64(32)).astype(np.uint32) | 1


@inner
def fingerprints(tokens: Codes, starts: Indices, tallies: Indices, messages: int) -> Keys:
    """A row of hashes for each message. Bands are of its first two sections, the body and the subject."""
    # With these running sums, no token needs a loop of its own, whose end would be mispredicted.
    sums, others = np.empty(len(tokens), np.uint64), np.empty(len(tokens), np.uint32)
    for at in range(len(tokens)):
        others[at] = not is_letter(tokens[at])
    total, count = np.uint64(0), 0
    for at in range(len(tokens)):
        sums[at], total = total, (total + np.uint64(tokens[at])) * _MIX
        others[at], count = count, count + others[at]
    found = np.empty((messages, HASHES), np.uint64)
    words, pairs = np.empty(_MOST_WORDS + 1, np.uint64), np.empty(_MOST_WORDS, np.uint32)
    for message in range(messages):
        whole, count = np.uint64(0), 0
        for section in range((len(tallies) - 1) // messages):
            text = section * messages + message
            # Unsigned: Numba then skips its test for a negative index.
            for token in range(np.uint32(tallies[text, FIRST_TOKEN]), np.uint32(tallies[text + 1, FIRST_TOKEN])):
                start, end = np.uint32(starts[token]), np.uint32(starts[token + 1] - 1)
                word = (np.uint64(section) - sums[start]) * _POWERS[min(end - start, np.uint32(LONGEST))] + sums[end]
                word ^= word >> np.uint64(32)
                words[np.uint32(count)], whole = word, (whole + word) * _MIX
                count += int((others[start] == others[end]) & (section < 2) & (count < _MOST_WORDS))
        found[message, 0] = whole
        for n in range(count - 1):
            pairs[n] = np.uint32((words[n] * _MIX + words[n + 1]) * _MIX >> np.uint64(32))
        for band in range(BANDS):
            high = low = np.uint32(2**32 - 1)
            for n in range(count - 1):
                high = min(high, np.uint32(pairs[n] * _PERMUTATIONS[2 * band]))
                low = min(low, np.uint32(pairs[n] * _PERMUTATIONS[2 * band + 1]))
            lowest = np.uint64(high) << np.uint64(32) | np.uint64(low)
            # A few words are too common to be anyone's own, so then only copies are alike.
            found[message, 1 + band] = lowest * _MIX if count >= _FEWEST_WORDS else whole
    return found


@inner
def is_letter(code: int) -> bool:
    """Of a folded code point. The gaps hold punctuation, symbols and emoji. With no branch, loops are vectorised."""
    latin, alphabets = (code >= 97) & (code <= 122), (code >= 0xC0) & (code < 0x2000)
    return latin | alphabets | (code >= 0x3040) & (code < 0xFE00) | (code >= 0x20000) & (code < 0x40000)
