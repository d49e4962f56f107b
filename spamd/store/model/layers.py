"""Reading many personal layers at once."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from spamd.features.version import VERSION
from spamd.store.model.packed import RECORD_BYTES, MergedError, as_lines, for_model
from spamd.store.model.state import FORMAT, KNOWN_FORMATS, PACKING_FIELDS, Packing
from spamd.store.model.store import ModelStore
from spamd.store.redis.client import Sent
from spamd.store.scripts import Command


class Found(NamedTuple):
    listed: list[int]
    """For each recipient, 1 if they have a layer."""
    records: list[bytes]
    examples: list[bytes]
    """For each layer, with a comma after each label's number."""

    def numbers(self) -> list[int]:
        return msgspec.json.decode(b"[%s0]" % b"".join(self.examples), type=list[int])[:-1]


def small_layers(
    shared: ModelStore, layers: Sequence[ModelStore], labels: tuple[str, ...]
) -> Sent[tuple[Found, list[int]]]:
    """One command finds all of a layer that ``commit.lua`` has marked as one chunk. Also gives the others' places.

    It does not ask first who has a layer: that answer would wait until Redis has published the batch before.
    """
    commands: list[Command] = [(b"HMGET", each.keys.packed, b"r1", b"examples", b"whole") for each in layers]
    sent = shared.redis.send([("SMISMEMBER", shared.keys.recipients, *[each.recipient for each in layers]), *commands])
    usual = f"{FORMAT} {VERSION} {as_lines(labels)}".encode()

    def result() -> tuple[Found, list[int]]:
        listed, *replies = sent.result()
        empty = b"", b"0," * len(labels), usual
        own = [reply if is_listed else empty for reply, is_listed in zip(replies, listed, strict=True)]
        records, examples, marks = map(list, zip(*own, strict=True))
        others = [n for n, mark in enumerate(marks) if mark != usual or len(records[n] or b"") % RECORD_BYTES]
        return Found(listed, [each or b"" for each in records], examples), others

    return Sent(sent.has_reply, result)


def with_examples(layers: Sequence[ModelStore], ids: Sequence[bytes]) -> list[ModelStore]:
    """Those that have an example with any of these ids."""
    found = layers[0].redis.pipeline([("HMGET", each.keys.examples, *ids) for each in layers])
    return [each for each, records in zip(layers, found, strict=True) if any(records)]


def packings(layers: Sequence[ModelStore], labels: tuple[str, ...]) -> list[tuple[Packing, bytes] | None]:
    """With each layer's examples. None for a layer that another version counted."""
    fields = (*PACKING_FIELDS, "tokenizer", "format", *(f"examples:{label}" for label in labels))
    metas = layers[0].redis.pipeline([("HMGET", each.keys.meta, *fields) for each in layers])
    at = len(PACKING_FIELDS)
    return [
        (Packing.of(meta[:at]), b"".join([(each or b"0") + b"," for each in meta[at + 2 :]]))
        if meta[at] in (None, VERSION.encode()) and (meta[at + 1] or b"1").decode() in KNOWN_FORMATS
        else None
        for meta in metas
    ]


def records_of(asked: Sequence[tuple[ModelStore, Packing, Sequence[int]]], labels: tuple[str, ...]) -> list[bytes]:
    """For each layer, its recent records and those of some pages."""
    commands: list[Command] = []
    for layer, packing, pages in asked:
        chunks = [b"r%d" % n for n in range(1, max(packing.chunks, 1) + 1)]
        commands += (("HMGET", layer.keys.packed, *chunks, *pages), ("HGET", layer.keys.meta, "packed"))
    replies = asked[0][0].redis.pipeline(commands)
    if [(each or b"").decode() for each in replies[1::2]] != [packing.stamp for _, packing, _ in asked]:
        raise MergedError
    found = zip(asked, replies[::2], strict=True)
    return [for_model(filter(None, parts), packing.labels, labels) for (_, packing, _), parts in found]
