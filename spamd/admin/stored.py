"""What is stored of a message now: its body by its id, and what was decided."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from spamd.engine.learn.bodies import newer_body, with_bodies
from spamd.engine.learn.feedback import Feedback
from spamd.settings import SPAM
from spamd.store.body import Body
from spamd.store.database import Database
from spamd.store.moderation.queued import QueueView, State


class Stored(Struct):
    id: str
    seen: float
    """When this was read, for the feedback's field of that name."""
    state: State | Literal["none"] = "none"
    """Whether it waits, or what decided it. None for a sure verdict that nobody has labelled."""
    label: str | None = None
    by: str | None = None
    time: float | None = None
    size: int = 0
    """How many of its group wait."""
    decider: str | None = None
    """The member whose label decided its group."""


def stored_of(database: Database, model: str, ids: Sequence[bytes], contents: Sequence[str] = ()) -> list[Stored]:
    """With ``contents``, an example of another body under the same id does not count."""
    view = QueueView(store := database.model(model))
    queued, found = view.messages(ids), list[Stored]()
    examples, now = store.examples(ids) if ids else ([], 0)
    groups = view.groups([each.group for each in queued.values()])
    for n, (identity, learnt) in enumerate(zip(ids, examples, strict=True)):
        found.append(own := Stored(identity.decode(errors="replace"), now / 1e6))
        message, content = queued.get(identity), contents[n] if contents else None
        if message and (group := groups.get(message.group)):
            own.state, own.label, own.size, content = (
                message.state,
                message.label or None,
                group.waiting,
                message.content,
            )
            if message.state == "grouped":
                own.by, own.decider = (
                    group.by or None,
                    (group.decider or next(iter(group.labels), b"")).decode(errors="replace"),
                )
        if learnt and (content in (None, learnt.example.content) or own.state == "labelled"):
            own.state, own.label, own.decider = "labelled", learnt.example.label, None
            own.by, own.time = learnt.example.by or None, learnt.example.time / 1e6
    return found


def body_by_id(database: Database, model: str, identity: bytes, recipient: bytes = b"") -> tuple[Body, float] | None:
    """The one that a label for this id would mean, with its time."""
    (named,) = with_bodies(database, model, [Feedback(identity, SPAM, None, recipient)])
    (stored,), now = database.model(model).examples([identity])
    example = stored.example if stored else None
    if named.retained and (body := newer_body(named, example, now)[0]):
        return body, named.retained[0] / 1e6
    if example:
        time = named.retained[0] if named.retained else example.first_learnt
        return Body(example.content, example.packed, example.document, example.owner), time / 1e6
    return None
