"""Weighing stored examples again, since surprise is only as good as the model that judged it.

A young model misjudges its first labels. And after a folder of spam, a folder of normal mail would undo what
the spam taught, with no spam to set that right. A rehearsal is undone with the example that caused it.
"""

import math
import random
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from msgspec.structs import replace

from spamd.engine.learn.plan import Revision
from spamd.engine.model import Model
from spamd.store.model.examples import Example
from spamd.store.model.store import Change
from spamd.weight import Weight

_YOUNG, _PER_YOUNG_LABEL = 500, 4
_RUN, _MOST_PER_EXAMPLE, _OWN_SHARE = 32, 8, 0.25
_MOST_AT_ONCE, _MOST_IN_A_LIFE = 2000, 100
_LEAST_SURPRISE, _LEAST_DOUBT = 2, 8  # a smaller change is not worth a write
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly over any range


def due(model: Model, had: Sequence[int], changes: Sequence[Change]) -> list[bytes]:
    """The id that causes a rehearsal, and then the ids to rehearse. ``had`` is ``counted`` before the changes."""
    added = [(each.id, each.new) for each in changes if each.new and not (each.old or each.is_weighed)]
    counted = [new.label for _, new in added if not new.weight.is_repeat]
    if not counted or not model.estimator.weighs or not all(model.totals.examples):
        return []
    label, places = counted[-1], set[tuple[str, int]]()
    if all(new.label == label for _, new in added[-_RUN:]):
        places = _in_a_run(model, label, had[model.estimator.labels.index(label)], counted.count(label))
    if len(changes) == 1:  # not in bulk, which is soon past its youth
        places |= _while_young(model, sum(had), len(counted))
    chosen = random.Random(sum(had)).sample(sorted(places), min(len(places), _MOST_AT_ONCE))
    ids = [each for each in model.store.ids_at(chosen) if each != added[-1][0]]
    return [added[-1][0], *ids] if ids else []


def rehearsing(ids: Sequence[bytes], changes: Sequence[Change]) -> Revision:
    cause = next(each.new.time for each in changes if each.new and each.id == ids[0])

    def rehearse(identity: bytes, example: Example) -> tuple[Example, bool]:
        weight = example.weight
        if identity == ids[0]:
            return replace(example, rehearsed=ids[1:]), True
        if weight.is_repeat or len(weight.rehearsals) >= _MOST_IN_A_LIFE:
            return example, True
        rehearsals = (*weight.rehearsals, (cause, weight.surprise, weight.doubt))
        return replace(example, weight=replace(weight, rehearsals=rehearsals)), False

    return rehearse


def revised(old: Weight, noted: Weight, fresh: Weight) -> Weight:
    """``noted`` is the old weight with this rehearsal on its record."""
    if abs(fresh.surprise - old.surprise) < _LEAST_SURPRISE and abs(fresh.doubt - old.doubt) < _LEAST_DOUBT:
        return old
    return replace(noted, surprise=fresh.surprise, doubt=fresh.doubt)


def undoing(causes: set[int]) -> Revision:
    def undo(_: bytes, example: Example) -> tuple[Example, bool]:
        earlier = [
            replace(each, weight=each.weight.without_rehearsals(causes)) if each.weight else each
            for each in example.earlier
        ]
        undone = replace(example, weight=example.weight.without_rehearsals(causes), earlier=earlier)
        return example if undone.weight == example.weight and earlier == list(example.earlier) else undone, True

    return undo


def _while_young(model: Model, had: int, added: int) -> set[tuple[str, int]]:
    first, last = (int(_PER_YOUNG_LABEL * _YOUNG * math.atan(count / _YOUNG)) for count in (had, had + added))
    starts, places = [0, *accumulate(model.totals.examples)], set()
    for rank in (int(n * _GOLDEN % 1 * starts[-1]) for n in range(first, last)):
        label = bisect_right(starts, rank) - 1
        places.add((model.estimator.labels[label], rank - starts[label]))
    return places


def _in_a_run(model: Model, label: str, had: int, added: int) -> set[tuple[str, int]]:
    labels = model.estimator.labels
    before, after = had // _RUN * _RUN, (had + added) // _RUN * _RUN
    if after <= before or model.store.run_length(label, labels) < _RUN:
        return set()
    examples = dict(zip(labels, model.totals.examples, strict=True))
    others, places = sum(examples.values()) - examples[label], set()
    # Most of all early in the run, while the model changes most.
    first, last = (int(0.5 * count + 1.5 * math.sqrt(count * others)) for count in (before, after))
    last = min(last, first + _MOST_PER_EXAMPLE * (after - before))
    for each, count in examples.items():
        share = _OWN_SHARE if each == label else count / others
        places |= {(each, int(n * _GOLDEN % 1 * count)) for n in range(int(first * share), int(last * share))}
    return places
