"""Features as spans of one array of code points, and the keys that stand for their names.

A feature's name is its family's prefix and then its span. Its key is a polynomial hash of that
name. Each model has a random salt for it, so colliding words cannot be prepared in advance.
"""

import hashlib
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Codes, Indices, code_points, compiled, compiled_nogil
from spamd.text.words import Tokens

Keys = NDArray[np.uint64]

START, END, FAMILY, PLACE = range(4)
"""The columns of a span. Its place is its token's number in the body, or -1."""

LONGEST = 256
"""No span has more characters."""
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_NEWLINE = ord("\n")


BOTH, DERIVED, SURPRISE_ONLY, ALWAYS, COPY, FIRST_BAND, BAND = range(7)
"""How a family is counted: plainly and by surprise; the same, but with no stored name; by surprise alone; plainly, even
for a repeat; or as one of a fingerprint's hashes."""
NAMED = (BOTH, ALWAYS)
"""Their plain counts are stored by name."""


class Families:
    """The kinds of feature that an estimator reads: each one's prefix, and how it is counted."""

    def __init__(self, kinds: Sequence[tuple[str, int]]) -> None:
        self.prefixes = prefixes = tuple(prefix for prefix, _ in kinds)
        self.counting = np.array([counting for _, counting in kinds], np.int32)
        self.codes = code_points("".join(prefixes))
        self.bounds = np.cumsum([0, *map(len, prefixes)], dtype=np.int32)


class Features(NamedTuple):
    """The distinct features of each message of a batch."""

    offsets: Indices
    """Message ``m`` has the features from ``offsets[m]`` up to ``offsets[m + 1]``."""
    keys: Keys
    spans: Indices
    codes: Codes
    families: Families
    tokens: Tokens | None = None
    """What they were made of, if by the tokenizer."""

    def names(self, chosen: Indices) -> list[str]:
        spelled = _spell(self.codes, self.spans, chosen, self.families.codes, self.families.bounds)
        return spelled.tobytes().decode("utf-32-le").split("\n")[:-1]

    def unsalted(self, chosen: Indices) -> Keys:
        """The keys that a personal layer stores, since it outlasts its model's salt."""
        seeds = _seeds(self.families.prefixes, "")
        return _spread(_sum_spans(self.codes, self.spans, chosen, seeds, _polynomial("")[1]))

    def of_message(self, index: int) -> Indices:
        return np.arange(self.offsets[index], self.offsets[index + 1], dtype=np.int32)


def keys_of(names: Sequence[str], salt: str) -> Keys:
    return _spread(_line_sums(names, salt))


def _spread(sums: Keys) -> Keys:
    return (sums ^ sums >> np.uint64(32)) * _SPREAD


def _line_sums(names: Sequence[str], salt: str) -> Keys:
    seed, powers = _polynomial(salt)
    return _sum_lines(code_points("\n".join([*names, ""])), len(names), seed, powers[1])


_seeds = lru_cache(maxsize=1024)(_line_sums)


@lru_cache(maxsize=1024)
def _polynomial(salt: str) -> tuple[np.uint64, Keys]:
    """Its first term, and the powers of its base."""
    seed, base = np.frombuffer(hashlib.sha256(salt.encode()).digest(), "<u8", 2).tolist()
    return np.uint64(seed), np.array([1, *[base >> 3 << 3 | 5] * LONGEST], np.uint64).cumprod()


def from_names(names: Sequence[Sequence[str]], salt: str) -> Features:
    """Features without a prefix, from each message's list of names. They are bounded, with no line break."""
    codes = code_points("\n".join([*chain.from_iterable(names), ""]))
    ends = np.flatnonzero(codes == _NEWLINE)
    spans = np.zeros((len(ends), 4), np.int32)
    spans[1:, START], spans[:, END], spans[:, PLACE] = ends[:-1] + 1, ends, -1
    return distinct(codes, spans, np.cumsum([0, *map(len, names)], dtype=np.int32), _whole_names(), salt)


@cache
def _whole_names() -> Families:
    return Families([("", BOTH)])


