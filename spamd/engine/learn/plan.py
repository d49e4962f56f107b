"""Plan: which example a piece of feedback replaces, and with what."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from spamd.engine.learn.bodies import newer_body
from spamd.engine.learn.feedback import OTHER_MESSAGE, UNKNOWN_ID, Effect, Feedback, Undo
from spamd.errors import InputError
from spamd.estimators.base import Estimator
from spamd.message.document import Document
from spamd.results import UNSURE, Cause, Outcome
from spamd.store.model.examples import Example
from spamd.store.model.store import Change, Decided, Stored
from spamd.weight import Weight

Revision = Callable[[bytes, Example], tuple[Example | None, bool]]
"""From an id and its example to what replaces it, if anything, and whether that has its weight."""

_UNWEIGHED = Weight()


def plan(
    step: Sequence[Feedback],
    stored: Sequence[Stored | None],
    under_way: Sequence[Change],
    now: int,
    estimator: Estimator,
    erased_at: int,
) -> tuple[list[Change], list[Effect | InputError]]:
    """Ends before any feedback that would change an example again, or one whose change is under way."""
    changes, results = {each.id: each for each in under_way}, list[Effect | InputError]()
    for time, (feedback, old) in enumerate(zip(step, stored, strict=True), now):
        earlier = changes.get(feedback.id)
        current = (Stored(earlier.new, b"") if earlier.new else None) if earlier else old
        result, change = _plan(feedback, current, time, estimator, erased_at)
        if change:
            if earlier:
                break
            changes[feedback.id] = change
        results.append(result)
    return list(changes.values())[len(under_way) :], results


def _plan(
    feedback: Feedback, stored: Stored | None, now: int, estimator: Estimator, erased_at: int
) -> tuple[Effect | InputError, Change | None]:
    old, document = stored.example if stored else None, None
    try:
        if feedback.undoes:
            new = _undone(feedback.undoes, old, estimator, erased_at)
        else:
            new, document = _labelled(feedback, old, now, estimator)
    except InputError as error:
        return error, None
    undo = Undo(old, new.time if new else None, now)
    if new is old:
        return Effect("unchanged", undo), _only_deciding(feedback, stored) if stored else None
    outcome: Outcome = "forgotten" if new is None else "relabelled" if old else "learned"
    change = Change(feedback.id, stored, new, document, feedback.undoes is not None)
    if feedback.is_scored or (old and old.is_scored) or (new and new.is_scored):
        cause: Cause = "label" if feedback.label else "undo"
        change.decision = decision_on(change, cause, feedback.by, feedback.group)
    return Effect(outcome, undo), change


def decision_on(change: Change, cause: Cause, by: str = "", group: bool | None = None) -> Decided:
    if change.new:
        return Decided(change.id, change.new.label, cause, by, group)
    return Decided(change.id, UNSURE, cause, by, group, forgotten=change.old.example if change.old else None)


def _only_deciding(feedback: Feedback, stored: Stored) -> Change | None:
    """A label that teaches nothing still decides if the earlier came before the verdict or was not for the group."""
    old, is_for_group = stored.example, feedback.group and not feedback.recipient
    if not (feedback.label and feedback.is_scored and (is_for_group or not old.is_scored)):
        return None
    decision = Decided(feedback.id, old.label, "label", feedback.by, feedback.group, is_repeat=old.is_scored)
    return Change(feedback.id, stored, replace(old, is_scored=True), is_weighed=True, decision=decision)


def _undone(undo: Undo, old: Example | None, estimator: Estimator, erased_at: int) -> Example | None:
    made_at = old.time if old else None
    if made_at == (undo.before.time if undo.before else None):
        return old
    if made_at != undo.made_at:
        raise InputError("This id was labelled again or forgotten since, so nothing was undone. Look at it again.")
    if undo.before:
        if undo.given_at <= erased_at:
            raise InputError("Something was erased since, which an undo might bring back. Label it again.")
        estimator.settings.label(undo.before.label)
        if old and old.earlier and old.earlier[-1].time == undo.before.time:
            return old.as_it_was(len(old.earlier) - 1)  # the ticket's copy knows of no rehearsal undone since
    return undo.before


def _labelled(
    feedback: Feedback, old: Example | None, now: int, estimator: Estimator
) -> tuple[Example | None, Document | None]:
    is_newer = old and feedback.seen is not None and old.time / 1e6 > feedback.seen
    if old and is_newer and old.by != feedback.by and old.label != feedback.label:
        name = feedback.id.decode(errors="replace")
        raise InputError(f"Meanwhile {old.by or 'somebody'} has labelled {name!r} {old.label}. Look at it again.")
    if feedback.label is None:
        return None, None
    label = estimator.settings.label(feedback.label)
    body, current_at = newer_body(feedback, old, now)
    if feedback.expected and (found := body or old) and found.content != feedback.expected:
        raise InputError(OTHER_MESSAGE)
    if old and (report := feedback.report) and report.content == old.content and label != old.label:
        body = report
    elif old and (body is None or body.content == old.content):
        new = replace(old, label=label, time=now, by=feedback.by, is_scored=feedback.is_scored)
        return new.after(old) if label != old.label else old, None
    if body is None:
        raise InputError(UNKNOWN_ID)
    estimator.check([body.document])
    by, is_scored = feedback.by, feedback.is_scored
    new = Example(label, _UNWEIGHED, now, body.content, body.packed, current_at, (), body.owner, (), by, is_scored)
    return new.after(old) if old else new, body.document
