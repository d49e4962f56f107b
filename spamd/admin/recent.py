"""Recent verdicts with their messages, for a person to review."""

import contextlib
import heapq
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from spamd.engine.fields import retained_body
from spamd.errors import InputError
from spamd.features.document import Document
from spamd.store.database import Database
from spamd.store.examples import unpack
from spamd.store.streams import Fields, Streams, entry_order

# One call's share of work. The cursor goes on from there.
_MOST_VERDICTS, _MOST_MESSAGES, _MOST_BYTES = 10_000, 2000, 2**24
_PAGE = 250


class Judged(NamedTuple):
    time: float
    verdict: Fields
    document: Document


class Recent(NamedTuple):
    found: list[Judged]
    cursor: str | None
    """None at the end of the retained verdicts."""


def recent(database: Database, wanted: Fields, search: str, cursor: str | None, limit: int) -> Recent:
    """The newest verdicts that have the ``wanted`` fields, and whose message contains ``search``."""
    positions = cursor.split(",") if cursor else ["+"] * len(database.partitions)
    if len(positions) != len(database.partitions):
        raise InputError("The cursor is not one that this deployment gave. Start without one.")
    each_partition = [
        _verdicts(number, streams, positions[number]) for number, streams in enumerate(database.partitions)
    ]
    verdicts = heapq.merge(*each_partition, key=lambda row: entry_order(row[1]), reverse=True)
    found, looked_at, messages, size = list[Judged](), 0, 0, 0
    while page := list(islice(verdicts, _PAGE)):
        matching = [row for row in page if wanted.items() <= row[2].items()]
        retained = [
            streams.judged([fields for own, _, fields in matching if own == number], _PAGE if search else limit)
            for number, streams in enumerate(database.partitions)
        ]
        for number, entry, fields in page:
            positions[number], looked_at = entry.decode(), looked_at + 1
            if wanted.items() <= fields.items() and (message := next(retained[number])):
                messages, size = messages + 1, size + sum(map(len, message.fields.values()))
                with contextlib.suppress(InputError):
                    if (document := unpack(retained_body(message).packed)).contains(search):
                        found.append(Judged(message.time / 1000, fields, document))
            if len(found) >= limit or looked_at >= _MOST_VERDICTS or messages >= _MOST_MESSAGES or size >= _MOST_BYTES:
                return Recent(found, ",".join(positions))
    return Recent(found, None)


def _verdicts(number: int, streams: Streams, before: str) -> Iterator[tuple[int, bytes, Fields]]:
    while page := streams.verdicts_before(before, _PAGE):
        yield from ((number, entry, fields) for entry, fields in page)
        before = page[-1][0].decode()
