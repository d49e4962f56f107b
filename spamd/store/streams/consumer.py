"""A program's reading of the verdicts and decisions: in a consumer group, or by a cursor."""

import heapq
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, repeat
from typing import NamedTuple

from spamd.errors import InputError
from spamd.store.redis.client import as_dict
from spamd.store.streams.partition import Fields, Partition, entry_order
from spamd.store.streams.partitions import Partitions

_AT_A_TIME = 200
_POSITION = re.compile(r"[0-9]{1,19}-[0-9]{1,19}")


class Delivered(NamedTuple):
    stream: str
    entry: bytes
    fields: Fields


class Consumer:
    """The one consumer of its group, so that one message's entries stay in order."""

    def __init__(self, partitions: Partitions, group: str) -> None:
        self._partitions, self._group = partitions, group
        self.start_again()

    def start_again(self) -> None:
        """With what is pending."""
        self._after: dict[str, bytes] = {}
        self._held = list[Delivered]()
        self._verdicts_before = dict[Partition, bytes]()

    def read(self) -> list[Delivered]:
        """A decision is held until the verdicts that were there before it are out."""
        partitions = self._partitions.current
        if not self._held:
            self._held = [each for own in partitions for each in self._read(own, own.keys.decisions)]
            self._verdicts_before = {
                own: own.last_entry(self._joined(own, own.keys.verdicts)) for own in partitions if self._held
            }
        verdicts, is_behind = list[Delivered](), False
        for own in partitions:
            verdicts += (found := self._read(own, own.keys.verdicts))
            if found and own in self._verdicts_before:
                is_behind |= entry_order(found[-1].entry) < entry_order(self._verdicts_before[own])
        decisions, self._held = ([], self._held) if is_behind else (self._held, [])
        return verdicts + decisions

    def acknowledge(self, delivered: Sequence[Delivered]) -> None:
        entries = defaultdict[str, list[bytes]](list)
        for each in delivered:
            entries[each.stream].append(each.entry)
        if entries:
            self._partitions.current[0].redis.pipeline(
                [("XACK", stream, self._group, *own) for stream, own in entries.items()]
            )

    def _joined(self, partition: Partition, stream: str) -> str:
        if stream not in self._after:
            partition.create_group(stream, self._group)
            self._after[stream] = b"0"
        return stream

    def _read(self, partition: Partition, stream: str) -> list[Delivered]:
        after = self._after[self._joined(partition, stream)]
        found = partition.redis.call(
            "XREADGROUP", "GROUP", self._group, "only", "COUNT", _AT_A_TIME, "STREAMS", stream, after
        )
        entries = [Delivered(stream, entry, as_dict(flat or [])) for entry, flat in (found[0][1] if found else [])]
        if after != b">":
            self._after[stream] = entries[-1].entry if entries else b">"
        return entries if entries or after == b">" else self._read(partition, stream)


def decisions_after(partitions: Partitions, cursor: str | None, most: int) -> tuple[list[Fields], str]:
    """The oldest first, and the cursor to go on from. It has a position for each partition."""
    every = partitions.current
    positions = cursor.split(",") if cursor else ["0-0"] * len(every)
    if len(positions) != len(every) or not all(map(_POSITION.fullmatch, positions)):
        raise InputError("The cursor is not one that this deployment gave. Start without one.")
    commands = [
        ("XRANGE", own.keys.decisions, f"({at}", "+", "COUNT", most) for own, at in zip(every, positions, strict=True)
    ]
    pages = [zip(repeat(number), page) for number, page in enumerate(every[0].redis.pipeline(commands))]
    found = []
    for number, (entry, flat) in islice(heapq.merge(*pages, key=lambda row: entry_order(row[1][0])), most):
        positions[number] = entry.decode()
        found.append(as_dict(flat))
    return found, ",".join(positions)
