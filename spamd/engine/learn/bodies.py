"""Finding the bodies of feedback that names its message by id alone."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence

from spamd.engine.fields import owner_of, retained_body
from spamd.engine.lessons import Body, Lesson
from spamd.errors import InputError
from spamd.store.examples import Example
from spamd.store.layout import Layout
from spamd.store.streams import Retained, Streams, entry_order

_ENTRY_ID = re.compile(rb"\d+-\d+")
_ONE_MESSAGE = 2**52
"""From here up, a ``current_at`` is no time. It names the message that its id meant then."""


def find_bodies(layout: Layout, model: str, lessons: Sequence[Lesson], came_by: Streams | None) -> None:
    """Set ``retained``: the position of the message that each lesson means, and its body or else the lesson's own.

    A message is in its id's partition, unless the layout changed or its producer chose another.
    """
    # Where the content is the id, every message with that id has this body.
    if not (lessons := [each for each in lessons if not each.body or each.id != each.body.content.encode()]):
        return
    ids, matches, searched = [each.id for each in lessons], Counter[int](), set[tuple[str, int]]()

    def search(streams: Streams, places: Sequence[int]) -> None:
        places = [place for place in places if (streams.keys.messages, place) not in searched]
        searched.update((streams.keys.messages, place) for place in places)
        wanted = [(ids[n], lessons[n].sent, not lessons[n].body) for n in places]
        for index, found in streams.find(model, wanted) if places else ():
            lesson, (milliseconds, sequence) = lessons[places[index]], entry_order(found.entry)
            position = 1000 * milliseconds + sequence
            matches[places[index]] += not found.fields.get(b"id")
            with contextlib.suppress(InputError):  # a rejected message has no body to learn
                if position < (lesson.retained or (0,))[0] or (lesson.body and found.is_later):
                    continue
                if _may_see(lesson, found):
                    lesson.retained = position, lesson.body or retained_body(found)

    for streams, places in [(came_by, range(len(ids)))] if came_by else layout.by_partition(ids):
        search(streams, places)
    if len(layout.all) > 1:
        # An entry id says nothing of its partition, and two partitions may both have it.
        nameless = [bool(_ENTRY_ID.fullmatch(each)) for each in ids]
        for streams, places in layout.by_earlier_partition(ids):
            search(streams, [place for place in places if not nameless[place]])
        anywhere = [
            n for n, each in enumerate(lessons) if not (each.retained or each.body) or (nameless[n] and not came_by)
        ]
        for streams in layout.all:
            search(streams, anywhere)
        for place in [place for place, count in matches.items() if count > 1]:
            lessons[place].retained = None
    else:
        for lesson in lessons:
            if lesson.body and not lesson.retained:  # so any message with its id is newer
                lesson.retained = 0, lesson.body


def newer_body(lesson: Lesson, old: Example | None, now: int) -> tuple[Body | None, int]:
    """The body that a lesson means, unless that is the stored example's; and its ``current_at``."""
    if not lesson.retained:
        return lesson.body, min(lesson.sent, now // 1000)
    position, body = lesson.retained
    message = _ONE_MESSAGE + position % _ONE_MESSAGE
    if old and not lesson.body and (message == old.current_at or position // 1000 <= old.current_at < _ONE_MESSAGE):
        return None, old.current_at
    return body, message


def _may_see(lesson: Lesson, found: Retained) -> bool:
    """One person's message must not get into another's layer. Whoever names it by its content has it already."""
    owner = owner_of(found)
    return not owner or lesson.recipient in (b"", owner) or lesson.id == retained_body(found).content.encode()
