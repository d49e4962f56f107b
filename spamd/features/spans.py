"""Features as spans of one array of code points, and the keys that stand for their names.

A feature's name is its family's prefix and then its span. Its key is a hash of that name. Keys
never leave the process and are seeded at random, so a sender cannot craft names that collide.
"""

import secrets
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import compiled

Codes = NDArray[np.uint32]
Keys = NDArray[np.uint64]
Indices = NDArray[np.int32]

START, END, FAMILY, PLACE = range(4)
"""The columns of a span. Its place is its token's number in the body, or -1."""

_SEED = np.uint64(secrets.randbits(64))
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NEWLINE = ord("\n")


class Families:
    """The kinds of feature that an estimator reads: each one's prefix, and whether it has plain counts."""

    def __init__(self, kinds: Sequence[tuple[str, bool]]) -> None:
        prefixes = [prefix for prefix, _ in kinds]
        self.plain = np.array([plain for _, plain in kinds])
        self.codes = code_points("".join(prefixes))
        self.bounds = np.cumsum([0, *map(len, prefixes)], dtype=np.int32)
        self.seeds = keys_of(prefixes)


class Features(NamedTuple):
    """The distinct features of each message of a batch."""

    offsets: Indices
    """Message ``m`` has the features from ``offsets[m]`` up to ``offsets[m + 1]``."""
    keys: Keys
    spans: Indices
    codes: Codes
    families: Families

    def names(self, chosen: Indices) -> list[str]:
        spelled = _spell(self.codes, self.spans, chosen, self.families.codes, self.families.bounds)
        return spelled.tobytes().decode("utf-32-le").split("\n")[:-1]

    def of_message(self, index: int) -> Indices:
        return np.arange(self.offsets[index], self.offsets[index + 1], dtype=np.int32)


def code_points(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def keys_of(names: Sequence[str]) -> Keys:
    return _hash_lines(code_points("\n".join([*names, ""])), len(names), _SEED)


def from_names(names: Sequence[Sequence[str]], families: Families) -> Features:
    """Features of the first family, from each message's list of names. No name holds a line break."""
    codes = code_points("\n".join([*chain.from_iterable(names), ""])).copy()
    ends = np.flatnonzero(codes == _NEWLINE)
    spans = np.zeros((len(ends), 4), np.int32)
    spans[1:, START], spans[:, END], spans[:, PLACE] = ends[:-1] + 1, ends, -1
    return distinct(codes, spans, np.cumsum([0, *map(len, names)], dtype=np.int32), families)


def distinct(codes: Codes, spans: Indices, offsets: Indices, families: Families) -> Features:
    """Keep the first span of each name in each message. Takes over ``spans`` and ``offsets``."""
    keys = _keep_distinct(codes, spans, offsets, families.seeds)
    return Features(offsets, keys, spans[: len(keys)], codes, families)


@compiled
def _extend(key: np.uint64, code: np.uint32) -> np.uint64:
    key = (key ^ np.uint64(code)) * _MULTIPLIER
    return key ^ (key >> np.uint64(32))


@compiled
def _hash_lines(codes: Codes, count: int, seed: np.uint64) -> Keys:
    keys = np.empty(count, np.uint64)
    key, line = seed, 0
    for code in codes:
        if code != _NEWLINE:
            key = _extend(key, code)
        elif line < count:
            keys[line], key, line = key, seed, line + 1
    return keys


@compiled
def _keep_distinct(codes: Codes, spans: Indices, offsets: Indices, seeds: Keys) -> Keys:
    keys = np.empty(offsets[-1], np.uint64)
    for span in range(len(keys)):
        key = seeds[spans[span, FAMILY]]
        for at in range(np.uint32(spans[span, START]), np.uint32(spans[span, END])):
            key = _extend(key, codes[at])
        keys[span] = key
    size = 256
    for message in range(len(offsets) - 1):
        while size < 4 * (offsets[message + 1] - offsets[message]):
            size *= 2
    # A slot is free if it names a feature of an earlier message, so the set is never cleared.
    seen, mask = np.full(size, -1, np.int32), np.uint64(size - 1)
    kept = stop = 0
    for message in range(len(offsets) - 1):
        first, start, stop = kept, stop, offsets[message + 1]
        for span in range(start, stop):
            key = keys[span]
            slot = key & mask
            while seen[slot] >= first and keys[seen[slot]] != key:
                slot = (slot + np.uint64(1)) & mask
            if seen[slot] < first:
                seen[slot], keys[kept] = kept, key
                for column in range(4):
                    spans[kept, column] = spans[span, column]
                kept += 1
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
