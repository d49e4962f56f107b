"""Cutting feedback into steps, each planned and weighed for one commit. One is made while Redis commits the last."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from spamd.engine.layer import Layer
from spamd.engine.learn.feedback import Effect, Feedback
from spamd.engine.learn.plan import plan
from spamd.engine.learn.reports import following
from spamd.engine.learn.weigh import Weighed, weigh
from spamd.engine.model import Model
from spamd.engine.shares import Steps
from spamd.errors import InputError
from spamd.estimators.base import Estimator
from spamd.store.model.store import Change, Stored

_GROWTH = 8
_SINGLY = 4  # so few labels are a person's, and worth a step each


class Step(NamedTuple):
    start: int
    estimator: Estimator
    feedback: Sequence[Feedback]
    results: list[Effect | InputError]
    own: list[Change]
    changes: list[Change]
    """Also of the other mails in reports."""
    weighed: Weighed


class Planner:
    def __init__(self, model: Model | Layer, feedback: Sequence[Feedback], steps: Steps, erased_at: int) -> None:
        self._model, self._feedback, self._steps, self._erased_at = model, feedback, steps, erased_at
        self._most, self._works_ahead = len(feedback), True
        self._next: Step | None = None

    def step_at(self, start: int) -> Step:
        step, self._next = self._next, None
        if step and step.feedback and (step.start, step.estimator) == (start, self._model.estimator):
            return step
        return self._made(start, *self._read(start), ())

    def after(self, step: Step) -> Callable[[], object]:
        """What to do during this step's commit. The examples are read first, since Redis will be busy."""
        start, works_ahead, self._works_ahead = step.start + len(step.feedback), self._works_ahead, True
        has_more = len(self._feedback) > max(start, _SINGLY)
        if not (works_ahead and has_more and self._model.has_copy and step.weighed.changes):
            return bool
        make = partial(self._made, start, *self._read(start), step.weighed.changes)
        return lambda: setattr(self, "_next", make())

    def discard(self) -> None:
        """The model is not what the next step was weighed by. That may well happen again."""
        self._next, self._works_ahead = None, False

    def _read(self, start: int) -> tuple[Sequence[Feedback], list[Stored | None], int]:
        """The examples of one step are weighed without each other, so a label with few examples takes few more."""
        estimator, size = self._model.estimator, min(self._steps.size, self._most)
        step = self._feedback[start : start + (1 if estimator.weighs and len(self._feedback) <= _SINGLY else size)]
        for label, examples in zip(estimator.labels, self._model.totals.examples, strict=True):
            if estimator.weighs and len(step) > (room := 1 + examples // _GROWTH):
                places = (n for n, each in enumerate(step) if each.label == label)
                step = step[: next(islice(places, room, None), None)]
        return step, *self._model.store.examples([each.id for each in step])

    def _made(
        self, start: int, step: Sequence[Feedback], stored: list[Stored | None], now: int, under_way: Sequence[Change]
    ) -> Step:
        model = self._model
        own, results = plan(step, stored, under_way, now, model.estimator, self._erased_at)
        # Where ids keep coming again, most of a long step would be read in vain.
        self._most = min(2 * (len(results) + 1 if len(results) < len(step) else self._most), len(self._feedback))
        changes = own + following(model.store, own)
        return Step(start, model.estimator, step[: len(results)], results, own, changes, weigh(model, changes))
