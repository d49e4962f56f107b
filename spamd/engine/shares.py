"""What examples add to the counts. Learning, forgetting and rebuilding all go through here."""

from collections.abc import Sequence

import numpy as np

from spamd.compiled import Indices, compiled
from spamd.estimators.base import Estimator
from spamd.estimators.table import Counts, Table
from spamd.features.keys import ALWAYS, BAND, BOTH, COPY, FAMILY, FIRST_BAND, SURPRISE_ONLY, Features
from spamd.store.model.counts import Delta, Logged
from spamd.store.model.examples import Example
from spamd.store.model.store import ModelStore

_FIELDS_PER_COMMIT = 15_000  # about 15 ms of Redis' time
_MOST_EXAMPLES = 1001

Share = tuple[int, int, int, int, int, int, int]
"""A message's place in the features and a label's number. Then what it adds to the plain count and the surprise of
its words; and to its fingerprint's first band, other bands and votes.
"""


class Steps:
    """How many examples to commit at a time, so that no script blocks Redis for long."""

    size = 32

    def fits(self, examples: int, deltas: Sequence[Delta]) -> bool:
        """If not, take a step of the new size."""
        if fields := sum(len(each.names) for each in deltas):
            self.size = max(1, min(examples * _FIELDS_PER_COMMIT // fields, _MOST_EXAMPLES))
        return fields <= 2 * _FIELDS_PER_COMMIT or examples == 1


def share_of(place: int, example: Example, estimator: Estimator, store: ModelStore, sign: int = 1) -> Share:
    """A personal layer keeps one count, of weights."""
    label, weight = estimator.labels.index(example.label), example.weight
    if store.recipient:
        return place, label, sign * weight.surprise, 0, 0, 0, 0
    plain, bands = 0 if weight.is_repeat else sign, 0 if weight.has_one_band else sign
    return place, label, plain, sign * weight.surprise, sign, bands, sign * weight.vote


def deltas_of(estimator: Estimator, features: Features, shares: Sequence[Share]) -> list[Delta]:
    table = Table(len(estimator.labels))
    rows = table.insert(features.keys)
    add_shares(table.counts, rows, features, shares)
    spelled_by = np.zeros(len(table) + 1, np.int32)
    spelled_by[rows] = np.arange(len(rows))
    found = []
    for column, sums in enumerate(table.counts.T):
        if len(at := np.flatnonzero(sums)):
            names, keys = features.names(spelled_by[at]), features.keys[spelled_by[at]]
            of = estimator.columns_of(names)
            logged = Logged(column, keys.astype("<u8").tobytes(), sums[at].astype("<i4").tobytes(), of)
            found.append(Delta(column, names, sums[at].tolist(), logged))
    return found


def add_shares(counts: Counts, rows: Indices, features: Features, shares: Sequence[Share]) -> None:
    """``rows`` gives each feature's row in ``counts``."""
    table = np.array(shares, np.int32).reshape(-1, 7)
    _add(counts, rows, features.offsets, features.spans, features.families.counting, table)


@compiled
def _add(counts: Counts, rows: Indices, offsets: Indices, spans: Indices, counting: Indices, shares: Indices) -> None:
    labels, amounts = counts.shape[1] // 2, np.zeros((BAND + 1, 2), np.int32)
    for share in range(len(shares)):
        message, label, plain, surprise, first_band, bands, vote = shares[share]
        # Looked up, since no processor can foresee how the next feature is counted.
        amounts[BOTH, 0], amounts[BOTH, 1], amounts[SURPRISE_ONLY, 1] = plain, surprise, surprise
        amounts[ALWAYS, 0] = first_band
        amounts[FIRST_BAND, 0], amounts[BAND, 0], amounts[COPY:, 1] = first_band, bands, vote
        for feature in range(offsets[message], offsets[message + 1]):
            counts[rows[feature], label] += amounts[counting[spans[feature, FAMILY]], 0]
            counts[rows[feature], labels + label] += amounts[counting[spans[feature, FAMILY]], 1]