def distinct(
    codes: Codes, spans: Indices, offsets: Indices, families: Families, salt: str, tokens: Tokens | None = None
) -> Features:
    """Keep the first span of each name in each message. Takes over ``spans`` and ``offsets``."""
    keys = _keep_distinct(codes, spans, offsets, _seeds(families.prefixes, salt), _polynomial(salt)[1])
    return Features(offsets, keys, spans[: len(keys)], codes, families, tokens)


@compiled
def _sum_lines(codes: Codes, count: int, seed: np.uint64, base: np.uint64) -> Keys:
    sums = np.empty(count, np.uint64)
    total, line = seed, 0
    for code in codes:
        if code != _NEWLINE:
            total = total * base + np.uint64(code)
        elif line < count:
            sums[line], total, line = total, seed, line + 1
    return sums


@compiled
def _sum_spans(codes: Codes, spans: Indices, chosen: Indices, seeds: Keys, powers: Keys) -> Keys:
    sums = np.empty(len(chosen), np.uint64)
    for place, span in enumerate(chosen):
        total = seeds[spans[span, FAMILY]]
        for at in range(np.uint32(spans[span, START]), np.uint32(spans[span, END])):
            total = total * powers[1] + np.uint64(codes[at])
        sums[place] = total
    return sums


@compiled_nogil
def _keep_distinct(codes: Codes, spans: Indices, offsets: Indices, seeds: Keys, powers: Keys) -> Keys:
    # With the running sums, any span's key takes one multiplication, however long it is.
    sums, total = np.empty(len(codes) + 1, np.uint64), np.uint64(0)
    for at in range(len(codes)):
        sums[at], total = total, total * powers[1] + np.uint64(codes[at])
    sums[len(codes)] = total
    keys = np.empty(offsets[-1], np.uint64)
    for span in range(len(keys)):
        start, end = np.uint32(spans[span, START]), np.uint32(spans[span, END])
        total = (seeds[np.uint32(spans[span, FAMILY])] - sums[start]) * powers[
            min(end - start, np.uint32(LONGEST))
        ] + sums[end]
        keys[span] = (total ^ total >> np.uint64(32)) * _SPREAD
    bits = 10
    for message in range(len(offsets) - 1):
        while 1 << bits < 16 * (offsets[message + 1] - offsets[message]):
            bits += 1
    # A slot is free if it names a feature of an earlier message, so the set is never cleared.
    seen, shift, mask = np.full(1 << bits, -1, np.int32), np.uint64(64 - bits), np.uint64((1 << bits) - 1)
    halves, kept, stop = spans.view(np.int64), 0, 0
    for message in range(len(offsets) - 1):
        first, begin, stop = kept, stop, offsets[message + 1]
        for span in range(np.uint32(begin), np.uint32(stop)):
            key, place = keys[span], np.uint32(kept)
            slot = key >> shift
            while (seen[slot] >= first) & (keys[np.uint32(max(seen[slot], 0))] != key):
                slot = (slot + np.uint64(1)) & mask
            is_new = seen[slot] < first
            keys[place], halves[place, 0], halves[place, 1] = key, halves[span, 0], halves[span, 1]
            seen[slot], kept = kept if is_new else seen[slot], kept + is_new
        offsets[message + 1] = kept
    return keys[:kept]


@compiled
def _spell(codes: Codes, spans: Indices, chosen: Indices, prefixes: Codes, bounds: Indices) -> Codes:
    size = 0
    for span in chosen:
        family = spans[span, FAMILY]
        size += bounds[family + 1] - bounds[family] + spans[span, END] - spans[span, START] + 1
    spelled, size = np.empty(size, np.uint32), 0
    for span in chosen:
        family = spans[span, FAMILY]
        for at in range(bounds[family], bounds[family + 1]):
            spelled[size], size = prefixes[at], size + 1
        for at in range(spans[span, START], spans[span, END]):
            spelled[size], size = codes[at], size + 1
        spelled[size], size = _NEWLINE, size + 1
    return spelled
