"""Commit: learning, relabelling and forgetting each replace one example, and change the counts by the difference."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from spamd.engine import packed
from spamd.engine.layer import Layer
from spamd.engine.learn import rehearsal
from spamd.engine.learn.feedback import Effect, Feedback
from spamd.engine.learn.plan import Revision, decision_on, plan
from spamd.engine.learn.prefetch import Meanwhile
from spamd.engine.learn.receipts import Origin, Receipts
from spamd.engine.learn.reports import following
from spamd.engine.learn.weigh import Weighed, weigh
from spamd.engine.model import Model
from spamd.engine.shares import Steps
from spamd.errors import InputError
from spamd.moderation.labels import apply_labels
from spamd.store.database import Database
from spamd.store.model.store import Change, LockedError, Receipt
from spamd.store.redis.connection import FullError

_EXPIRED_AT_A_TIME = 5000
_GROWTH = 8
_SINGLY = 4  # so few labels are a person's, and worth a step each


class Learner(NamedTuple):
    database: Database
    model: Model | Layer
    steps: Steps
    events: Counter[tuple[str, ...]]
    shared: Model | None
    """The same model, unless it is a layer. Only a shared model has a copy, rehearses, and counts disagreements."""

    def learn(
        self, feedback: Sequence[Feedback], origin: Origin | None, meanwhile: Meanwhile
    ) -> list[Effect | InputError]:
        """Apply the feedback in order. That of a stream which was applied before is not applied again."""
        model, results, receipts = self.model, list[Effect | InputError](), None
        erased_at = self.database.erased_at() if any(each.undoes for each in feedback) else 0
        has_decided, most = False, len(feedback)
        while len(results) < len(feedback):
            if origin and not receipts:
                receipts = Receipts(model.store, origin)
                results += (applied := receipts.already_applied(feedback[len(results) :]))
                has_decided |= bool(applied)
                continue
            model.refresh()
            step, had = self._next_step(feedback, len(results), most), model.totals.counted
            planned, learnt = plan(step, *model.store.examples([each.id for each in step]), model.estimator, erased_at)
            most, step = 2 * (len(learnt) if len(learnt) < len(step) else min(most, len(feedback))), step[: len(learnt)]
            others = following(self.model.store, planned)
            if self._undo_rehearsals(planned + others):
                continue
            weighed = weigh(model, planned + others)
            if not self.steps.fits(len(planned), weighed.deltas):
                continue
            if not self._commit(weighed, receipts.next(step, learnt) if receipts else None, meanwhile):
                receipts = None
                continue
            results += learnt
            has_decided |= any(map(attrgetter("decision"), planned))
            self._count("labels", [each.new.label for each in planned if each.new])
            if self.shared:
                self._count("disagreements", weighed.disagreements)
                if ids := rehearsal.due(self.shared, had, weighed.changes):
                    with contextlib.suppress(FullError, LockedError):  # the labels are learnt, and can do without
                        self.revise(ids, rehearsal.rehearsing(ids, weighed.changes))
        # Also for a repeat, whose first try may have ended before its decision was published.
        if has_decided or any(each.is_scored or not each.label for each in feedback):
            apply_labels(model.store, self.database.partitions, self.events)
        if model.estimator.settings.max_examples:
            self.expire()
        return results

    def revise(self, ids: Sequence[bytes], revision: Revision, *, is_undo: bool = False) -> list[Change]:
        """Replace or forget stored examples. Only an undo is a decision."""
        done, position, ids = list[Change](), 0, list(dict.fromkeys(ids))
        while step := ids[position : position + self.steps.size]:
            self.model.refresh()
            pairs = zip(step, self.model.store.examples(step)[0], strict=True)
            found = [(each, old, *revision(each, old.example)) for each, old in pairs if old]
            planned = [Change(each, old, new, None, flag) for each, old, new, flag in found if new is not old.example]
            for change in planned if is_undo else ():
                if change.old and change.old.example.is_scored:
                    change.decision = decision_on(change, "undo")
            others = following(self.model.store, planned)
            if self._undo_rehearsals(planned + others):
                continue
            weighed = weigh(self.model, planned + others)
            if self.steps.fits(len(planned), weighed.deltas) and self._commit(weighed):
                done += planned
                position += len(step)
        if is_undo:
            apply_labels(self.model.store, self.database.partitions, self.events)
        return done

    def expire(self) -> None:
        """Subtract the oldest examples of each label that is over the limit."""
        model = self.model
        model.refresh()
        for label, count in model.state.examples.items():
            if count > (most := model.estimator.settings.max_examples or count):
                # One that has just got another label is no longer among the oldest.
                oldest = model.store.ids_beyond(label, max(most, count - _EXPIRED_AT_A_TIME))
                self.revise(oldest, lambda _, each: (None if each.label == label else each, True))  # noqa: B023

    def _undo_rehearsals(self, planned: Sequence[Change]) -> bool:
        """Before their causes are forgotten, so that a second try finds them. Gives whether any example changed."""
        causes = [each.old.example for each in planned if each.old and not each.new and each.old.example.rehearsed]
        ids = [identity for each in causes for identity in each.rehearsed]
        return bool(ids and self.revise(ids, rehearsal.undoing({each.first_learnt for each in causes})))

    def _count(self, event: str, labels: list[str]) -> None:
        for label, count in Counter(labels).items():
            self.events[event, self.model.store.name, label] += count

    def _next_step(self, feedback: Sequence[Feedback], done: int, most: int) -> Sequence[Feedback]:
        """The examples of one step are weighed without each other, so a label with few examples takes few more."""
        estimator = self.model.estimator
        if not estimator.weighs:
            return feedback[done : done + min(self.steps.size, most)]
        step = feedback[done : done + (1 if len(feedback) <= _SINGLY else min(self.steps.size, most))]
        given, size = [each.label for each in step], len(step)
        for label, examples in zip(estimator.labels, self.model.totals.examples, strict=True):
            if given.count(label) > (room := 1 + examples // _GROWTH):
                size = min(size, [n for n, each in enumerate(given) if each == label][room])
        return step[:size]

    def _commit(self, weighed: Weighed, receipt: Receipt | None = None, meanwhile: Meanwhile = bool) -> bool:
        """False if another process was first."""
        if not weighed.changes and not receipt:
            return True
        model, estimator = self.model, self.model.estimator
        sent = model.store.send_commit(model.state, estimator.labels, estimator.salt, *weighed[:2], receipt)
        while not sent.has_reply() and meanwhile():
            pass
        if not (done := sent.result()):
            return False
        before, state = done
        if self.shared:
            self.shared.committed(before, weighed.deltas, state)
        # A layer's keys have no salt, so it keeps no record of what is forgotten.
        must_tidy = not state.examples or (not self.shared and not all(each.new for each in weighed.changes))
        if must_tidy or packed.is_due(state.packing, len(weighed.deltas.packed), is_layer=not self.shared):
            packed.merge(model.store)
        return True
