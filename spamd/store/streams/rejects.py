"""Reading the rejects, and sending them again."""

import heapq
from collections.abc import Iterator

from msgspec import Struct

from spamd.store import scripts
from spamd.store.database import Database
from spamd.store.redis.client import as_dict
from spamd.store.streams.partition import Partition, entry_order


class Reject(Struct):
    reject: str
    """Its own entry id in the rejects stream."""
    time: float
    stream: str
    entry: str
    id: str
    error: str
    original: dict[str, str]
    """The start of each original field."""


def newest_first(database: Database) -> Iterator[tuple[Partition, Reject]]:
    return heapq.merge(*map(_read, database.partitions.all), key=lambda pair: -pair[1].time)


def resend(partition: Partition, reject: Reject) -> bool:
    keys = [partition.keys.rejects, partition.keys.messages, partition.keys.feedback]
    return bool(partition.redis.call(*scripts.RESEND(keys, reject.reject)))


def delete(partition: Partition, reject: Reject) -> bool:
    return bool(partition.redis.call("XDEL", partition.keys.rejects, reject.reject))


def _read(partition: Partition) -> Iterator[tuple[Partition, Reject]]:
    before = f"{2**63}-0"
    while page := partition.redis.call(*scripts.REJECTS([partition.keys.rejects], before, 100)):
        for entry, flat in page:
            before = entry.decode()
            fields = {
                name.decode(errors="replace"): value.decode(errors="replace") for name, value in as_dict(flat).items()
            }
            stream, source, identity, error = (fields.pop(name, "") for name in ("stream", "entry", "id", "error"))
            original = {name.removeprefix("original."): value for name, value in fields.items()}
            yield partition, Reject(before, entry_order(entry)[0] / 1000, stream, source, identity, error, original)
