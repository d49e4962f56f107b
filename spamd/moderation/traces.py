"""What the queue needs to know of each verdict: a row of bytes, made while the message's words are at hand."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Codes, Indices, compiled
from spamd.message.document import Document
from spamd.moderation.sketches import BINS, Bytes, likest, sketch
from spamd.text.words import Tokens

Flags = NDArray[np.bool_]

FLAGS, AUTHOR, WIDTH = BINS, BINS + 4, BINS + 8
"""After the sketch. The author is a hash in four bytes."""
WAITS, IS_MAIL, MAY_FLOOD, IS_LONG, CALLED_NORMAL, SURE_SPAM = (1 << bit for bit in range(6))

# Shorter texts are commonplaces, which many write at once, and one person often.
_WORDS_FOR_AN_AUTHOR, _WORDS_FOR_MANY = 5, 7


def traces_of(
    documents: Sequence[Document], tokens: Tokens, unsure: Flags, are_spam: Flags, by_words: Flags, called_normal: Flags
) -> Bytes:
    """``by_words`` is false where a rule decided, which no flood changes."""
    are_mail = np.array([each.is_mail for each in documents])
    traces = _traces(*tokens, unsure, are_spam, by_words, are_mail, called_normal)
    if any(authors := [each.author for each in documents]):
        traces.view("<u4")[:, AUTHOR // 4] = list(map(zlib.crc32, map(str.encode, authors)))
    return traces


@compiled
def _traces(
    codes: Codes,
    starts: Indices,
    tallies: Indices,
    unsure: Flags,
    are_spam: Flags,
    by_words: Flags,
    are_mail: Flags,
    called_normal: Flags,
) -> Bytes:
    traces = np.zeros((len(unsure), WIDTH), np.uint8)
    for n in range(len(unsure)):
        may_flood = by_words[n] and not are_mail[n]
        words = sketch(codes, starts, tallies, n, len(unsure), traces[n]) if unsure[n] or may_flood else 0
        flags = (
            (WAITS if unsure[n] else SURE_SPAM * are_spam[n]) | IS_MAIL * are_mail[n] | CALLED_NORMAL * called_normal[n]
        )
        traces[n, FLAGS] = (
            flags | MAY_FLOOD * (may_flood and words >= _WORDS_FOR_AN_AUTHOR) | IS_LONG * (words >= _WORDS_FOR_MANY)
        )
    return traces


@compiled
def floods_of(traces: Bytes, floods: Bytes) -> Indices:
    """For each message, the flood that it must wait with, or -1."""
    found = np.full(len(traces), -1, np.int32)
    for n in range(len(traces)):
        if traces[n, FLAGS] & (MAY_FLOOD | SURE_SPAM) == MAY_FLOOD:
            found[n] = likest(traces[n], floods)
    return found


def as_rows(packed: bytes, width: int) -> Bytes:
    return np.frombuffer(bytearray(packed), np.uint8).reshape(-1, width)
