"""Names for features that are not cut from text by the tokenizer."""

import hashlib
from collections.abc import Mapping
from itertools import starmap

_LONGEST = 100
_ESCAPES = str.maketrans({"%": "%25", "=": "%3D", "\n": "%0A"})


def column_values(features: Mapping[str, str]) -> list[str]:
    """``column=value`` for each column, in an order that does not depend on the sender's."""
    return sorted(starmap(value_name, features.items()))


def value_name(column: str, value: str) -> str:
    return f"{bounded(column.translate(_ESCAPES))}={bounded(value.translate(_ESCAPES))}"


def column_of(name: str) -> str:
    return name.partition("=")[0]


def bounded(name: str) -> str:
    """A name that is still distinct, but fit to be a field of a hash."""
    return name if len(name) <= _LONGEST else f"{name[:40]}#{hashlib.sha256(name.encode()).hexdigest()[:32]}"
