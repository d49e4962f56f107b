"""What classifying and learning give back."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, json

Outcome = Literal["learned", "relabelled", "unchanged", "forgotten"]


class Verdict(Struct, gc=False, omit_defaults=True):
    label: str
    score: float
    """Natural-log odds of spam; in a model without that label, of the winner."""
    probability: float
    """The score as a probability."""
    unsure: bool
    """Whether a person should look."""
    model: str
    id: str | None = None
    entry: str | None = None
    evidence: dict[str, float] | None = None
    """With ``explain``: the strongest features first, each with its share of the score."""
    posteriors: dict[str, float] | None = None

    @classmethod
    def from_fields(cls, fields: Mapping[bytes, bytes], errors: str = "surrogateescape") -> "Verdict":
        """From an entry of the verdicts stream. ``errors`` is for an id that is not UTF-8."""
        return cls(
            fields[b"label"].decode(),
            float(fields[b"score"]),
            float(fields[b"probability"]),
            fields[b"unsure"] == b"1",
            fields[b"model"].decode(),
            fields[b"id"].decode(errors=errors),
            fields[b"entry"].decode(),
            json.decode(fields.get(b"evidence", b"null")),
            json.decode(fields.get(b"posteriors", b"null")),
        )

    @property
    def is_sure_spam(self) -> bool:
        """The one verdict that a program should act on by itself."""
        return self.label == "spam" and not self.unsure
