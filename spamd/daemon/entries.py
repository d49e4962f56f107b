"""What a worker does with a batch of entries: exactly one verdict, learning effect or reject for each."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from msgspec import Struct

from spamd.batches import ahead, batches
from spamd.engine.engine import Engine
from spamd.engine.learn.feedback import Feedback
from spamd.engine.learn.receipts import Origin
from spamd.engine.publish import Job, isolating, publish_for_stream, score
from spamd.errors import BusyError, InputError, ModelError, SpamdError
from spamd.limits import FEEDBACK_BATCHES, ID_BYTES
from spamd.logs import log
from spamd.message.document import Message, read, too_large
from spamd.message.fields import decoded, label_of, switch
from spamd.message.identity import checked_id
from spamd.settings import DEFAULT_MODEL, is_model_name
from spamd.store.streams.answers import Settlement
from spamd.store.streams.inbox import Batch, Entry, Inbox

T = TypeVar("T")

_DEFAULT_MODEL = DEFAULT_MODEL.encode()
_PARTS = 3  # of a full batch of mails, so that one is read while the last is learnt. Texts would gain nothing.
_TOKEN = re.compile(rb"[A-Za-z0-9_-]{1,64}")


class _Received(Struct, gc=False):
    entry: bytes
    id: bytes
    reply: str | None
    feedback: Feedback


class Handler:
    """For one input stream."""

    def __init__(self, engine: Engine, inbox: Inbox, make_room: Callable[[], bool]) -> None:
        self._engine, self._inbox, self._make_room = engine, inbox, make_room
        self._held: dict[str, SpamdError] = {}
        self._publishing: Callable[[], None] | None = None

    def handle(self, batch: Batch) -> SpamdError | None:
        """Gives the reason if some stay pending, because their model cannot be used now."""
        settled: list[Settlement] = []
        if not (self._inbox.is_feedback and self._inbox.passes_over):  # later feedback waits too, to keep its order
            self._held.clear()
        if self._inbox.is_feedback:
            self._learn(batch.entries, settled)
        else:
            self._classify(batch, settled)
        if self._held:
            self._inbox.pass_over(batch.entries[-1])
        if settled or self._inbox.is_feedback:
            self._settle(settled, is_last=self._inbox.is_feedback)
        return next(iter(self._held.values()), None)

    def finish(self) -> None:
        """Wait until the last verdicts are published. ``handle`` does not, so that the next batch can be scored."""
        publishing, self._publishing = self._publishing, None
        if publishing:
            publishing()

    def reject(self, entry: Entry, error: InputError) -> None:
        self._settle([_refusal(entry, error)], is_last=True)

    def _settle(self, settled: list[Settlement], *, is_last: bool = False) -> None:
        self.finish()
        if rejected := self._inbox.settle(settled, is_last=is_last):
            stream = self._inbox.stream
            self._engine.events["rejects", stream.rpartition(":")[2]] += rejected
            log.warning("entries rejected", count=rejected, stream=stream, see=self._inbox.partition.keys.rejects)
        settled.clear()

    def _classify(self, batch: Batch, settled: list[Settlement]) -> None:
        for model, jobs in _by_model(_parse(batch.entries, _job, settled)).items():
            if model not in batch.stamps and is_model_name(model):
                self._inbox.expect(self._engine.database.model(model))
            try:
                isolating(partial(self._publish, model, batch.stamps.get(model)), jobs, partial(_refuse, settled))
            except (ModelError, BusyError) as error:
                self._held[model] = error

    def _publish(self, model: str, stamps: list[str] | None, jobs: list[Job]) -> None:
        scored = score(self._engine, model, jobs, stamps)
        self.finish()
        self._publishing = publish_for_stream(self._engine, scored, self._inbox.partition, self._make_room)

    def _learn(self, entries: Sequence[Entry], settled: list[Settlement]) -> None:
        origin, rejects = Origin(self._inbox.partition, entries[0].entry.decode()), list[Settlement]()
        parts = batches(entries, lambda each: _PARTS * len(each.mail or b""), FEEDBACK_BATCHES)
        for parsed, more_parts in ahead(lambda part: _by_model(_parse(part, _feedback, rejects)), parts):
            has_more = more_parts or self._inbox.requested_at is not None
            for model, received in parsed.items():
                if model in self._held:
                    continue
                try:
                    results = self._engine.learn(model, [each.feedback for each in received], origin, has_more=has_more)
                except (ModelError, BusyError) as error:
                    self._held[model], results = error, []
                for each, result in zip(received, results, strict=False):
                    if isinstance(result, InputError):
                        _refuse(settled, each, result)
                    else:
                        settled.append(Settlement(each.entry, each.feedback.id, each.reply, result.outcome))
        settled += rejects


def _parse(
    entries: Sequence[Entry], content: Callable[[Entry, bytes, str | None], T], rejects: list[Settlement]
) -> Iterator[tuple[bytes, T]]:
    """The good entries, each with its model."""
    for entry in entries:
        try:
            if entry.size:
                raise too_large(entry.size)
            if (reply := _reply(entry) if entry.reply else None) is None and entry.reply:
                raise InputError("The reply token is not valid. Use 1 to 64 of A-Z a-z 0-9 _ -.")
            parsed = content(entry, entry.id or entry.entry, reply)
        except InputError as error:
            rejects.append(_refusal(entry, error))
        else:
            yield entry.model or _DEFAULT_MODEL, parsed


def _by_model(items: Iterable[tuple[bytes, T]]) -> dict[str, list[T]]:
    groups = defaultdict[bytes, list[T]](list)
    for model, item in items:
        groups[model].append(item)
    return {model.decode(errors="surrogateescape"): group for model, group in groups.items()}


def _job(entry: Entry, identity: bytes, reply: str | None) -> Job:
    text, mail, features, author = decoded(entry.text, entry.mail, entry.features, entry.author)
    job = Job(entry.entry, checked_id(identity), read(text, mail, features, author), reply)
    if entry.explain:
        job.explain = switch("explain", entry.explain.decode(errors="replace"))
    if entry.recipient:
        job.recipient = checked_id(entry.recipient, "recipient")
    return job


def _feedback(entry: Entry, identity: bytes, reply: str | None) -> _Received:
    label = label_of((entry.action or b"").decode("utf-8", "replace"), (entry.label or b"").decode("utf-8", "replace"))
    by = entry.by.decode("utf-8", "replace") if entry.by else ""
    whole = switch("group", entry.group.decode(errors="replace")) if entry.group else None
    text, mail, features, author = decoded(entry.text, entry.mail, entry.features, entry.author)
    message = Message(text, mail, features, author=author)
    feedback = Feedback.named(entry.id or b"", entry.recipient or b"", message, label, entry.entry.decode(), by, whole)
    return _Received(entry.entry, identity, reply, feedback)


def _reply(entry: Entry) -> str | None:
    return entry.reply.decode() if entry.reply and _TOKEN.fullmatch(entry.reply) else None


def _refusal(entry: Entry, error: InputError) -> Settlement:
    return Settlement(entry.entry, (entry.id or entry.entry)[:ID_BYTES], _reply(entry), error=str(error))


def _refuse(settled: list[Settlement], item: Job | _Received, error: InputError) -> None:
    settled.append(Settlement(item.entry, item.id[:ID_BYTES], item.reply, error=str(error)))
