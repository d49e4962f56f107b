"""What a worker does with a batch of entries: exactly one verdict, learning effect or reject for each."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from msgspec import Struct

from spamd.engine.engine import Engine
from spamd.engine.learn.feedback import Feedback
from spamd.engine.learn.prefetch import prefetched
from spamd.engine.learn.receipts import Origin
from spamd.engine.publish import Job, classify_and_publish, isolating
from spamd.errors import BusyError, InputError, ModelError, SpamdError
from spamd.limits import ID_BYTES
from spamd.logs import log
from spamd.message.document import read, too_large
from spamd.message.fields import body_of, label_of, message_of, switch
from spamd.message.identity import checked_id
from spamd.settings import DEFAULT_MODEL
from spamd.store.redis.client import as_dict
from spamd.store.streams.answers import Settlement
from spamd.store.streams.inbox import Entry, Inbox
from spamd.store.streams.partition import Fields, entry_order

T = TypeVar("T")

_DEFAULT_MODEL = DEFAULT_MODEL.encode()
_TOKEN = re.compile(rb"[A-Za-z0-9_-]{1,64}")


class _Received(Struct, gc=False):
    entry: bytes
    id: bytes
    reply: str | None
    feedback: Feedback


class Handler:
    """For one input stream."""

    def __init__(self, engine: Engine, inbox: Inbox, make_room: Callable[[Exception], bool]) -> None:
        self._engine, self._inbox, self._make_room = engine, inbox, make_room
        self._held: dict[str, SpamdError] = {}

    def handle(self, entries: Sequence[Entry]) -> SpamdError | None:
        """Gives the reason if some stay pending, because their model cannot be used now."""
        settled: list[Settlement] = []
        if not (self._inbox.is_feedback and self._inbox.passes_over):  # later feedback waits too, to keep its order
            self._held.clear()
        (self._learn if self._inbox.is_feedback else self._classify)(entries, settled)
        if self._held:
            self._inbox.pass_over(entries[-1])
        if settled or self._inbox.is_feedback:
            self._settle(settled, is_last=self._inbox.is_feedback)
        return next(iter(self._held.values()), None)

    def reject(self, entry: Entry, error: InputError) -> None:
        self._settle([_refusal(entry[0], as_dict(entry[1]), error)], is_last=True)

    def _settle(self, settled: list[Settlement], *, is_last: bool = False) -> None:
        if any(each.error or each.reply for each in settled):  # the only ones whose order shows
            settled.sort(key=lambda each: entry_order(each.entry))
        late, stream = self._inbox.settle(settled, is_last=is_last), self._inbox.stream
        if rejected := sum(bool(each.error) for each in settled) - sum(bool(settled[n].error) for n in late):
            self._engine.events["rejects", stream.rpartition(":")[2]] += rejected
            log.warning("entries rejected", count=rejected, stream=stream, see=self._inbox.partition.keys.rejects)
        settled.clear()

    def _classify(self, entries: Sequence[Entry], settled: list[Settlement]) -> None:
        for model, jobs in _by_model(_parse(entries, _job, settled)).items():
            step = partial(
                classify_and_publish, self._engine, model, source=self._inbox.partition, recover=self._make_room
            )
            try:
                isolating(step, jobs, partial(_refuse, settled))
            except (ModelError, BusyError) as error:
                self._held[model] = error

    def _learn(self, entries: Sequence[Entry], settled: list[Settlement]) -> None:
        for number, (chunk, meanwhile) in enumerate(prefetched(_parse(entries, _feedback, settled), len(entries))):
            if number:  # so that a receipt need hold the outcomes of one chunk only
                self._settle(settled)
            origin = Origin(self._inbox.partition, chunk[0][1].feedback.entry)
            for model, received in _by_model(chunk).items():
                if model in self._held:
                    continue
                try:
                    results = self._engine.learn(model, [each.feedback for each in received], origin, meanwhile)
                except (ModelError, BusyError) as error:
                    self._held[model], results = error, []
                for each, result in zip(received, results, strict=False):
                    if isinstance(result, InputError):
                        _refuse(settled, each, result)
                    else:
                        settled.append(Settlement(each.entry, each.feedback.id, each.reply, result.outcome))


def _parse(
    entries: Sequence[Entry], content: Callable[[bytes, bytes, str | None, Fields], T], rejects: list[Settlement]
) -> Iterator[tuple[bytes, T]]:
    """The good entries, each with its model."""
    for entry in entries:
        flat = iter(entry[1])
        fields = dict(zip(flat, flat))  # noqa: B905  (strict would double its cost)
        try:
            if len(entry) > 2:
                raise too_large(entry[2])
            if (reply := _reply(fields) if b"reply" in fields else None) is None and fields.get(b"reply"):
                raise InputError("The reply token is not valid. Use 1 to 64 of A-Z a-z 0-9 _ -.")
            parsed = content(entry[0], fields.get(b"id") or entry[0], reply, fields)
        except InputError as error:
            rejects.append(_refusal(entry[0], fields, error))
        else:
            yield fields.get(b"model") or _DEFAULT_MODEL, parsed


def _by_model(items: Iterable[tuple[bytes, T]]) -> dict[str, list[T]]:
    groups = defaultdict[bytes, list[T]](list)
    for model, item in items:
        groups[model].append(item)
    return {model.decode(errors="surrogateescape"): group for model, group in groups.items()}


def _job(entry: bytes, identity: bytes, reply: str | None, fields: Fields) -> Job:
    job = Job(entry, checked_id(identity), read(*body_of(fields)), reply)
    if b"explain" in fields:
        job.explain = switch("explain", fields[b"explain"].decode(errors="replace"))
    if b"recipient" in fields:
        job.recipient = checked_id(fields[b"recipient"], "recipient")
    return job


def _feedback(entry: bytes, identity: bytes, reply: str | None, fields: Fields) -> _Received:
    label = label_of(
        fields.get(b"action", b"").decode("utf-8", "replace"), fields.get(b"label", b"").decode("utf-8", "replace")
    )
    named = fields.get(b"id", b""), fields.get(b"recipient", b"")
    by, group = fields.get(b"by", b"").decode("utf-8", "replace"), fields.get(b"group")
    whole = switch("group", group.decode(errors="replace")) if group else None
    return _Received(
        entry, identity, reply, Feedback.named(*named, message_of(fields), label, entry.decode(), by, whole)
    )


def _reply(fields: Fields) -> str | None:
    token = fields.get(b"reply")
    return token.decode() if token and _TOKEN.fullmatch(token) else None


def _refusal(entry: bytes, fields: Fields, error: InputError) -> Settlement:
    return Settlement(entry, (fields.get(b"id") or entry)[:ID_BYTES], _reply(fields), error=str(error))


def _refuse(settled: list[Settlement], item: Job | _Received, error: InputError) -> None:
    settled.append(Settlement(item.entry, item.id[:ID_BYTES], item.reply, error=str(error)))
