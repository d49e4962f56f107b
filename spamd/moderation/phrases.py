"""Finding any of many phrases among a message's words, after its disguises are undone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Codes, Indices, compiled, inner
from spamd.features.fingerprint import is_letter
from spamd.features.keys import Keys
from spamd.moderation.sketches import word_at
from spamd.text.disguise import SPACED
from spamd.text.words import DISGUISES, FIRST_TOKEN, Tokens, cut

_START_OF_ONE, _WHOLE = 1, 2
_ZERO = ord("0")


class Phrases:
    """A hash set of each phrase's first word, its first two, and so on. A text costs one look-up a word."""

    def __init__(self, phrases: Sequence[str]) -> None:
        self._keys, self._kinds, wholes = _table(*cut(list(phrases), len(phrases), len(phrases)))
        self._by_key = dict[int, list[int]]()
        for number, keys in enumerate(wholes.tolist()):
            for key in keys:
                self._by_key.setdefault(key, []).append(number)

    def found_in(self, tokens: Tokens, messages: int) -> dict[int, set[int]]:
        """For each message that has any in its body or subject, their numbers."""
        found, hits = dict[int, set[int]](), _hits(*tokens, messages, self._keys, self._kinds)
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
def _extended(key: np.uint64, codes: Codes, starts: Indices, token: int, is_spaced: int) -> np.uint64:
    """With the space after the word; or without, since spaced letters do not show where a word ends."""
    return word_at(codes, starts[token], starts[token + 1] - is_spaced, key)


@inner
def _slot(keys: Keys, key: np.uint64) -> int:
    slot = int(key >> np.uint64(33)) & (len(keys) - 1)
    while keys[slot] and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@compiled
def _table(codes: Codes, starts: Indices, tallies: Indices) -> tuple[Keys, NDArray[np.uint8], Keys]:
    size = 64
    while size < 6 * len(starts):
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
                    key = _extended(key, codes, starts, token, is_spaced)
                    slot = _slot(keys, key)
                    keys[slot], kinds[slot] = key, kinds[slot] | _START_OF_ONE
            if slot >= 0:
                kinds[slot], wholes[phrase, is_spaced] = kinds[slot] | _WHOLE, key
    return keys, kinds, wholes


@compiled
def _hits(codes: Codes, starts: Indices, tallies: Indices, messages: int, keys: Keys, kinds: NDArray[np.uint8]) -> Keys:
    hits, count = np.empty((16, 2), np.uint64), 0
    for text in range(min(2 * messages, len(tallies) - 1)):
        is_spaced, stop = int(tallies[text, DISGUISES] & SPACED != 0), tallies[text + 1, FIRST_TOKEN]
        for first in range(tallies[text, FIRST_TOKEN], stop):
            key = np.uint64(is_spaced)
            for token in range(first, stop if _is_word(codes[starts[first]]) else first):
                if _is_word(codes[starts[token]]):
                    key = _extended(key, codes, starts, token, is_spaced)
                    kind = kinds[_slot(keys, key)]
                    if kind & _WHOLE:
                        hits = hits if count < len(hits) else np.concatenate((hits, hits))
                        hits[count, 0], hits[count, 1], count = text % messages, key, count + 1
                    if not kind:
                        break
    return hits[:count]
