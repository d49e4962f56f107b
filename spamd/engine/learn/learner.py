"""Learn, relabel and forget: each replaces one example, and changes the counts by the difference."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import cast, get_args

import numpy as np
from msgspec.structs import replace

from spamd.engine import counting, rehearsal
from spamd.engine.counting import Share
from spamd.engine.lessons import Lesson, Undo
from spamd.engine.model import Model
from spamd.engine.receipts import Receipts, Source
from spamd.engine.retained import newer_body
from spamd.errors import InputError
from spamd.features.document import Document
from spamd.results import Outcome
from spamd.store.examples import Example, unpack
from spamd.store.models import Delta, Receipt, Replacement, Stored

_OUTCOMES = get_args(Outcome)
# By the names that receipts of format 1 have for them.
_ERRORS = {
    "unknown": "No retained message or learnt example has this id. Send the text, mail or features too.",
    "changed": "This id now means another message. Look at it again.",
}
_MOST_EXAMPLES = 1001
_EXPIRED_AT_A_TIME = 5000


class Learner:
    def __init__(self, model: Model, events: Counter[tuple[str, ...]], erased_at: Callable[[], int]) -> None:
        self.model, self._events, self._erased_at = model, events, erased_at
        self._judged: dict[bytes, str] = {}
        """The labels that the model would have given to the examples last weighed."""
        self._window = 32

    def learn(self, lessons: Sequence[Lesson], source: Source | None = None) -> list[str]:
        """Apply the lessons in order. Those of a stream that were applied before are not applied again."""
        model, outcomes, receipts = self.model, list[str](), None
        while len(outcomes) < len(lessons):
            if source and not receipts:
                receipts = Receipts(model.store, source)
                outcomes += receipts.already_applied(lessons[len(outcomes) :])
                continue
            model.refresh()
            step, examples = self._next_step(lessons[len(outcomes) :]), model.totals.examples
            stored, now = model.store.examples([lesson.id for lesson in step])
            plans = [self._plan(*pair, now + n) for n, pair in enumerate(zip(step, stored, strict=True))]
            results, changes = [outcome for outcome, _ in plans], [change for _, change in plans if change]
            if self._commit(changes, receipts.next(step, results) if receipts else None):
                outcomes += results
                self._count(changes)
                self._rehearse(
                    examples, [each.new.label for each in changes if each.new and not (each.old or each.is_weighed)]
                )
            else:
                receipts = None
        if model.estimator.settings.max_examples:
            self.expire()
        return outcomes

    def revise(
        self, ids: Sequence[bytes], change: Callable[[bytes, Example], tuple[Example | None, bool]]
    ) -> list[Replacement]:
        """Replace stored examples, or forget those for which ``change`` gives None. It also says if one is weighed."""
        done, position, ids = list[Replacement](), 0, list(dict.fromkeys(ids))
        while position < len(ids):
            self.model.refresh()
            step = ids[position : position + self._window]
            pairs = zip(step, self.model.store.examples(step)[0], strict=True)
            found = [(each, old, *change(each, old.example)) for each, old in pairs if old]
            planned = [Replacement(each, old, new, is_weighed=is_weighed) for each, old, new, is_weighed in found]
            changes = [each for each in planned if each.old and each.new is not each.old.example]
            if self._commit(changes):
                done += changes
                position += len(step)
        return done

    def expire(self) -> None:
        """Subtract the oldest examples of each label that is over the limit."""
        model = self.model
        model.refresh()
        for label, count in model.state.examples.items():
            if count > (most := model.estimator.settings.max_examples or count):
                # One that has just got another label is no longer among the oldest.
                oldest = model.store.ids_beyond(label, max(most, count - _EXPIRED_AT_A_TIME))
                self.revise(oldest, lambda _, example: (None if example.label == label else example, True))  # noqa: B023

    def _next_step(self, lessons: Sequence[Lesson]) -> Sequence[Lesson]:
        size, seen = self._window, set()
        if self.model.estimator.weighs:
            # The examples of one step are weighed without each other, so a young model takes small steps.
            size = min(size, 1 + sum(self.model.totals.examples) // 8)
        for count, lesson in enumerate(lessons[:size]):
            if lesson.id in seen:
                return lessons[:count]
            seen.add(lesson.id)
        return lessons[:size]

    def _plan(self, lesson: Lesson, stored: Stored | None, now: int) -> tuple[str, Replacement | None]:
        """The outcome, or why there is none; and the change."""
        old = stored.example if stored else None
        try:
            new, document = self._undone(lesson.undoes, old) if lesson.undoes else self._labelled(lesson, old, now)
        except InputError as error:
            return str(error), None
        lesson.did = Undo(old, new.time if new else None, now)
        if new is old:
            return "unchanged", None
        outcome = "forgotten" if new is None else "relabelled" if old else "learned"
        return outcome, Replacement(lesson.id, stored, new, document, is_weighed=bool(lesson.undoes))

    def _undone(self, undo: Undo, old: Example | None) -> tuple[Example | None, None]:
        made_at = old.time if old else None
        if made_at == (undo.before.time if undo.before else None):
            return old, None
        if made_at != undo.made_at:
            raise InputError("This id was labelled again or forgotten since, so nothing was undone. Look at it again.")
        if undo.before:
            if undo.given_at <= self._erased_at():
                raise InputError("Something was erased since, which an undo might bring back. Label it again.")
            self.model.estimator.settings.label(undo.before.label)
        return undo.before, None

    def _labelled(self, lesson: Lesson, old: Example | None, now: int) -> tuple[Example | None, Document | None]:
        if lesson.label is None:
            return None, None
        label = self.model.estimator.settings.label(lesson.label)
        body, current_at = newer_body(lesson, old, now)
        if lesson.expected and (found := body or old) and found.content != lesson.expected:
            raise InputError(_ERRORS["changed"])
        if old and (body is None or body.content == old.content):
            return old if label == old.label else replace(old, label=label, time=now).after(old), None
        if body is None:
            raise InputError(_ERRORS["unknown"])
        self.model.estimator.check([document := body.document or unpack(body.packed)])
        new = Example(label, 0, now, body.content, body.packed, current_at, (), body.owner)
        return new.after(old) if old else new, document

    def _count(self, changes: list[Replacement]) -> None:
        learnt = Counter([(each.new.label, self._judged.get(each.id, each.new.label)) for each in changes if each.new])
        for (label, judged), number in learnt.items():
            self._events["labels", self.model.store.name, label] += number
            self._events["disagreements", self.model.store.name, label] += number * (judged != label)

    def _rehearse(self, examples: list[int], added: list[str]) -> None:
        model = self.model
        if not added or not model.estimator.weighs or model.store.recipient:
            return
        before = examples[model.estimator.labels.index(added[-1])]
        self.revise(
            rehearsal.due(model, added[-1], before, before + added.count(added[-1])),
            lambda _, each: (replace(each), False),
        )

    def _commit(self, replacements: list[Replacement], receipt: Receipt | None = None) -> bool:
        """False if the step must be planned again."""
        model, deltas = self.model, self._weigh(replacements) if replacements else []
        if fields := counting.size(deltas):
            fitting = len(replacements) * counting.FIELDS_PER_COMMIT // fields
            self._window = max(1, min(fitting, _MOST_EXAMPLES))
            if fields > 2 * counting.FIELDS_PER_COMMIT and len(replacements) > 1:
                return False
        replacements = [each for each in replacements if not each.old or each.new != each.old.example]
        if not replacements and not receipt:
            return True
        if done := model.store.commit(
            model.state, model.estimator.labels, model.estimator.salt, replacements, deltas, receipt
        ):
            model.committed(done[0], deltas, done[1])
        return bool(done)

    def _weigh(self, replacements: list[Replacement]) -> list[Delta]:
        """Set the weights of the new examples, and give the change to the counts."""
        store, estimator, number = self.model.store, self.model.estimator, self.model.estimator.labels.index
        added = [each for each in replacements if each.new]
        news = [each.new for each in added if each.new]
        documents = [each.document or each.new.document for each in added if each.new]
        removed, own = list[Share](), list[Share]()
        for place, each in enumerate([*added, *(each for each in replacements if not each.new)]):
            if each.old:
                old, same = each.old.example, each.new and each.new.packed == each.old.example.packed
                plain, surprise = store.share(old.weight)
                (own if same else removed).append(
                    (place if same else len(documents), number(old.label), -plain, -surprise)
                )
                documents += [] if same else [old.document]
        features, labels = estimator.features(documents), [number(new.label) for new in news]
        self._judged = {}
        if news:
            counts, totals = self.model.counts(features), self.model.totals
            # An example is weighed against the model without itself.
            counting.add_shares(
                counts, np.arange(len(counts), dtype=np.int32), features, [] if store.recipient else own
            )
            scores = self.model.score(features, counts.clip(0))
            if all(totals.examples) and not store.recipient:
                winners = map(estimator.labels.__getitem__, scores.winners.tolist())
                self._judged = dict(zip((each.id for each in added), winners, strict=False))
            weights = estimator.weigh(scores, totals, np.array(labels, np.int32))
            for each, new, weight in zip(added, news, weights, strict=True):
                if not each.is_weighed:
                    new.weight = weight
        shares = [
            (place, label, *store.share(new.weight))
            for place, (label, new) in enumerate(zip(labels, news, strict=True))
        ]
        return counting.deltas(estimator, features, [*shares, *own, *removed])


def as_result(outcome: str) -> Outcome | InputError:
    return cast("Outcome", outcome) if outcome in _OUTCOMES else InputError(_ERRORS.get(outcome, outcome))
