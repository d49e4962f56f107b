"""Commit: learning, relabelling and forgetting each replace one example, and change the counts by the difference."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from spamd.engine import packed
from spamd.engine.layer import Layer
from spamd.engine.learn import rehearsal
from spamd.engine.learn.feedback import Effect, Feedback
from spamd.engine.learn.plan import Revision, decision_on
from spamd.engine.learn.planner import Planner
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


class Learner(NamedTuple):
    database: Database
    model: Model | Layer
    steps: Steps
    events: Counter[tuple[str, ...]]
    shared: Model | None
    """The same model, unless it is a layer. Only a shared model has a copy, rehearses, and counts disagreements."""

    def learn(
        self, feedback: Sequence[Feedback], origin: Origin | None, has_more: bool = False
    ) -> list[Effect | InputError]:
        """Apply the feedback in order. That of a stream which was applied before is not applied again."""
        model, results, receipts = self.model, list[Effect | InputError](), None
        erased_at = self.database.erased_at() if any(each.undoes for each in feedback) else 0
        planner, has_decided = Planner(model, feedback, self.steps, erased_at), False
        while len(results) < len(feedback):
            if origin and not receipts:
                receipts = Receipts(model.store, origin)
                results += (applied := receipts.already_applied(feedback[len(results) :]))
                has_decided |= bool(applied)
                continue
            model.refresh()
            step, had = planner.step_at(len(results)), model.totals.counted
            if self._undo_rehearsals(step.changes) or not self.steps.fits(len(step.own), step.weighed.deltas):
                continue
            receipt = receipts.next(step.feedback, step.results) if receipts else None
            is_last = not has_more and len(results) + len(step.results) == len(feedback)
            if not self._commit(step.weighed, receipt, planner.after(step), not is_last):
                planner.discard()
                receipts = None
                continue
            results += step.results
            has_decided |= any(each.decision for each in step.own)
            self._count("labels", [each.new.label for each in step.own if each.new])
            if self.shared:
                self._count("disagreements", step.weighed.disagreements)
                if ids := rehearsal.due(self.shared, had, step.weighed.changes):
                    planner.discard()
                    with contextlib.suppress(FullError, LockedError):  # the labels are learnt, and can do without
                        self.revise(ids, rehearsal.rehearsing(ids, step.weighed.changes))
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
            has_more = position + len(step) < len(ids)
            if self.steps.fits(len(planned), weighed.deltas) and self._commit(weighed, has_more=has_more):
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

    def _commit(
        self,
        weighed: Weighed,
        receipt: Receipt | None = None,
        meanwhile: Callable[[], object] = bool,
        has_more: bool = False,
    ) -> bool:
        """False if another process was first. ``meanwhile`` sees the model as it will be."""
        if not weighed.changes and not receipt:
            return True
        model, estimator = self.model, self.model.estimator
        sent = model.store.send_commit(model.state, estimator.labels, estimator.salt, *weighed[:2], receipt, has_more)
        done = self.shared.committing(weighed.deltas, sent, meanwhile) if self.shared else sent.result()
        if not done:
            return False
        state = done[1]
        # A layer's keys have no salt, so it keeps no record of what is forgotten.
        if not state.examples or (not self.shared and not all(each.new for each in weighed.changes)):
            packed.merge_for_sure(model.store)
        elif packed.is_due(model.store, state.packing, len(weighed.deltas.packed), has_more=has_more):
            packed.merge(model.store)
        return True
