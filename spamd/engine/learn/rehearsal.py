"""Which stored examples to weigh again during a long run of one label.

Surprise is only as good as the model that judged it. After a folder of spam, a folder of normal
mail would undo what the spam taught, and no spam would come to set that right. So during such a
run, stored examples take the place of the missing traffic.
"""

import math
import random
from collections.abc import Sequence

from spamd.engine.model import Model
from spamd.store.model.store import Change

_RUN = 32
_MOST_PER_EXAMPLE = 8
_OWN_SHARE = 0.25
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly over any range


def due(model: Model, had: Sequence[int], changes: Sequence[Change]) -> list[bytes]:
    """The ids to weigh again, after these changes to a model that had so many examples of each label."""
    added = [each.new.label for each in changes if each.new and not (each.old or each.is_weighed)]
    if not added or not model.estimator.weighs:
        return []
    before = had[model.estimator.labels.index(label := added[-1])]
    after = before + added.count(label)
    labels, examples = model.estimator.labels, dict(zip(model.estimator.labels, model.totals.examples, strict=True))
    before, after, others = before // _RUN * _RUN, after // _RUN * _RUN, sum(examples.values()) - examples[label]
    if after <= before or not all(examples.values()) or model.store.run_length(label, labels) < _RUN:
        return []
    # Most of all early in the run, while the model changes most.
    first, last = (int(0.5 * count + 1.5 * math.sqrt(count * others)) for count in (before, after))
    last = min(last, first + _MOST_PER_EXAMPLE * (after - before))
    places = set()
    for each, count in examples.items():
        share = _OWN_SHARE if each == label else count / others
        places |= {(each, int(n * _GOLDEN % 1 * count)) for n in range(int(first * share), int(last * share))}
    return model.store.ids_at(random.Random(last).sample(sorted(places), len(places)))
