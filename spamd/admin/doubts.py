"""The labels that the rest of the model contradicts."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from spamd.admin.examples import Selection, newest_first
from spamd.engine.model import Model
from spamd.engine.shares import share_of
from spamd.estimators.base import support
from spamd.message.document import Document
from spamd.store.model.examples import Example

# Without a copy, any page reads much of the counts, so pages are long.
_PAGE_EXAMPLES, _PAGE_CHARACTERS = 4000, 2**20


class Doubt(NamedTuple):
    support: float
    """The log odds of the label, by the model without this example."""
    id: bytes
    likelier: str


def doubts(model: Model, newest: int | None = None) -> list[Doubt]:
    """The flattest contradictions first."""
    estimator, found = model.estimator, list[Doubt]()
    examples = islice(newest_first(model.store, Selection(estimator.labels)), newest)
    while all(model.totals.examples) and (page := list(_page(examples))):
        model.refresh()
        features = estimator.features([document for *_, document in page])
        own = [share_of(place, each, estimator, model.store, sign=-1) for place, (_, each, _) in enumerate(page)]
        scores = estimator.score(features, model.counts_without(features, own), model.totals, by_words=True)
        labels = np.array([estimator.labels.index(each.label) for _, each, _ in page], np.int32)
        for (identity, *_), odds, winner in zip(page, support(scores, labels).tolist(), scores.winners, strict=True):
            if odds < 0:
                found.append(Doubt(odds, identity, estimator.labels[winner]))
    return sorted(found)


def _page(examples: Iterator[tuple[bytes, Example]]) -> Iterator[tuple[bytes, Example, Document]]:
    size = 0
    for identity, example in islice(examples, _PAGE_EXAMPLES):
        yield identity, example, (document := example.document)
        if (size := size + len(document.text) + len(example.packed)) >= _PAGE_CHARACTERS:
            return
