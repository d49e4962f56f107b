"""The default estimator's weights. A label that surprises the model teaches most, but is also the likeliest mistake."""

import math

import numpy as np

from spamd.compiled import Indices, compiled, inner
from spamd.estimators.base import Flags, Floats, Scores, Totals, support
from spamd.estimators.corrections import IN_STEP, OWN, OWN_VOTES, RIVALS, SHARED_BANDS, VOTE, tally
from spamd.estimators.table import Counts, Table
from spamd.features.fingerprint import HASHES
from spamd.features.keys import FAMILY, Features
from spamd.features.tokenizer import BODY_PAIRS, is_mail
from spamd.weight import UNIT, Weight

_FIRST_SURPRISE, _FIRST_EXAMPLES = 1, 400  # before every label has an example, nothing can be said to surprise
_CAUTION = 0.5625  # surprise is taken at a share of the score, so that learning goes on past a narrow win
_LEAST_NOISE, _NOISE_BY_DOUBT, _SUSPICION = 0.01, 28, 0.825
_FLAT_CONTRADICTION, _DOUBT_SLOPE = 6, 0.75
_FEW, _RARE, _RARE_ALLOWANCE = 4, 1.5, 2.67
_CONFIRMED, _MOST_DOUBTED = 1.5, 0.7
_WAVE_BELIEF, _WAVE_BOOST, _WAVE_SHARE, _WAVE_KNOWN = 8, 1.5, 0.22, 8
_WAVE_MARGIN, _SECONDED_MARGIN = 2, 6
_SHORT = 250  # features
_COUNTED_NEAR_DUPLICATES = 3
_TAUGHT_IN_STEP = 3


def weights_of(
    features: Features, counts: Counts, scores: Scores, totals: Totals, labels: Indices, new: Flags, spam: int
) -> list[Weight]:
    rows = features.offsets[1 : len(labels) + 1, None] + np.arange(-HASHES, 0)
    hashes = Table(0).insert(features.keys[rows].reshape(-1)).reshape(rows.shape) - np.int32(1)
    is_ready = all(totals.examples)
    near = tally(counts, features.offsets, features.spans, hashes, labels, scores.winners if is_ready else labels, new)
    repeats, votes = (near[:, OWN] >= _COUNTED_NEAR_DUPLICATES).tolist(), near[:, VOTE].tolist()
    if not is_ready:
        surprise = _FIRST_SURPRISE if sum(totals.counted) < _FIRST_EXAMPLES else 0
        return [Weight(0 if is_repeat else surprise, 0, False, is_repeat) for is_repeat in repeats]
    counted, doubt = np.maximum(totals.counted, 1), np.array(totals.doubt) / UNIT
    noise = (_LEAST_NOISE + _NOISE_BY_DOUBT * doubt.sum() / (counted.sum() + 20)) * counted / (counted + _FEW)
    noise[doubt > _MOST_DOUBTED * counted] = 1e-99  # if most of a label's examples look wrong, the model is
    # The model knows too little of a rare label to contradict it.
    allowance = _RARE_ALLOWANCE * np.maximum(np.log(counted.max() / counted) - _RARE, 0)
    given = support(scores, labels), noise[labels], allowance[labels], near, labels, new, spam
    surprises, doubts = _surprise_and_doubt(counts, features.offsets, features.spans, *given)
    # Most examples teach nothing and are like no other, and their bands would double what they store.
    one_band = (surprises == 0) & (near[:, VOTE] == 0) & (near[:, OWN] == 0)
    return list(map(Weight, surprises.tolist(), doubts.tolist(), one_band.tolist(), repeats, votes))


@compiled
def _surprise_and_doubt(
    counts: Counts,
    offsets: Indices,
    spans: Indices,
    supports: Floats,
    noise: Floats,
    allowance: Floats,
    near: Indices,
    labels: Indices,
    new: Flags,
    spam: int,
) -> Indices:
    found = np.empty((2, len(labels)), np.int32)
    for n, label in enumerate(labels):
        odds = (
            supports[n] + _TAUGHT_IN_STEP * near[n, IN_STEP]
        )  # the examples of one step are scored without each other
        judged, is_confirmed = odds + allowance[n], near[n, OWN] > 0 and near[n, RIVALS] == 0
        belief = _SUSPICION * judged - math.log(noise[n]) + (_CONFIRMED if is_confirmed else 0)
        surprise = _logistic(-_CAUTION * odds)
        # Spam comes in waves, whose first labels must be enough even if its words look normal.
        if label == spam and odds < _WAVE_KNOWN:
            start, end = offsets[n], offsets[n + 1]
            is_short = end - start < _SHORT and not is_mail(spans, start, end)
            # Long messages have boilerplate in common, so they need a closer likeness and one more label.
            is_next = near[n, OWN] < 3 if is_short else near[n, OWN] == 2 and near[n, SHARED_BANDS] >= 3
            if new[n] and is_confirmed and near[n, OWN_VOTES] and is_next:
                belief, surprise = belief + _WAVE_BELIEF, _WAVE_BOOST * _logistic(_CAUTION * (_SECONDED_MARGIN - odds))
            elif is_short and _repeats_spam(counts, spans, start, end, spam):
                belief += _WAVE_BELIEF
                if new[n]:
                    surprise = _logistic(_CAUTION * (_WAVE_MARGIN - odds))
                    surprise *= 1 + (_WAVE_BOOST - 1) * surprise
        found[0, n] = round(UNIT * surprise * _logistic(belief))
        found[1, n] = round(UNIT * _logistic(-_DOUBT_SLOPE * (judged + _FLAT_CONTRADICTION)))
    return found


@inner
def _repeats_spam(counts: Counts, spans: Indices, start: int, end: int, spam: int) -> bool:
    """Whether many of a message's pairs were taught only by spam.

    A short wave mutates faster than its fingerprints can follow, yet its labels must confirm each other.
    """
    half, pairs, taught = counts.shape[1] // 2, 5, 0
    for at in range(start, end):
        if spans[at, FAMILY] == BODY_PAIRS:
            pairs += 1
            taught += 0 < counts[at, half + spam] == counts[at, half:].sum()
    return taught > _WAVE_SHARE * pairs


@inner
def _logistic(odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(odds / 2)
