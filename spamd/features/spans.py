"""Features as spans of one array of code points, and the keys that stand for their names.

A key is a polynomial hash of the feature's name. Keys never leave the process, and their base is
random, so a sender cannot craft names that collide.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.uint32]
Keys = NDArray[np.uint64]
Indices = NDArray[np.intp]

NAMESPACES = ["", "subject:", "mail:", "prefix:", "shape:", "first:", "last:"]
_BASE = secrets.randbits(61) << 3 | 5
_powers = np.ones((2, 0), np.uint64)


@dataclass(frozen=True)
class Features:
    """The distinct features of each message of a batch."""

    messages: int
    owners: Indices
    """The message that each feature belongs to."""
    keys: Keys
    plain: NDArray[np.bool_]
    """Whether the feature has a plain count beside its surprise."""
    places: Indices
    """The feature's token number in the body, or -1."""
    codes: Codes
    starts: Indices
    ends: Indices
    namespaces: Indices

    def names(self, chosen: Indices) -> list[str]:
        starts = self.starts[chosen]
        lengths = self.ends[chosen] - starts + 1
        stops = lengths.cumsum()
        codes = self.codes.take(np.arange(lengths.sum()) + np.repeat(starts - stops + lengths, lengths))
        codes[stops - 1] = ord("\n")
        words = codes.tobytes().decode("utf-32-le").split("\n")
        return [NAMESPACES[space] + word for space, word in zip(self.namespaces[chosen].tolist(), words, strict=False)]


def code_points(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def lines(names: Sequence[str]) -> tuple[Codes, Indices, Indices]:
    """Names as spans. No name holds a line break."""
    codes = code_points("\n".join([*names, ""]))
    ends = np.flatnonzero(codes == ord("\n"))
    return codes, np.concatenate([[0], ends + 1])[:-1], ends


def keys_of(names: Sequence[str]) -> Keys:
    return _hashes(*lines(names))


def from_names(names: Sequence[Sequence[str]]) -> Features:
    """Features from each message's list of names."""
    codes, starts, ends = lines(list(chain.from_iterable(names)))
    owners = np.repeat(np.arange(len(names)), [len(each) for each in names])
    nowhere = np.zeros_like(owners)
    return distinct(len(names), codes, np.stack([owners, starts, ends, nowhere, nowhere + 1, nowhere - 1]))


def distinct(messages: int, codes: Codes, spans: Indices) -> Features:
    """Features from rows of owners, starts, ends, namespaces, plain flags and places."""
    owners, starts, ends, namespaces = spans[:4]
    keys = _PREFIX_KEYS.take(namespaces) + _PREFIX_POWERS.take(namespaces) * _hashes(codes, starts, ends)
    owned = keys + owners.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    order = owned.argsort()
    runs = np.flatnonzero(np.diff(owned.take(order), prepend=np.uint64(0)))
    first = np.sort(np.minimum.reduceat(order, runs)) if len(runs) else runs
    owners, starts, ends, namespaces, plain, places = spans.take(first, axis=1)
    return Features(messages, owners, keys.take(first), plain > 0, places, codes, starts, ends, namespaces)


def _hashes(codes: Codes, starts: Indices, ends: Indices) -> Keys:
    global _powers
    if _powers.shape[1] <= len(codes):
        steps = np.array([[_BASE], [pow(_BASE, -1, 2**64)]], np.uint64)
        _powers = np.repeat(steps, 2 * len(codes) + 1, axis=1).cumprod(axis=1)
    forward, backward = _powers
    sums = np.zeros(len(codes) + 1, np.uint64)
    np.cumsum((codes + np.uint32(1)) * forward[1 : len(codes) + 1], out=sums[1:])
    return (sums.take(ends) - sums.take(starts)) * backward.take(starts)


_PREFIX_KEYS = keys_of(NAMESPACES)
_PREFIX_POWERS = np.array([pow(_BASE, len(prefix), 2**64) for prefix in NAMESPACES], np.uint64)
