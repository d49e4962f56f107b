"""What one example adds to a model. It is stored with the example, so that subtracting it is exact."""

from msgspec import Struct
from msgspec.structs import replace

UNIT = 32
"""Surprise and doubt are integers, of which this many make one."""


class Weight(Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    surprise: int = 0
    """How wrong the model was about the example, as far as it believed the label."""
    doubt: int = 0
    """How flatly the model contradicted the label."""
    has_one_band: bool = False
    """Whether it counts in the first band of its fingerprint alone, which is enough to notice a wave."""
    is_repeat: bool = False
    """Whether it is left out of the plain counts, as one near-duplicate too many."""
    vote: int = 0
    """For a correction: what it takes to outvote the earlier ones among its near-duplicates."""
    rehearsals: tuple[tuple[int, int, int], ...] = ()
    """For each: when the example that caused it was first learnt, and the surprise and doubt before it."""

    def without_rehearsals(self, causes: set[int]) -> "Weight":
        """In whatever order the causes go, the last leaves the weight that was there before the first."""
        kept, undone = [], None
        for cause, *before in self.rehearsals:
            if cause in causes:
                undone = undone or before
            else:
                surprise, doubt = undone or before
                kept.append((cause, surprise, doubt))
                undone = None
        surprise, doubt = undone or (self.surprise, self.doubt)
        return replace(self, surprise=surprise, doubt=doubt, rehearsals=tuple(kept))
