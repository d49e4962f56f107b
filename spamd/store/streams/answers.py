"""Answering entries: with a verdict, an outcome or a reject, each together with its acknowledgement."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote_from_bytes as quote

import msgspec
from msgspec import Struct

from spamd.results import Verdict
from spamd.store import scripts
from spamd.store.keys import StreamKeys
from spamd.store.scripts import Argument
from spamd.store.streams.partition import Partition, entry_order


class Extra(NamedTuple):
    """What only a few verdicts need."""

    reply: str | None
    recipient: bytes
    fields: Sequence[str]


class Published(NamedTuple):
    entries: list[bytes]
    """Each message's entry id, or nothing where another worker was first."""
    time: int
    """By Redis' clock, in milliseconds."""


class Settlement(Struct, gc=False):
    entry: bytes
    id: bytes
    reply: str | None
    outcome: str = ""
    error: str = ""


def publish(
    partition: Partition,
    via: str,
    entries: Sequence[bytes],
    ids: Sequence[bytes],
    verdicts: Sequence[Verdict],
    extras: Mapping[int, Extra],
    traces: bytes,
    *,
    past_limit: bool = False,
) -> Callable[[], Published]:
    """Send one model's verdicts. Gives a way to wait for the result."""
    own = partition.keys
    keys = [own.scored, own.verdicts, own.scored_ids] if via else [own.messages, own.verdicts, own.ids]
    keys.append(own.arrivals)
    more = {
        row + 1: [_reply_place(own, keys, each.reply), quote(each.recipient), *each.fields]
        for row, each in extras.items()
        if via or each.reply or each.fields
    }
    columns = (
        [each.label for each in verdicts],
        _as_text([each.score for each in verdicts]),
        _as_text([each.probability for each in verdicts]),
        [each.unsure for each in verdicts],
    )
    script = scripts.PUBLISH_FREEING if past_limit else scripts.PUBLISH
    command = script(keys, verdicts[0].model, via, traces, msgspec.msgpack.encode((*columns, more)), *entries, *ids)
    sent = partition.redis.send([command])

    def result() -> Published:
        ((published, (seconds, micro)),) = sent.result()
        return Published(published.split(b" "), int(seconds) * 1000 + int(micro) // 1000)

    return result


def settle(partition: Partition, stream: str, settlements: Sequence[Settlement], release: str = "") -> tuple[bool, int]:
    """Gives whether entries are still pending, and how many were rejected."""
    keys = [stream, partition.keys.rejects, partition.keys.lease]
    answered = [each for each in settlements if each.reply or each.error]
    rows: list[Argument] = []
    for each in sorted(answered, key=lambda each: entry_order(each.entry)):
        rows += (each.entry, each.id, _reply_place(partition.keys, keys, each.reply), each.outcome, each.error)
    others = msgspec.msgpack.encode([each.entry.decode() for each in settlements if not (each.reply or each.error)])
    pending, rejected = partition.redis.call(*scripts.SETTLE(keys, release, others, *rows))
    return bool(pending), rejected


def _as_text(numbers: list[float]) -> list[str]:
    return msgspec.json.encode(numbers).decode()[1:-1].split(",")


def _reply_place(own: StreamKeys, keys: list[str], token: str | None) -> int:
    if token is None:
        return 0
    if keys[-1] != (key := own.reply(token)):
        keys.append(key)
    return len(keys)
