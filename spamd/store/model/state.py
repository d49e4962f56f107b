"""A model's meta hash."""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple

import msgspec

from spamd.errors import ModelError
from spamd.features.version import VERSION
from spamd.settings import ModelSettings
from spamd.store.model.examples import Example
from spamd.store.redis.client import as_dict

FORMAT = 3
"""``engine/migrations.py`` says how each earlier one opens."""
KNOWN_FORMATS = tuple(str(each) for each in range(1, FORMAT + 1))

EXAMPLE_TOTALS = ("examples", "repeats", "doubt", "one_band")
"""Each is a field for each label, as ``KIND:LABEL``."""


PACKING_FIELDS = ("packed", "packed_labels", "pages", "page_bytes", "chunks", "recent_bytes")


class Packing(NamedTuple):
    """What there is of packed counts."""

    stamp: str
    """Changes with each merge."""
    labels: str
    """A line for each, in the order that the records number them."""
    pages: int
    page_bytes: int
    chunks: int
    """Of the recent records."""
    recent_bytes: int

    @classmethod
    def of(cls, values: Sequence[bytes | None]) -> "Packing":
        stamp, labels, *sizes = (each or b"" for each in values)
        return cls(stamp.decode(), labels.decode(), *(int(each or 0) for each in sizes))


class State:
    """At one moment."""

    def __init__(self, name: str, flat: Sequence[bytes]) -> None:
        self._fields = fields = {key.decode(): value.decode() for key, value in as_dict(flat).items()}
        if fields.get("format", "1") not in KNOWN_FORMATS:
            raise ModelError(
                f"The model {name!r} is stored in format {fields['format']}, and this spamd reads format {FORMAT}. "
                "It was left untouched. Upgrade spamd."
            )
        self.head: str = fields.get("head", "")
        self.salt: str = fields.get("salt", "")
        self.tokenizer: str | None = fields.get("tokenizer")
        self.locked_until = int(fields.get("locked_until", 0))
        self.merged_until = int(fields.get("merged_until", 0))
        self.stored_settings: str = fields.get("settings", "")

    @property
    def has_other_tokenizer(self) -> bool:
        return self.tokenizer not in (None, VERSION)

    @property
    def packing(self) -> Packing:
        return Packing.of([self._fields.get(field, "").encode() for field in PACKING_FIELDS])

    @property
    def settings(self) -> ModelSettings:
        return msgspec.json.decode(self.stored_settings or "{}", type=ModelSettings)

    @property
    def examples(self) -> dict[str, int]:
        """For each label that has any."""
        return {k.partition(":")[2]: int(v) for k, v in self._fields.items() if k.startswith("examples:")}

    def changed_by(self, totals: Mapping[str, int]) -> "State":
        changed, sums = copy(self), zip(totals.items(), self.totals([*totals]), strict=True)
        changed._fields = self._fields | {field: str(max(had + change, 0)) for (field, change), had in sums}
        return changed

    def totals(self, fields: Sequence[str]) -> list[int]:
        return [int(self._fields.get(field, 0)) for field in fields]


def stamp() -> str:
    """For a new head."""
    return str(secrets.randbits(32))


def example_totals(examples: Sequence[Example]) -> Counter[str]:
    """What some examples add to the fields that are no column's total."""
    totals = Counter({f"examples:{label}": n for label, n in Counter([each.label for each in examples]).items()})
    totals.update([f"repeats:{each.label}" for each in examples if each.weight.is_repeat])
    totals.update([f"one_band:{each.label}" for each in examples if each.weight.has_one_band])
    for each in [each for each in examples if each.weight.doubt]:
        totals[f"doubt:{each.label}"] += each.weight.doubt
    return totals
