"""Numbers among a message's ``features``, as the ranges that they fall in."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from spamd.features.columns import value_name

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,30})?(?:e[-+]?[0-9]{1,2})?")
_DOUBLINGS = (1, 2, 4)
_SMALLEST = 0.25  # below it the ranges stop narrowing, so that zero has neighbours


def magnitudes(features: Mapping[str, str]) -> list[str]:
    return sorted(value_name(column, each) for column, value in features.items() for each in _ranges(value[:140]))


@lru_cache(maxsize=4096)
def _ranges(value: str) -> list[str]:
    """Two of each width, staggered, so that no border parts two close numbers in more than half of them."""
    if not _NUMBER.fullmatch(value):
        return []
    place = math.copysign(math.log2(1 + abs(number := float(value)) / _SMALLEST), number)
    lows = [((place - shift) // width * width + shift, width) for width in _DOUBLINGS for shift in (0, width / 2)]
    return [f"{_number_at(low):.3g}..{_number_at(low + width):.3g}" for low, width in lows]


def _number_at(place: float) -> float:
    return math.copysign((2 ** abs(place) - 1) * _SMALLEST, place)
