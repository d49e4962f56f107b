"""What classifying, learning and moderating give back."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, convert, json

Outcome = Literal["learned", "relabelled", "unchanged", "forgotten"]
Cause = Literal["label", "revised", "rule", "flood", "undo"]
UNSURE = "unsure"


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
    reason: str | None = None
    """Where the words did not decide: ``rule``, ``flood`` or ``reply``."""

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
            fields.get(b"reason", b"").decode() or None,
        )

    @property
    def is_sure_spam(self) -> bool:
        """The one verdict that a program should act on by itself."""
        return self.label == "spam" and not self.unsure


class Decision(Struct, gc=False, omit_defaults=True):
    """What became of a message after its verdict."""

    id: str
    model: str
    label: str
    """Its label now, or ``unsure`` if a person should look again."""
    cause: Cause
    by: str | None = None
    recipient: str | None = None
    """Only for a personal label, which holds for that person alone."""

    @classmethod
    def from_fields(cls, fields: Mapping[bytes, bytes], errors: str = "surrogateescape") -> "Decision":
        """From an entry of the decisions stream."""
        return convert({name.decode(): value.decode(errors=errors) for name, value in fields.items()}, cls)

    @property
    def unsure(self) -> bool:
        return self.label == UNSURE

    @property
    def is_sure_spam(self) -> bool:
        return self.label == "spam"
