"""How alike two messages are, in 64 bytes each.

A sketch is a one-permutation MinHash of the words and their pairs: each goes to one of 64 bins, which keeps one.
It is nearly exact for a short text. A fingerprint's bands say only that two messages may be alike, which is too little
to hide a whole group by.
"""

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Codes, Indices, compiled, inner
from spamd.features.fingerprint import is_letter
from spamd.text.words import FIRST_TOKEN

Bytes = NDArray[np.uint8]

BINS = 64
LIKE_A_FLOOD, LIKE_A_GROUP, LIKE_A_MAIL = 0.4, 0.6, 0.8
"""A flood's sketch is what its members have in common, so each is nearer to it. Mails have boilerplate in common."""

_FEWEST_WORDS, _MOST_WORDS = 4, 500
_FEWEST_SHARED, _OWN_SHARE, _LEAST_LENGTH = 7, 0.8, 0.6
_UNSPACED = 0x2E80
_MIX = np.uint64(0x9E3779B97F4A7C15)
_COMMON = 0.35
_KEYS = 12


@inner
def word_at(codes: Codes, start: int, end: int, sofar: np.uint64) -> np.uint64:
    for at in range(np.uint32(start), np.uint32(end)):
        sofar = (sofar + np.uint64(codes[at])) * _MIX
    return sofar


@compiled
def sketch(codes: Codes, starts: Indices, tallies: Indices, message: int, messages: int, bins: Bytes) -> int:
    """Fill the bins from a message's body and subject. Gives its words, with two characters of Chinese as one."""
    halves = 0
    # Waves vary numbers and punctuation, so those count only where there is little else.
    for every_token in False, True:
        before, words = np.uint64(0), 0
        for text in range(message, min(2 * messages, len(tallies) - 1), messages):
            for token in range(tallies[text, FIRST_TOKEN], tallies[text + 1, FIRST_TOKEN]):
                first, last = codes[starts[token]], codes[starts[token + 1] - 2]
                if words < _MOST_WORDS and (every_token or (is_letter(first) and is_letter(last))):
                    word = word_at(codes, starts[token], starts[token + 1] - 1, np.uint64(0))
                    word = (word ^ word >> np.uint64(32)) * _MIX
                    for item in word, (before * _MIX + word) * _MIX if words else word:
                        place, value = item >> np.uint64(58), np.uint8(item >> np.uint64(50))
                        bins[place] = max(bins[place], value, 1)
                    before, words = word, words + 1
                    halves += 0 if every_token else 1 if first >= _UNSPACED else 2
        if words >= _FEWEST_WORDS:
            break
    return halves // 2


@compiled
def likeness(one: Bytes, other: Bytes, of_flood: bool) -> float:
    """The share of their bins that are equal. A few words are alike only if they are the same.

    Of a flood's sketch, ``other``, a member must have a good part, and may add much: waves are padded at random.
    """
    same = own = others = np.uint8(0)
    for place in range(BINS):  # in bytes and without a branch, the loop is vectorised
        same = np.uint8(same + np.uint8((one[place] == other[place]) & (one[place] != 0)))
        own, others = np.uint8(own + np.uint8(one[place] != 0)), np.uint8(others + np.uint8(other[place] != 0))
    if same < _FEWEST_SHARED:
        return 1.0 if 0 < same == own == others else 0.0
    if of_flood and own < _LEAST_LENGTH * others:  # a few of its words in a row may be anyone's
        return 0.0
    return int(same) / (max(int(others), _OWN_SHARE * int(own)) if of_flood else (int(own) + int(others)) / 2)


@inner
def likest(bins: Bytes, floods: Bytes) -> int:
    """The flood that a sketch belongs to, or -1."""
    best, most = -1, LIKE_A_FLOOD
    for flood in range(len(floods)):
        found = likeness(bins, floods[flood], True)
        if found >= most:
            best, most = flood, found
    return best


@compiled
def all_like(bins: Bytes, rows: Bytes, least: float, is_flood: bool) -> NDArray[np.bool_]:
    found = np.empty(len(rows), np.bool_)
    for row in range(len(rows)):
        found[row] = likeness(rows[row], bins, is_flood) >= least
    return found


@compiled
def common(rows: Bytes) -> Bytes:
    """The sketch of what many of them have."""
    found = np.zeros(BINS, np.uint8)
    for place in range(BINS):
        counts, best = np.zeros(256, np.int32), 0
        for row in range(len(rows)):
            value = rows[row, place]
            counts[value] += value != 0
            best = value if counts[value] > counts[best] else best
        found[place] = best if counts[best] >= _COMMON * len(rows) else 0
    return found


class Index:
    """The latest sketches, in a ring. It finds one that is alike by the pairs of bins that they share."""

    def __init__(self, size: int) -> None:
        self.rows, self.slots, self.added = np.zeros((size, BINS), np.uint8), np.zeros(16 * size, np.int32), 0

    def add(self, bins: Bytes) -> int:
        """Gives its place."""
        place, self.added = self.added % len(self.rows), self.added + 1
        enter(bins, place, self.rows, self.slots)
        return place

    def nearest(self, bins: Bytes, least: float) -> int:
        """Its place, or -1."""
        return _nearest(bins, self.rows, self.slots, least)


@inner
def slots_of(bins: Bytes, slots: int, keys: Indices) -> int:
    """Fill in a sketch's slots, and give their number."""
    before, count = np.uint64(0), 0
    for place in range(BINS):
        if bins[place] and count < _KEYS:
            own = np.uint64(place << 8 | bins[place])
            keys[count] = ((before << np.uint64(16) | own) * _MIX >> np.uint64(32)) % np.uint64(slots)
            before, count = own, count + 1
    return count


@compiled
def enter(bins: Bytes, place: int, rows: Bytes, slots: Indices) -> None:
    keys = np.empty(BINS, np.int32)
    for at in range(BINS):
        rows[place, at] = bins[at]
    for key in range(slots_of(bins, len(slots), keys)):
        slots[keys[key]] = place


@compiled
def _nearest(bins: Bytes, rows: Bytes, slots: Indices, least: float) -> int:
    keys, best = np.empty(BINS, np.int32), -1
    for key in range(slots_of(bins, len(slots), keys)):
        found = likeness(bins, rows[slots[keys[key]]], False)
        if found >= least:
            best, least = slots[keys[key]], found
    return best
