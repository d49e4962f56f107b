"""The middle of a long text, which its features leave out, cut into passages of words."""

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Codes, Indices, compiled
from spamd.features.keys import END, START, Features, distinct
from spamd.features.tokenizer import FAMILIES, HEAD, TAIL
from spamd.text.words import FIRST_TOKEN, Tokens

_TOKENS = 24
_OVERLAP = _TOKENS  # with the ends, so that a spam across a border is whole in the middle


@compiled
def with_a_middle(tallies: Indices, winners: Indices, unsure: NDArray[np.bool_], spam: int) -> Indices:
    """The messages that have one, and are sure of a label other than spam."""
    found, count = np.empty(len(winners), np.int32), 0
    for n in range(len(winners)):
        if tallies[n + 1, FIRST_TOKEN] - tallies[n, FIRST_TOKEN] > HEAD + TAIL and winners[n] != spam and not unsure[n]:
            found[count], count = n, count + 1
    return found[:count]


def passages_of(tokens: Tokens, messages: Indices, salt: str) -> tuple[Features, Indices]:
    """Each passage as a message of its own, and the message that it is from."""
    codes, spans, offsets, owners = _passages(*tokens, messages)
    return distinct(codes, spans, offsets, FAMILIES, salt), owners


@compiled
def _passages(
    tokens: Codes, starts: Indices, tallies: Indices, messages: Indices
) -> tuple[Codes, Indices, Indices, Indices]:
    codes, spans = np.empty(len(tokens), np.uint32), np.empty((len(starts), 4), np.int32)
    offsets = np.zeros(len(starts) // _TOKENS + len(messages) + 1, np.int32)
    owners, size, count, passages = np.empty(len(offsets), np.int32), 0, 0, 0
    for message in messages:
        first = tallies[message, FIRST_TOKEN] + HEAD - _OVERLAP
        stop = tallies[message + 1, FIRST_TOKEN] - TAIL + _OVERLAP
        shift = size - starts[first]
        own, copy = tokens[starts[first] : starts[stop]], codes[size:]
        for at in range(len(own)):
            copy[at] = own[at]
        size += len(own)
        for start in range(first, stop, _TOKENS):
            for token in range(start, min(start + _TOKENS, stop)):
                spans[count, START], spans[count, END] = starts[token] + shift, starts[token + 1] - 1 + shift
                spans[count, END + 1], spans[count, END + 2], count = 0, -1, count + 1
            owners[passages], offsets[passages + 1], passages = message, count, passages + 1
    return codes[:size], spans, offsets[: passages + 1], owners[:passages]
