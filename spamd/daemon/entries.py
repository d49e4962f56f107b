"""What a worker does with a batch of entries: exactly one verdict, learning effect or reject for each."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar

from msgspec import Struct

from spamd.engine import publishing
from spamd.engine.ahead import ahead
from spamd.engine.core import Engine
from spamd.engine.fields import body_of, label_of, switch
from spamd.engine.isolating import isolating
from spamd.engine.lessons import Lesson
from spamd.engine.publishing import Job
from spamd.engine.receipts import Source
from spamd.errors import BusyError, InputError, ModelError, SpamdError
from spamd.features.document import Message, checked_id, read, too_large
from spamd.limits import ID_BYTES
from spamd.logs import log
from spamd.settings import DEFAULT_MODEL
from spamd.store.inbox import Entry
from spamd.store.link import as_dict
from spamd.store.streams import Fields, Settlement, Streams, entry_order

T = TypeVar("T")

_DEFAULT_MODEL = DEFAULT_MODEL.encode()
_TOKEN = re.compile(rb"[A-Za-z0-9_-]{1,64}")


class _Feedback(Struct, gc=False):
    entry: bytes
    id: bytes
    reply: str | None
    lesson: Lesson


class Handler:
    """For one partition's streams."""

    def __init__(self, engine: Engine, streams: Streams) -> None:
        self._engine, self._streams = engine, streams
        self.held: dict[str, SpamdError] = {}
        """The models whose feedback stays pending, and why. Their later feedback waits too, to keep its order."""

    def messages(self, entries: Sequence[Entry]) -> SpamdError | None:
        """Gives the reason if some stay pending, because their model cannot be used now."""
        rejects: list[Settlement] = []
        held: SpamdError | None = None
        for model, jobs in _by_model(_parse(entries, _job, rejects)).items():
            try:
                isolating(partial(self._classify, model), jobs, partial(_refuse, rejects))
            except (ModelError, BusyError) as error:
                held = error
        if rejects:
            self._settle(self._streams.keys.messages, rejects)
        return held

    def feedback(self, entries: list[Entry], holder: str) -> bool:
        """With a ``holder``, its lease is given up. Gives whether more feedback is pending."""
        settled, stream = list[Settlement](), self._streams.keys.feedback
        with closing(ahead(self._streams.link, _parse(entries, _feedback, settled), len(entries))) as chunks:
            for number, chunk in enumerate(chunks):
                if number:  # so that a receipt need hold the outcomes of one chunk only
                    earlier, settled[:] = settled[:], []
                    self._settle(stream, earlier)
                source = Source(self._streams, chunk[0][1].lesson.entry)
                for model, feedback in _by_model(chunk).items():
                    try:
                        if model not in self.held:
                            self._learn(model, source, settled, feedback)
                    except (ModelError, BusyError) as error:
                        self.held[model] = error
        return self._settle(stream, settled, holder)

    def reject(self, stream: str, entry: Entry, error: InputError) -> None:
        self._settle(stream, [_refusal(entry[0], as_dict(entry[1]), error)])

    def _settle(self, stream: str, settlements: list[Settlement], release: str = "") -> bool:
        if any(each.error or each.reply for each in settlements):  # the only ones whose order shows
            settlements.sort(key=lambda each: entry_order(each.entry))
        pending, late = self._streams.settle(stream, settlements, release)
        if rejected := sum(bool(each.error) for each in settlements) - sum(bool(settlements[n].error) for n in late):
            self._engine.events["rejects", stream.rpartition(":")[2]] += rejected
            log.warning("entries rejected", count=rejected, stream=stream, see=self._streams.keys.rejects)
        return pending

    def _classify(self, model: str, jobs: list[Job]) -> None:
        verdicts = publishing.score(self._engine, model, jobs)
        entries, now = publishing.publish(self._streams, jobs, verdicts)
        added = Counter([entry.partition(b"-")[0] for entry in entries if entry])
        published = [verdict for verdict, entry in zip(verdicts, entries, strict=True) if entry]
        publishing.count(self._engine, published, "stream", Counter({now - int(ms): n for ms, n in added.items()}))

    def _learn(self, model: str, source: Source, settled: list[Settlement], feedback: list[_Feedback]) -> None:
        try:
            outcomes = self._engine.learn(model, [each.lesson for each in feedback], source)
        except InputError as error:
            outcomes = [error] * len(feedback)
        for each, outcome in zip(feedback, outcomes, strict=True):
            if isinstance(outcome, InputError):
                _refuse(settled, each, outcome)
            else:
                settled.append(Settlement(each.entry, each.lesson.id, each.reply, outcome))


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


def _feedback(entry: bytes, identity: bytes, reply: str | None, fields: Fields) -> _Feedback:
    label = label_of(
        fields.get(b"action", b"").decode("utf-8", "replace"), fields.get(b"label", b"").decode("utf-8", "replace")
    )
    lesson = Lesson.named(fields.get(b"id", b""), fields.get(b"recipient", b""), Message(*body_of(fields)), label)
    lesson.entry, lesson.sent = entry.decode(), int(entry.partition(b"-")[0])
    return _Feedback(entry, identity, reply, lesson)


def _reply(fields: Fields) -> str | None:
    token = fields.get(b"reply")
    return token.decode() if token and _TOKEN.fullmatch(token) else None


def _refusal(entry: bytes, fields: Fields, error: InputError) -> Settlement:
    return Settlement(entry, (fields.get(b"id") or entry)[:ID_BYTES], _reply(fields), error=str(error))


def _refuse(settled: list[Settlement], item: Job | _Feedback, error: InputError) -> None:
    settled.append(Settlement(item.entry, item.id[:ID_BYTES], item.reply, error=str(error)))
