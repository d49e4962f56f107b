"""Weigh: give new examples their weights, and work out the change to the counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from spamd.engine.layer import Layer
from spamd.engine.learn import rehearsal
from spamd.engine.model import Model
from spamd.engine.shares import Share, deltas_of, share_of
from spamd.store.model.counts import Deltas
from spamd.store.model.store import Change


class Weighed(NamedTuple):
    changes: list[Change]
    deltas: Deltas
    disagreements: list[str]
    """The labels that the model would not have given."""


def weigh(model: Model | Layer, planned: Sequence[Change]) -> Weighed:
    estimator, store = model.estimator, model.store
    added, dropped = [(each, each.new) for each in planned if each.new], [each for each in planned if not each.new]
    documents = [each.document or new.document for each, new in added]
    removed, own = list[Share](), list[Share]()
    for place, each in enumerate([*(each for each, _ in added), *dropped]):
        if each.old and each.new and each.new.packed == each.old.example.packed:
            own.append(share_of(place, each.old.example, estimator, store, sign=-1))
        elif each.old:
            removed.append(share_of(len(documents), each.old.example, estimator, store, sign=-1))
            documents.append(each.old.example.document)
    features, changes, shares, disagreements = estimator.features(documents), dropped, [*own, *removed], []
    if added:
        labels = [estimator.labels.index(new.label) for _, new in added]
        # An example that keeps its time keeps its label, and is only rehearsed.
        stays = [each.old.example if each.old and each.old.example.time == new.time else None for each, new in added]
        are_new = np.array([each is None for each in stays])
        weights, scores = model.weigh(features, own, np.array(labels, np.int32), are_new)
        differs = (scores.winners[: len(labels)] != labels) & all(model.totals.examples)
        disagreements = [estimator.labels[labels[n]] for n in np.flatnonzero(differs).tolist()]
        rows = zip(added, stays, weights, differs.tolist(), strict=True)
        for place, ((each, planned_as), old, fresh, disagrees) in enumerate(rows):
            weight = rehearsal.revised(old.weight, planned_as.weight, fresh) if old else fresh
            new = planned_as if each.is_weighed else replace(planned_as, weight=weight)
            shares.append(share_of(place, new, estimator, store))
            decision = each.decision
            if decision and disagrees and not each.old:
                decision = replace(decision, disagrees=True)
            if not each.old or decision or new != each.old.example:
                changes.append(Change(each.id, each.old, new, each.document, each.is_weighed, decision))
    return Weighed(changes, deltas_of(estimator, features, shares, is_layer=bool(store.recipient)), disagreements)
