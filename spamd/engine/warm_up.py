"""Compile or load every inner loop, so that no caller's first message waits for it."""

from spamd import estimators
from spamd.engine import counting
from spamd.estimators.base import Totals
from spamd.estimators.table import Table
from spamd.features.document import read
from spamd.features.spans import keys_of
from spamd.settings import ModelSettings

# Its Cyrillic letter loads the look-alikes.
_MAIL = "Content-Type: text/html\n\n<p hidden>a</p>wаrm up".encode()


def warm_up() -> None:
    estimator, table = estimators.create(ModelSettings()), Table(4)
    features = estimator.features([read(None, _MAIL)])
    table.insert(keys_of(counting.deltas(features, 2, [(0, 0, 1, 1)])[0][1]))
    table.sweep()
    counts = table.look_up(features.keys)
    counting.add_shares(counts, features.of_message(0), features, [])
    estimator.score(features, counts, Totals([1, 1], [1, 1, 1, 1], {}))
