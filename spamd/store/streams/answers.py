"""Answering entries: with a verdict, an outcome or a reject, each together with its acknowledgement."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple
from urllib.parse import quote_from_bytes as quote

import msgspec
from msgspec import Struct

from spamd.store import scripts
from spamd.store.keys import StreamKeys
from spamd.store.scripts import Argument
from spamd.store.streams.partition import Partition


class Extra(NamedTuple):
    """What only a few verdicts need."""

    reply: str | None
    recipient: bytes
    fields: Sequence[str]


class Settlement(Struct, gc=False):
    entry: bytes
    id: bytes
    reply: str | None
    outcome: str = ""
    error: str = ""


def publish(
    partition: Partition,
    model: str,
    via: str,
    columns: Sequence[Sequence[Argument]],
    extras: Mapping[int, Extra],
    traces: bytes,
    *,
    past_limit: bool = False,
) -> tuple[list[bytes], int]:
    """``publish.lua`` names the columns. Gives its entry ids, and the time in milliseconds."""
    own = partition.keys
    keys = [own.scored, own.verdicts, own.scored_ids] if via else [own.messages, own.verdicts, own.ids]
    keys.append(own.arrivals)
    more = {
        row: [_reply_place(own, keys, each.reply), quote(each.recipient), *each.fields]
        for row, each in extras.items()
        if via or each.reply or each.fields
    }
    script = scripts.PUBLISH_FREEING if past_limit else scripts.PUBLISH
    rows: Iterable[Argument] = chain.from_iterable(zip(*columns, strict=True))
    entries, (seconds, micro) = partition.redis.call(
        *script(keys, model, via, msgspec.json.encode(more), traces, *rows)
    )
    return entries.split(b" "), int(seconds) * 1000 + int(micro) // 1000


def settle(
    partition: Partition, stream: str, settlements: Sequence[Settlement], release: str = ""
) -> tuple[bool, list[int]]:
    """Gives whether entries are still pending, and the rows that came too late."""
    keys = [stream, partition.keys.rejects, partition.keys.lease]
    rows: list[Argument] = []
    for each in settlements:
        place = _reply_place(partition.keys, keys, each.reply) if each.reply else b"0"
        rows += (each.entry, each.id, place, each.outcome, each.error)
    pending, late = partition.redis.call(*scripts.SETTLE(keys, release, *rows))
    return bool(pending), late


def _reply_place(own: StreamKeys, keys: list[str], token: str | None) -> int:
    if token is None:
        return 0
    if keys[-1] != (key := own.reply(token)):
        keys.append(key)
    return len(keys)
