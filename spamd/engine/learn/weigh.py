"""Weigh: give new examples their weights, and work out the change to the counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from spamd.engine.layer import Layer
from spamd.engine.model import Model
from spamd.engine.shares import Share, deltas_of, share_of
from spamd.store.model.counts import Delta
from spamd.store.model.store import Change


class Weighed(NamedTuple):
    changes: list[Change]
    deltas: list[Delta]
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
        scores = model.score_without(features, own)
        weights, is_ready = (
            estimator.weigh(scores, model.totals, np.array(labels, np.int32)),
            all(model.totals.examples),
        )
        for place, ((each, new), winner) in enumerate(zip(added, scores.winners.tolist(), strict=False)):
            weighed = new if each.is_weighed else replace(new, weight=weights[place])
            shares.append(share_of(place, weighed, estimator, store))
            if not each.old or weighed != each.old.example:
                changes.append(replace(each, new=weighed))
            if is_ready and winner != labels[place]:
                disagreements.append(new.label)
    return Weighed(changes, deltas_of(estimator, features, shares), disagreements)
