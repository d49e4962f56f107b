"""Counters of what happened, summed over all processes. A process that dies loses its last second."""

from collections import Counter

import msgspec

from spamd.store.database import Database
from spamd.store.link import as_dict

Name = tuple[str, ...]


def add(database: Database, counts: Counter[Name]) -> None:
    """Move the counts to Redis. They are cleared first, since a lost reply must not count them twice."""
    commands = [("HINCRBY", database.keys.stats, msgspec.json.encode(name), n) for name, n in counts.items() if n]
    counts.clear()
    if commands:
        database.link.pipeline(commands)


def totals(database: Database) -> dict[Name, int]:
    found = as_dict(database.link.call("HGETALL", database.keys.stats))
    return {msgspec.json.decode(name, type=Name): int(count) for name, count in found.items()}
