"""What ``publish.lua`` notes of each batch of verdicts, so that the queue need not read every verdict."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from spamd.store import scripts
from spamd.store.streams.partition import Partition

_decode = msgspec.msgpack.Decoder(tuple[str, list[bytes], bytes]).decode


class Arrival(NamedTuple):
    entry: bytes
    model: str
    by_listener: bool
    entries: list[bytes]
    """Of the messages. Empty for one whose verdict another worker gave."""
    stamp: str
    """Of the model and its rules, when they were scored."""
    ids: list[bytes]
    traces: bytes


def pack_traces(stamp: str, ids: Sequence[bytes], traces: bytes) -> bytes:
    return msgspec.msgpack.encode((stamp, ids, traces))


def arrivals_after(partition: Partition, after: bytes) -> list[Arrival]:
    page = partition.redis.call(*scripts.PAGE([partition.keys.arrivals], after, 2**19))
    return [
        Arrival(entry, model.decode(), bool(via), entries.split(b" "), *_decode(traces))
        for entry, (_, model, _, via, _, entries, _, traces) in page
    ]


def drop_arrivals(partition: Partition, up_to: bytes) -> None:
    stream = partition.keys.arrivals
    partition.redis.pipeline([("XTRIM", stream, "MINID", up_to), ("XDEL", stream, up_to)])
