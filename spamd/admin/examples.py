"""Finding examples by label, time and text, and undoing labels."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spamd.engine.learn.learner import Learner
from spamd.store.model.examples import Example
from spamd.store.model.store import ModelStore

_PAGE = 200


class Selection(NamedTuple):
    labels: Sequence[str]
    since: int = 0
    until: int = 2**53
    """Both in microseconds."""
    search: str = ""
    by: str | None = None

    def has(self, example: Example) -> bool:
        if example.label not in self.labels or not self.since <= example.time <= self.until:
            return False
        return self.by in (None, example.by) and (not self.search or example.document.contains(self.search))


def newest_first(store: ModelStore, selection: Selection) -> Iterator[tuple[bytes, Example]]:
    def of_label(label: str) -> Iterator[tuple[bytes, Example]]:
        for ids in store.ids_between(label, selection.since, selection.until, _PAGE):
            pairs = zip(ids, store.examples(ids)[0], strict=True)
            yield from ((each, found.example) for each, found in pairs if found and selection.has(found.example))

    return heapq.merge(*map(of_label, selection.labels), key=lambda pair: -pair[1].time)


def undo(learner: Learner, ids: Sequence[bytes], selection: Selection) -> Counter[str]:
    """Take back the selected labels. An example that was there before them is put back as it was."""
    learner.model.refresh()
    labels = learner.model.estimator.labels

    def before(_: bytes, example: Example) -> tuple[Example | None, bool]:
        if not selection.has(example):
            return example, True
        for place, each in reversed(list(enumerate(example.earlier))):
            if (each.time < selection.since or selection.by not in (None, each.by)) and each.label in labels:
                return example.as_it_was(place), each.weight is not None
        return None, True

    return Counter("restored" if change.new else "forgotten" for change in learner.revise(ids, before, is_undo=True))
