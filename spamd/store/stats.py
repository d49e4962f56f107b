"""Counters of what happened, summed over all processes. A process that dies loses its last second."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from spamd.store import scripts
from spamd.store.database import Database
from spamd.store.redis.client import as_dict
from spamd.store.scripts import Argument

Name = tuple[str, ...]

STEP_SECONDS = 5
_decode_name = msgspec.json.Decoder(Name).decode


def add(database: Database, counts: Counter[Name]) -> None:
    """Move the counts to Redis. They are cleared first, since a lost reply must not count them twice."""
    pairs: list[Argument] = []
    for name, count in counts.items():
        pairs += (msgspec.json.encode(name), count) if count else ()
    counts.clear()
    if pairs:
        database.redis.call(
            *scripts.COUNT([database.keys.stats, database.keys.history, database.keys.days], STEP_SECONDS, *pairs)
        )


def totals(database: Database) -> dict[Name, int]:
    return _decoded(database.redis.call("HGETALL", database.keys.stats))


def totals_at(database: Database, times: Sequence[int], *, daily: bool = False) -> list[dict[Name, int]]:
    """The counters as they stood at these seconds, which are multiples of the step or of a day."""
    stream = database.keys.days if daily else database.keys.history
    later = database.redis.pipeline([("XRANGE", stream, 1000 * time, "+", "COUNT", 1) for time in times])
    now = totals(database)
    return [_decoded(found[0][1]) if found else now for found in later]


def _decoded(flat: Sequence[bytes]) -> dict[Name, int]:
    return {_decode_name(name): int(count) for name, count in as_dict(flat).items()}
