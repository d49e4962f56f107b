"""What an author's labels say of their next messages. Their record is the plain counts of their name."""

import math

from spamd.compiled import Indices, inner
from spamd.estimators.base import Flags, Floats
from spamd.estimators.table import Counts
from spamd.features.fingerprint import HASHES
from spamd.features.keys import FAMILY
from spamd.features.tokenizer import AUTHOR, FORGEABLE_AUTHOR

_BAD_RECORD, _GOOD_RECORD = 3, 10
_WEIGHT, _MOST = 0.5, 1.5


@inner
def add_records(counts: Counts, offsets: Indices, spans: Indices, evidence: Floats, spam: int) -> None:
    """A name that can be forged adds nothing. Its words are evidence already."""
    for message in range(len(offsets) - 1):
        row = offsets[message + 1] - HASHES - 1
        if spans[row, FAMILY] == AUTHOR:
            others = counts[row, : evidence.shape[1]].sum() - counts[row, spam]
            evidence[row, spam] = min(max(_WEIGHT * math.log((counts[row, spam] + 1) / (others + 1)), -_MOST), _MOST)


@inner
def doubt_by_records(
    counts: Counts, offsets: Indices, spans: Indices, winners: Indices, spam: int, unsure: Flags
) -> None:
    """A person looks at what goes against its author's record."""
    for message, winner in enumerate(winners):
        row = offsets[message + 1] - HASHES - 1
        if winner != spam and spans[row, FAMILY] in (AUTHOR, FORGEABLE_AUTHOR):
            unsure[message] |= counts[row, spam] >= _BAD_RECORD
        elif spans[row, FAMILY] == AUTHOR:
            others = counts[row, : counts.shape[1] // 2].sum() - counts[row, spam]
            unsure[message] |= others >= _GOOD_RECORD * (counts[row, spam] + 1)
