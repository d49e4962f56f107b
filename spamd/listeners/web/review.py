"""The endpoints behind the review page."""

import math
from collections import Counter
from functools import partial
from itertools import islice, pairwise
from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request

from spamd.admin.recent import recent
from spamd.engine.classify import Asked
from spamd.engine.engine import Engine
from spamd.engine.explain import Pieces, weighed_pieces
from spamd.engine.learn.bodies import with_bodies
from spamd.engine.learn.feedback import Feedback
from spamd.engine.model import Model
from spamd.engine.top import Top, strongest
from spamd.errors import InputError
from spamd.limits import TEXT_CHARACTERS
from spamd.listeners.batcher import Batcher
from spamd.listeners.web.moderation import ModelQuery
from spamd.listeners.web.openapi import Endpoint
from spamd.listeners.web.requests import Item, query, receive
from spamd.message.document import Document, Message
from spamd.message.identity import id_bytes
from spamd.results import Verdict
from spamd.settings import DEFAULT_MODEL, SPAM
from spamd.store import stats
from spamd.store.body import Body
from spamd.store.streams import rejects
from spamd.store.streams.rejects import Reject

_PREVIEW = 280
_POINTS = 60


class Shown(Struct):
    """A message as text. Subject and text come in pieces, each with its share of the score as the model is now."""

    sender: str
    subject: Pieces
    text: Pieces
    features: dict[str, str]


class Explained(Shown):
    verdict: Verdict
    content: str
    """The identity of its body."""


class Reviewed(Explained):
    time: float
    learnt: str | None
    """The label that the model has for this message."""


class Messages(Struct):
    messages: list[Reviewed]
    next: str | None


class MessagesQuery(Struct):
    model: str = ""
    label: str = ""
    waiting: Annotated[bool, Meta(description="Whether unsure and without a label.")] | None = None
    search: str = ""
    limit: Annotated[int, Meta(ge=1, le=200)] = 25
    cursor: str | None = None


class HistoryQuery(ModelQuery):
    minutes: Annotated[int, Meta(ge=5, le=1440)] = 60


class Period(Struct):
    start: int
    seconds: float
    verdicts: int
    spam: int
    unsure: int
    labels: int
    disagreements: int


def endpoints(batcher: Batcher) -> list[Endpoint]:
    async def messages(request: Request) -> Messages:
        """Retained messages with the verdicts that they got, the newest first. Follow `next` for older ones."""
        return await batcher.inspect(partial(_messages, query(request, MessagesQuery)))

    async def explain(request: Request) -> Explained:
        """Today's verdict on one message, given by its body or its id, with its evidence. Nothing is retained."""
        async with receive(request, Item) as sent:
            if sent.is_list:
                raise InputError("Send one message, not a list.")
            item = sent.item(0, Item)
            message = item.message(sent.mail)
            body = await sent.payload.run(partial(Body.of, message)) if message.has_body or not message.id else None
            return await batcher.inspect(partial(_explained, item.model or DEFAULT_MODEL, message, body))

    async def history(request: Request) -> list[Period]:
        """What happened to one model in each of 60 periods, up to now."""
        asked = query(request, HistoryQuery)
        return await batcher.inspect(lambda engine: _history(engine, asked))

    async def top(request: Request) -> Top:
        """The words that speak most for each label."""
        asked = query(request, ModelQuery)
        return await batcher.inspect(lambda engine: strongest(engine.model(asked.model), 12, 50_000))

    async def rejected(_: Request) -> list[Reject]:
        """The 50 newest rejects."""
        return await batcher.inspect(
            lambda engine: [each for _, each in islice(rejects.newest_first(engine.database), 50)]
        )

    return [
        Endpoint("GET", "/v1/messages", messages, Messages, query=MessagesQuery),
        Endpoint("POST", "/v1/explain", explain, Explained, Item, lists=False),
        Endpoint("GET", "/v1/history", history, list[Period], query=HistoryQuery),
        Endpoint("GET", "/v1/top", top, Top, query=ModelQuery),
        Endpoint("GET", "/v1/rejects", rejected, list[Reject], role="admin"),
    ]


def _shown(model: Model, document: Document, characters: int) -> tuple[str, Pieces, Pieces, dict[str, str]]:
    sender = next((line[6:] for line in document.envelope.split("\n") if line.startswith("from: ")), "")
    return sender, *weighed_pieces(model, document, characters), document.features or {}


def _messages(asked: MessagesQuery, engine: Engine) -> Messages:
    wanted = {name: value.encode() for name, value in ((b"model", asked.model), (b"label", asked.label)) if value}
    found, cursor = recent(engine.database, wanted, asked.search, asked.waiting, asked.cursor, asked.limit)
    messages = []
    for each in found:
        verdict = Verdict.from_fields(each.verdict, errors="replace")
        shown = _shown(engine.model(verdict.model), each.document, _PREVIEW)
        messages.append(Reviewed(*shown, verdict, each.content, each.time, each.learnt))
    return Messages(messages, cursor)


def _explained(model: str, message: Message, body: Body | None, engine: Engine) -> Explained:
    if body is None:
        (named,) = with_bodies(engine.database, engine.model(model).store.name, [Feedback.of(message, SPAM)])
        if not named.retained:
            raise InputError("No retained message has this id. Send the text, mail or features.")
        body = named.retained[1]
    asked = Asked(True, id_bytes(message.recipient or "", "recipient"))
    (verdict,) = engine.classify(model, [body.document], {0: asked})
    return Explained(*_shown(engine.model(model), body.document, TEXT_CHARACTERS), verdict, body.content)


def _history(engine: Engine, asked: HistoryQuery) -> list[Period]:
    now, step = engine.database.now(), stats.STEP_SECONDS * math.ceil(60 * asked.minutes / _POINTS / stats.STEP_SECONDS)
    times = [(int(now) // step + 1 - n) * step for n in range(_POINTS, -1, -1)]
    periods = []
    for start, (before, after) in zip(times, pairwise(stats.totals_at(engine.database, times)), strict=False):
        sums = Counter[str]()
        for name, count in (Counter(after) - Counter(before)).items():
            if name[1:2] == (asked.model,):
                sums[name[0]] += count
                if name[0] == "verdicts" and name[2] == SPAM:
                    sums["spam"] += count
                if name[0] == "verdicts" and name[3] == "unsure":
                    sums["unsure"] += count
        periods.append(Period(start, min(step, now - start), *(sums[name] for name in Period.__struct_fields__[2:])))
    return periods
