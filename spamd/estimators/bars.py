"""The log odds above which the default estimator's verdicts are sure."""

import math

from spamd.compiled import inner
from spamd.estimators.base import Totals
from spamd.features.fingerprint import BANDS
from spamd.weight import UNIT

_SURE_OTHER = 1.6
_LEAST_SURE_SPAM, _ALWAYS_SURE_SPAM = 1.33, 4.85
_GROWN = 900
_PLAIN_CREDIT, _NEAR_DUPLICATE_CREDIT = 1.23, 0.7

Bars = tuple[float, float, float, float]
OTHER, _USUAL, _LOWEST, HIGHEST = range(4)
"""The bar for any label but spam, and what makes up that for spam. Numba is slow to take a named tuple."""


def bars_of(totals: Totals, spam: int, cut_off: float) -> Bars:
    examples, plain, surprise = sum(totals.counted) + 1, plain_totals(totals), totals.columns[len(totals.counted) :]
    young, grown = math.sqrt(20 / examples), 1 / (1 + (_GROWN / examples) ** 2)
    # A model that errs towards spam is surprised more by the other labels' examples than by spam.
    of_others = (sum(surprise) - surprise[spam]) / (sum(plain) - plain[spam] + 1)
    bias = (of_others - surprise[spam] / (plain[spam] + 1)) / UNIT
    # Scores spread as a model grows, those of normal messages too.
    usual = 2.1 + 6.4 * grown + 3.5 * young + 4.1 * bias
    # Where spam is reported and little else, normal words are missing from the model and look like spam.
    lopsided = 0.7 + 1.8 * math.log((totals.counted[spam] + 1) / (examples - totals.counted[spam])) + 1.6 * bias
    lowest = max(_LEAST_SURE_SPAM, lopsided, cut_off)
    return _SURE_OTHER + young, usual, lowest, max(_ALWAYS_SURE_SPAM, lowest)


@inner
def spam_bar(bars: Bars, plain: float, near_duplicates: int) -> float:
    """``plain`` is the plain counts' part of the score, which a few wrong labels cannot sway."""
    bar = min(bars[_USUAL] - _PLAIN_CREDIT * plain, _ALWAYS_SURE_SPAM)
    return max(bar - _NEAR_DUPLICATE_CREDIT * min(near_duplicates, 3), bars[_LOWEST])


def plain_totals(totals: Totals) -> list[int]:
    """For each label, without its fingerprints."""
    rows = zip(totals.columns, totals.examples, totals.with_one_band, strict=False)
    return [max(total - BANDS * (examples - some) - some, 0) for total, examples, some in rows]
