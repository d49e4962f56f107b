"""What a worker does with a batch of entries: exactly one verdict, learning effect or reject for each."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import msgspec
from msgspec import Struct

from spamd import logs
from spamd.engine.core import Engine
from spamd.engine.fields import body_of, message_of
from spamd.engine.lessons import Lesson
from spamd.engine.receipts import Source
from spamd.errors import InputError, ModelError, UnavailableError
from spamd.features.document import Document, checked_id, read, too_large
from spamd.limits import ID_BYTES
from spamd.logs import log
from spamd.results import Verdict
from spamd.settings import DEFAULT_MODEL
from spamd.store.inbox import Entry
from spamd.store.link import as_dict
from spamd.store.streams import Extra, Fields, Settlement, Streams, entry_order

T = TypeVar("T")

_TOKEN = re.compile(rb"[A-Za-z0-9_-]{1,64}")
_SWITCH = {b"": False, b"0": False, b"false": False, b"1": True, b"true": True}


class Request(Struct, gc=False):
    entry: bytes
    id: bytes
    reply: str | None = None
    explain: bool = False


class Handler:
    """For one partition's streams."""

    def __init__(self, engine: Engine, streams: Streams) -> None:
        self._engine, self._streams = engine, streams

    def messages(self, entries: Sequence[Entry]) -> ModelError | None:
        """Gives the reason if some stay pending, because their model cannot be used now."""
        rejects, held = list[Settlement](), None
        for model, (requests, documents) in _parse(entries, _document, rejects).items():
            try:
                _isolating(partial(self._classify, model), requests, documents, rejects)
            except ModelError as error:
                held = error
        if rejects:
            self.settle(self._streams.keys.messages, rejects)
        return held

    def feedback(self, entries: Sequence[Entry], holder: str) -> bool:
        """Gives whether more feedback is pending."""
        settled, source = list[Settlement](), Source(self._streams, entries[0][0].decode())
        for model, (requests, lessons) in _parse(entries, _lesson, settled).items():
            _isolating(partial(self._learn, model, source, settled), requests, lessons, settled)
        return self.settle(self._streams.keys.feedback, settled, holder)

    def settle(self, stream: str, settlements: list[Settlement], release: str = "") -> bool:
        settlements.sort(key=lambda each: entry_order(each.entry))
        pending, late = self._streams.settle(stream, settlements, release)
        if rejected := sum(bool(each.error) for each in settlements) - sum(bool(settlements[n].error) for n in late):
            log.warning("entries rejected", count=rejected, stream=stream, see=self._streams.keys.rejects)
        return pending

    def _classify(self, model: str, requests: list[Request], documents: list[Document]) -> None:
        special = {row: request for row, request in enumerate(requests) if request.reply or request.explain}
        verdicts = self._engine.classify(model, documents, {row for row, each in special.items() if each.explain})
        columns = [[each.entry for each in requests], [each.id for each in requests], *verdict_columns(verdicts)]
        extras = {row: Extra(each.reply, explanation(verdicts[row])) for row, each in special.items()}
        self._streams.publish(columns, extras)

    def _learn(
        self, model: str, source: Source, settled: list[Settlement], requests: list[Request], lessons: list[Lesson]
    ) -> None:
        outcomes = self._engine.learn(model, lessons, source)
        for request, lesson, outcome in zip(requests, lessons, outcomes, strict=True):
            if isinstance(outcome, InputError):
                settled.append(refusal(request, outcome))
            else:
                settled.append(Settlement(request.entry, lesson.id, request.reply, outcome))


def verdict_columns(verdicts: Sequence[Verdict]) -> list[Sequence[bytes | str]]:
    def as_text(numbers: list[float]) -> list[bytes]:
        return msgspec.json.encode(numbers)[1:-1].split(b",")

    return [
        [verdict.model for verdict in verdicts],
        [verdict.label for verdict in verdicts],
        as_text([verdict.score for verdict in verdicts]),
        as_text([verdict.probability for verdict in verdicts]),
        [b"1" if verdict.unsure else b"0" for verdict in verdicts],
    ]


def explanation(verdict: Verdict) -> list[str]:
    if verdict.evidence is None:
        return []
    evidence, posteriors = (msgspec.json.encode(each).decode() for each in (verdict.evidence, verdict.posteriors))
    return ["evidence", evidence, "posteriors", posteriors]


def request_of(entry: Entry, fields: Fields) -> Request:
    """Enough to answer any entry, even a bad one."""
    token = fields.get(b"reply")
    return Request(
        entry[0], fields.get(b"id") or entry[0], token.decode() if token and _TOKEN.fullmatch(token) else None
    )


def refusal(request: Request, error: Exception) -> Settlement:
    if not isinstance(error, InputError):
        log.error("unexpected error", entry=request.entry.decode(), **logs.fault(error))
        error = InputError(f"spamd failed on this entry with {type(error).__name__}. Please report it as a bug.")
    return Settlement(request.entry, request.id[:ID_BYTES], request.reply, error=str(error))


def _parse(
    entries: Sequence[Entry], content: Callable[[Request, Fields], T], rejects: list[Settlement]
) -> dict[str, tuple[list[Request], list[T]]]:
    """The good entries, by model and in order."""
    by_model: dict[bytes, tuple[list[Request], list[T]]] = {}
    default = DEFAULT_MODEL.encode()
    for entry in entries:
        fields = as_dict(entry[1])
        request = request_of(entry, fields)
        try:
            if len(entry) > 2:
                raise too_large(entry[2])
            if request.reply is None and fields.get(b"reply"):
                raise InputError("The reply token is not valid. Use 1 to 64 of A-Z a-z 0-9 _ -.")
            if fields.get(b"recipient"):
                raise InputError("Personal labels are not supported. Leave out recipient.")
            checked_id(request.id)
            parsed = content(request, fields)
        except Exception as error:
            rejects.append(refusal(request, error))
            continue
        if (group := by_model.get(model := fields.get(b"model") or default)) is None:
            group = by_model[model] = ([], [])
        group[0].append(request)
        group[1].append(parsed)
    return {model.decode(errors="surrogateescape"): group for model, group in by_model.items()}


def _document(request: Request, fields: Fields) -> Document:
    if (explain := fields.get(b"explain")) is not None:
        if explain.lower() not in _SWITCH:
            raise InputError("explain is not valid. Send 1, or leave it out.")
        request.explain = _SWITCH[explain.lower()]
    return read(*body_of(fields))


def _lesson(request: Request, fields: Fields) -> Lesson:
    action, label = fields.get(b"action", b"").lower() or b"learn", fields.get(b"label")
    if action not in (b"learn", b"forget"):
        raise InputError("The action is not valid. Send learn or forget.")
    if action == b"learn" and not label:
        raise InputError("The feedback has no label. Send one, or the action forget.")
    lesson = Lesson.of(message_of(fields), label.decode(errors="replace") if label and action == b"learn" else None)
    lesson.entry, lesson.sent = request.entry.decode(), entry_order(request.entry)[0]
    return lesson


def _isolating(
    handle: Callable[[list[Request], list[T]], None], requests: list[Request], items: list[T], rejects: list[Settlement]
) -> None:
    """Halve a batch that fails until the entries at fault stand alone, and reject those."""
    try:
        handle(requests, items)
    except (UnavailableError, ModelError):
        raise
    except Exception as error:
        if len(requests) == 1:
            rejects.append(refusal(requests[0], error))
        else:
            for half in (slice(len(requests) // 2), slice(len(requests) // 2, None)):
                _isolating(handle, requests[half], items[half], rejects)
