"""What classifying and learning give back."""

from typing import Literal

from msgspec import Struct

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

    @property
    def is_sure_spam(self) -> bool:
        """The one verdict that a program should act on by itself."""
        return self.label == "spam" and not self.unsure
