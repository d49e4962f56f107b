"""Recent verdicts with their messages, for a person to review."""

import heapq
import re
from itertools import islice, repeat
from typing import NamedTuple

from spamd.errors import InputError
from spamd.store.body import Body, document_of
from spamd.store.database import Database
from spamd.store.streams.partition import Fields, entry_order
from spamd.store.streams.retained import Judged, Retained, judged, verdicts_before

# One call's share of work. The cursor goes on from there.
_MOST_VERDICTS, _MOST_MESSAGES, _MOST_BYTES = 10_000, 10_000, 2**23
_PAGE = 250
_POSITION = re.compile(r"\+|(?!0+-0+$)[0-9]{1,19}-[0-9]{1,19}")


class Recent(NamedTuple):
    time: float
    verdict: Fields
    body: Body
    learnt: str | None
    """The label that the model has for this id with this body."""


def recent(
    database: Database, wanted: Fields, search: str, waiting: bool | None, cursor: str | None, limit: int
) -> tuple[list[Recent], str | None]:
    """The newest verdicts that have the ``wanted`` fields, and whose message contains ``search``; and a cursor.

    A verdict is waiting if it is unsure and its message has no label yet.
    """
    wanted = wanted | ({b"unsure": b"1"} if waiting else {})
    partitions = database.partitions.all
    positions = cursor.split(",") if cursor else ["+"] * len(partitions)
    if len(positions) != len(partitions) or not all(map(_POSITION.fullmatch, positions)):
        raise InputError("The cursor is not one that this deployment gave. Start without one.")
    each_partition = [zip(repeat(n), verdicts_before(each, positions[n])) for n, each in enumerate(partitions)]
    verdicts = heapq.merge(*each_partition, key=lambda row: entry_order(row[1][0]), reverse=True)
    found, looked_at, messages, size = list[Recent](), 0, 0, 0
    while page := [(number, *verdict) for number, verdict in islice(verdicts, _PAGE)]:
        matching = [row for row in page if wanted.items() <= row[2].items()]
        retained = [
            judged(
                partition,
                [Judged.of(fields) for own, _, fields in matching if own == number],
                _PAGE if search else limit,
            )
            for number, partition in enumerate(partitions)
        ]
        for number, entry, fields in page:
            positions[number], looked_at = entry.decode(), looked_at + 1
            if wanted.items() <= fields.items() and (message := next(retained[number])):
                messages, size = messages + 1, size + sum(map(len, message.fields.values()))
                shown = _recent(database, fields, message, search)
                if shown and waiting in (None, fields[b"unsure"] == b"1" and not shown.learnt):
                    found.append(shown)
            if len(found) >= limit or looked_at >= _MOST_VERDICTS or messages >= _MOST_MESSAGES or size >= _MOST_BYTES:
                return found, ",".join(positions)
    return found, None


def _recent(database: Database, verdict: Fields, message: Retained, search: str) -> Recent | None:
    if search and not document_of(message).contains(search):
        return None
    body = Body.of_retained(message)
    (stored,), _ = database.model(verdict[b"model"].decode()).examples([verdict[b"id"]])
    learnt = stored.example.label if stored and stored.example.content == body.content else None
    return Recent(message.time / 1000, verdict, body, learnt)
