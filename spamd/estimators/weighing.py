"""The default estimator's weights. A label that surprises the model teaches most, but is also the likeliest mistake."""

import numpy as np

from spamd.compiled import Indices
from spamd.estimators.base import Flags, Floats, Scores, Totals, support
from spamd.estimators.corrections import IN_STEP, OWN, RIVALS, VOTE, tally
from spamd.estimators.table import Counts
from spamd.features.fingerprint import HASHES
from spamd.features.keys import Features
from spamd.weight import UNIT, Weight

_FIRST_SURPRISE = 1  # before every label has an example, nothing can be said to surprise
_CAUTION = 0.75  # surprise is taken at a share of the score, so that learning goes on past a narrow win
_LEAST_NOISE, _NOISE_BY_DOUBT, _SUSPICION = 0.005, 20, 0.85
_FLAT_CONTRADICTION = 3.8
_CONFIRMED, _CONFIRMED_BOOST = 1.5, 0.7
_FEW, _RARE, _RARE_ALLOWANCE = 4, 1.5, 2
_COUNTED_NEAR_DUPLICATES = 3
_TAUGHT_BY_A_NEAR_DUPLICATE = 3


def weights_of(
    features: Features, counts: Counts, scores: Scores, totals: Totals, labels: Indices, new: Flags
) -> list[Weight]:
    rows = features.offsets[1 : len(labels) + 1, None] + np.arange(-HASHES, 0)
    hashes = np.unique(features.keys[rows], return_inverse=True)[1].astype(np.int32).reshape(rows.shape)
    is_ready = all(totals.examples)
    near = tally(counts, features.offsets, hashes, labels, scores.winners if is_ready else labels, new)
    repeats, votes = (near[:, OWN] >= _COUNTED_NEAR_DUPLICATES).tolist(), near[:, VOTE].tolist()
    if not is_ready:
        return [Weight(0 if is_repeat else _FIRST_SURPRISE, 0, is_repeat) for is_repeat in repeats]
    # The examples of one step are scored without each other.
    odds = support(scores, labels) + _TAUGHT_BY_A_NEAR_DUPLICATE * near[:, IN_STEP]
    counted = np.maximum(totals.counted, 1)
    # The model knows too little of a rare label to contradict it.
    judged = odds + _RARE_ALLOWANCE * np.maximum(np.log(counted.max() / counted) - _RARE, 0)[labels]
    noise = (_LEAST_NOISE + _NOISE_BY_DOUBT * totals.doubt / UNIT / (counted.sum() + 20)) * counted / (counted + _FEW)
    is_confirmed = (near[:, OWN] > 0) & (near[:, RIVALS] == 0)
    belief = _logistic(_SUSPICION * judged - np.log(noise[labels]) + np.where(is_confirmed, _CONFIRMED, 0))
    surprise = _logistic(-_CAUTION * odds)
    surprise *= belief * np.where(is_confirmed, 1 + _CONFIRMED_BOOST * surprise, 1)
    parts = np.rint(UNIT * np.array([surprise, _logistic(-judged - _FLAT_CONTRADICTION)])).astype(int).tolist()
    return list(map(Weight, *parts, repeats, votes))


def _logistic(odds: Floats) -> Floats:
    chance: Floats = 0.5 + 0.5 * np.tanh(odds / 2)
    return chance
