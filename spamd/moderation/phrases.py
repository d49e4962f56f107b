"""Finding any of many phrases among a message's words, after its disguises are undone."""

from collections.abc import Sequence

import numpy as np

from spamd.compiled import Codes, Indices, compiled, inner
from spamd.features.fingerprint import is_letter
from spamd.features.keys import Keys
from spamd.moderation.sketches import Bytes, word_at
from spamd.text.disguise import SPACED
from spamd.text.words import DISGUISES, FIRST_TOKEN, Tokens, cut

_START_OF_ONE, _WHOLE = 1, 2
_FILTER_BITS = 18
_ZERO = ord("0")


class Phrases:
    """A hash set of each phrase's first word, its first two, and so on. A text costs one look-up a word."""

    def __init__(self, phrases: Sequence[str]) -> None:
        self._keys, self._kinds, self._firsts, wholes = _table(*cut(list(phrases), len(phrases), len(phrases)))
        self._by_key = dict[int, list[int]]()
        for number, keys in enumerate(wholes.tolist()):
            for key in keys:
                self._by_key.setdefault(key, []).append(number)

    def found_in(self, tokens: Tokens, messages: int) -> dict[int, set[int]]:
        """For each message that has any in its body or subject, their numbers."""
        found, hits = dict[int, set[int]](), _hits(*tokens, messages, self._keys, self._kinds, self._firsts)
        for message, key in dict.fromkeys(map(tuple, hits.tolist())):
            found.setdefault(message, set()).update(self._by_key[key])
        return found


def has_words(phrase: str) -> bool:
    codes, starts, _ = cut([phrase], 1, 1)
    return any(_is_word(code) for code in codes[starts[:-1]])


@compiled
def _is_word(first: int) -> bool:
    return is_letter(first) or _ZERO <= first < _ZERO + 10


@inner
def _first_bit(codes: Codes, starts: Indices, token: int) -> int:
    """A word's place in a filter that fits the processor's cache, from its length and three of its letters."""
    start, last = np.uint32(starts[token]), np.uint32(starts[token + 1] - 2)
    letters = codes[start] << 20 ^ codes[(start + last) >> 1] << 13 ^ codes[last] << 6 ^ (last - start)
    return int(np.uint64(letters) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _FILTER_BITS))


@inner
def _slot(keys: Keys, key: np.uint64) -> int:
    slot = int(key >> np.uint64(33)) & (len(keys) - 1)
    while keys[slot] and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@compiled
def _table(codes: Codes, starts: Indices, tallies: Indices) -> tuple[Keys, Bytes, Bytes, Keys]:
    """Words go in with the space after each; and without, since spaced letters do not show where a word ends."""
    size, firsts = 64, np.zeros(2**_FILTER_BITS // 8, np.uint8)
    while size < 4 * len(starts):
        size *= 2
    keys, kinds, wholes = (
        np.zeros(size, np.uint64),
        np.zeros(size, np.uint8),
        np.zeros((len(tallies) - 1, 2), np.uint64),
    )
    for phrase in range(len(tallies) - 1):
        for is_spaced in range(2):
            key, slot = np.uint64(is_spaced), -1
            for token in range(tallies[phrase, FIRST_TOKEN], tallies[phrase + 1, FIRST_TOKEN]):
                if _is_word(codes[starts[token]]):
                    bit = _first_bit(codes, starts, token)
                    firsts[bit >> 3] |= (slot < 0) << (bit & 7)
                    key = word_at(codes, starts[token], starts[token + 1] - is_spaced, key)
                    slot = _slot(keys, key)
                    keys[slot], kinds[slot] = key, kinds[slot] | _START_OF_ONE
            if slot >= 0:
                kinds[slot], wholes[phrase, is_spaced] = kinds[slot] | _WHOLE, key
    return keys, kinds, firsts, wholes


@compiled
def _hits(
    codes: Codes, starts: Indices, tallies: Indices, messages: int, keys: Keys, kinds: Bytes, firsts: Bytes
) -> Keys:
    hits = [(np.uint64(0), np.uint64(0)) for _ in range(0)]
    for text in range(min(2 * messages, len(tallies) - 1)):
        is_spaced, stop = int(tallies[text, DISGUISES] & SPACED != 0), tallies[text + 1, FIRST_TOKEN]
        for first in range(tallies[text, FIRST_TOKEN], stop):
            key, bit = np.uint64(is_spaced), _first_bit(codes, starts, first)
            for token in range(first, stop if is_spaced or firsts[bit >> 3] >> (bit & 7) & 1 else first):
                if _is_word(codes[starts[token]]):
                    key = word_at(codes, starts[token], starts[token + 1] - is_spaced, key)
                    kind = kinds[_slot(keys, key)]
                    if kind & _WHOLE:
                        hits.append((np.uint64(text % messages), key))
                    if not kind:
                        break
                elif token == first:
                    break
    found = np.empty((len(hits), 2), np.uint64)
    for n, (message, key) in enumerate(hits):
        found[n, 0], found[n, 1] = message, key
    return found
