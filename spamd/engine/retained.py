"""Finding the bodies of feedback that names its message by id alone."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence

from spamd.engine.fields import retained_body
from spamd.engine.lessons import Lesson
from spamd.errors import InputError
from spamd.store.layout import Layout
from spamd.store.streams import Streams

_ENTRY_ID = re.compile(rb"\d+-\d+")


def find_bodies(layout: Layout, model: str, lessons: Sequence[Lesson], came_by: Streams | None) -> None:
    """Set ``retained``. A message is in its id's partition, unless the layout changed or its producer chose another."""
    if not lessons:
        return
    homes = [(came_by, range(len(lessons)))] if came_by else layout.by_partition([each.id for each in lessons])
    home_of = {place: streams.keys.messages for streams, places in homes for place in places}
    matches = Counter[int]()

    def search(streams: Streams, places: Sequence[int]) -> None:
        wanted = [(lessons[place].id, lessons[place].sent) for place in places]
        for index, found in streams.find(model, wanted) if wanted else ():
            lesson = lessons[places[index]]
            matches[places[index]] += not found.fields.get(b"id")
            if found.time >= (lesson.retained or (0,))[0]:
                with contextlib.suppress(InputError):  # a rejected message has no body to learn
                    lesson.retained = found.time, retained_body(found)

    for streams, places in homes:
        search(streams, places)
    if len(layout.all) > 1:
        # An entry id says nothing of its partition, and two partitions may both have it.
        open_ended = [
            n for n, each in enumerate(lessons) if not each.retained or (not came_by and _ENTRY_ID.fullmatch(each.id))
        ]
        for streams in layout.all:
            search(streams, [place for place in open_ended if home_of[place] != streams.keys.messages])
        for place in [place for place, count in matches.items() if count > 1]:
            lessons[place].retained = None
