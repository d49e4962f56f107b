"""Find its body: the retained message that a piece of feedback names by id."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from spamd.engine.learn.feedback import Feedback
from spamd.errors import InputError
from spamd.store.body import Body
from spamd.store.database import Database
from spamd.store.model.examples import ONE_MESSAGE, Example, one_message
from spamd.store.moderation.queued import QueueView
from spamd.store.streams.partition import Partition, entry_position
from spamd.store.streams.retained import Retained, find

_ENTRY_ID = re.compile(rb"\d+-\d+")


def with_bodies(
    database: Database, model: str, feedback: Sequence[Feedback], came_by: Partition | None = None
) -> list[Feedback]:
    """The same feedback, with ``retained`` and ``is_scored``. A message is in its id's partition, unless the
    partitions changed or its producer chose another. One that waits in the queue is found there too.
    """
    partitions, scored = database.partitions, set[int]()
    asked = [n for n, each in enumerate(feedback) if not each.undoes]
    ids, matches, searched = [feedback[n].id for n in asked], Counter[int](), defaultdict[str, set[int]](set)
    found: dict[int, tuple[int, Body]] = {}

    def search(partition: Partition, indices: Iterable[int]) -> None:
        done = searched[partition.keys.messages]
        done.update(places := [n for n in map(asked.__getitem__, indices) if n not in done])
        wanted = [(each.id, each.sent, each.needs_body) for each in map(feedback.__getitem__, places)]
        for index, message in find(partition, model, wanted) if places else ():
            place = places[index]
            position, body = entry_position(message.entry), feedback[place].body
            matches[place] += 0 if message.fields.get(b"id") else 1
            if position >= found.get(place, (0,))[0] and not (body and message.is_later):
                with contextlib.suppress(InputError):  # a rejected message has no body to learn
                    if _may_see(feedback[place], message):
                        scored.add(place)
                        if feedback[place].label:
                            found[place] = position, _with_author(body, message) if body else Body.of_retained(message)

    for partition, indices in [(came_by, range(len(ids)))] if came_by else partitions.by_partition(ids):
        search(partition, indices)
    if len(partitions.all) > 1:
        # An entry id says nothing of its partition, and two partitions may both have it.
        nameless = [bool(_ENTRY_ID.fullmatch(each)) for each in ids]
        for partition, indices in partitions.by_earlier_partition(ids):
            search(partition, [index for index in indices if not nameless[index]])
        missing = [n not in found and feedback[n].needs_body for n in asked]
        for partition in partitions.all:
            search(partition, [n for n in range(len(asked)) if missing[n] or (nameless[n] and not came_by)])
        found = {place: each for place, each in found.items() if matches[place] < 2}
    queued = QueueView(database.model(model)).messages([feedback[n].id for n in asked if n not in scored])
    for n in [n for n in asked if feedback[n].id in queued and n not in scored] if queued else ():
        own = queued[feedback[n].id]
        if not own.recipient or feedback[n].recipient in (b"", own.recipient):
            scored.add(n)
            found[n] = (
                entry_position(own.entry),
                feedback[n].body or Body(own.content, own.packed, own.document, own.recipient),
            )
    completed, is_alone = list(feedback), len(partitions.all) == 1
    for n in asked:
        retained = found.get(n)
        if is_alone and not retained and (body := feedback[n].body) and feedback[n].id != body.content.encode():
            retained = 0, body  # any message with such an id is newer, unless its content is its id
        if retained or n in scored:
            completed[n] = replace(feedback[n], retained=retained, is_scored=n in scored)
    return completed


def _with_author(body: Body, message: Retained) -> Body:
    """A label that repeats the text need not repeat who wrote it."""
    if body.document.author or not (message.by_listener or b"author" in message.fields):
        return body
    return body.by_author(Body.of_retained(message).document.author)


def newer_body(feedback: Feedback, old: Example | None, now: int) -> tuple[Body | None, int]:
    """The body that the feedback means, unless that is the stored example's; and its ``current_at``."""
    if not feedback.retained:
        return feedback.body, min(feedback.sent, now // 1000)
    position, body = feedback.retained
    message = one_message(position)
    if old and not feedback.body and (message == old.current_at or position // 1000 <= old.current_at < ONE_MESSAGE):
        return None, old.current_at
    return body, message


def _may_see(feedback: Feedback, found: Retained) -> bool:
    """One person's message must not get into another's layer. Whoever names it by its content has it already."""
    is_open = not found.recipient or feedback.recipient in (b"", found.recipient)
    return is_open or feedback.id == Body.of_retained(found).content.encode()
