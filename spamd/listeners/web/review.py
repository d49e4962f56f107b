"""The endpoints by which moderators get, find and look back on messages."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.requests import Request

from spamd.admin.doubts import Doubt, doubts
from spamd.admin.examples import Selection, newest_first
from spamd.admin.recent import recent
from spamd.admin.stored import Stored, body_by_id, stored_of
from spamd.engine.engine import Engine
from spamd.engine.model import Model
from spamd.errors import InputError
from spamd.limits import ID_BYTES, TEXT_CHARACTERS
from spamd.listeners.batcher import Batcher
from spamd.listeners.web.cards import Card, card_of
from spamd.listeners.web.openapi import Endpoint
from spamd.listeners.web.requests import Item, json_body, query, receive
from spamd.message.document import Message
from spamd.message.identity import id_bytes
from spamd.results import Verdict
from spamd.settings import DEFAULT_MODEL
from spamd.store.body import Body
from spamd.store.model.examples import Example
from spamd.store.moderation.holds import hand_out
from spamd.store.moderation.queued import QueueView

_DOUBTED, _LABELS_AT_A_TIME, _LABEL_PREVIEW = 20_000, 5000, 300
_Rows = Iterator[tuple[int, bytes, Example, str | None]]
"""A cursor that starts at an example, its id, the example, and the label that the model finds likelier."""


class Screen(Struct, forbid_unknown_fields=True):
    session: Annotated[str, Meta(min_length=1, max_length=100, description="A random name for one moderator's tab.")]
    model: str = DEFAULT_MODEL
    ids: Annotated[list[str], Meta(max_length=200, description="Of the cards that it shows.")] = []
    more: Annotated[int, Meta(ge=0, le=10)] = 0


class Review(Struct):
    waiting: int
    groups: int
    stored: list[Stored]
    cards: list[Card]
    taken: list[str]
    """Of the ids, those that another session holds."""


class Messages(Struct):
    messages: list[Card]
    next: str | None


class MessagesQuery(Struct):
    model: str = ""
    label: str = ""
    waiting: Annotated[bool, Meta(description="Whether unsure and without a label.")] | None = None
    search: str = ""
    limit: Annotated[int, Meta(ge=1, le=200)] = 25
    cursor: str | None = None


class Label(Struct):
    id: str
    label: str
    by: str
    time: float
    author: str
    text: str
    content: str
    likelier: str | None


class Labels(Struct):
    labels: list[Label]
    next: str | None


class LabelsQuery(Struct):
    model: str = DEFAULT_MODEL
    doubtful: Annotated[bool, Meta(description="Those that the model contradicts, among the newest 20,000.")] = False
    by: str = ""
    search: str = ""
    limit: Annotated[int, Meta(ge=1, le=200)] = 25
    cursor: Annotated[int, Meta(ge=0, lt=2**53)] | None = None


def endpoints(batcher: Batcher) -> list[Endpoint]:
    async def review(request: Request) -> Review:
        """What is stored of the cards on screen, and more groups that no other session holds. A hold lasts a minute."""
        return await batcher.inspect(partial(_review, await json_body(request, Screen)))

    async def messages(request: Request) -> Messages:
        """Retained messages with the verdicts that they got, the newest first. Follow `next` for older ones."""
        return await batcher.inspect(partial(_messages, query(request, MessagesQuery)))

    async def explain(request: Request) -> Card:
        """Today's verdict on one message, given by its body or its id, with its evidence. Nothing is retained."""
        async with receive(request, Item) as sent:
            if sent.is_list:
                raise InputError("Send one message, not a list.")
            item = sent.item(0, Item)
            message = item.message(sent.mail)
            body = await sent.payload.run(partial(Body.of, message)) if message.has_body or not message.id else None
            return await batcher.inspect(partial(_explained, item.model or DEFAULT_MODEL, message, body))

    async def labels(request: Request) -> Labels:
        """Who labelled what and when, the newest first. Follow `next` for more."""
        asked = query(request, LabelsQuery)
        doubted = (
            await batcher.survey("doubts", asked.model, partial(doubts, newest=_DOUBTED)) if asked.doubtful else None
        )
        return await batcher.inspect(partial(_labels, asked, doubted))

    return [
        Endpoint("POST", "/v1/review", review, Review, body=Screen),
        Endpoint("GET", "/v1/messages", messages, Messages, query=MessagesQuery),
        Endpoint("POST", "/v1/explain", explain, Card, Item, lists=False),
        Endpoint("GET", "/v1/labels", labels, Labels, query=LabelsQuery),
    ]


def _review(screen: Screen, engine: Engine) -> Review:
    view, ids = QueueView(engine.model(screen.model).store), list(map(id_bytes, screen.ids))
    shown = {identity: each.group for identity, each in view.messages(ids).items() if each.state == "waiting"}
    new, others = hand_out(view, screen.session.encode(), list(shown.values()), screen.more)
    cards = [
        card_of(
            engine,
            screen.model,
            identity,
            Body(each.content, each.packed, each.document, each.recipient),
            each.time / 1000,
        )
        for identity, each in view.messages([group.id for group in new]).items()
    ]
    taken = [identity.decode() for identity, group in shown.items() if group in others]
    return Review(*view.size()[:2], stored_of(engine.database, screen.model, ids), cards, taken)


def _messages(asked: MessagesQuery, engine: Engine) -> Messages:
    identity = asked.search.strip().encode(errors="replace")
    named = [] if asked.cursor or not 0 < len(identity) <= ID_BYTES else _named(asked, identity, engine)
    if named and not asked.search.strip().isalpha():  # at once, and a search for its letters could take long
        return Messages(named, None)
    wanted = {name: value.encode() for name, value in ((b"model", asked.model), (b"label", asked.label)) if value}
    found, cursor = recent(engine.database, wanted, asked.search, asked.waiting, asked.cursor, asked.limit)
    for each in [each for each in found if each.verdict[b"id"] != identity]:
        verdict = Verdict.from_fields(each.verdict, errors="replace")
        named.append(
            replace(card_of(engine, verdict.model, each.verdict[b"id"], each.body, each.time), verdict=verdict)
        )
    return Messages(named, cursor)


def _named(asked: MessagesQuery, identity: bytes, engine: Engine) -> list[Card]:
    models = [engine.model(asked.model).store.name] if asked.model else engine.database.model_names()
    cards = [
        card_of(engine, name, identity, *found)
        for name in models
        if (found := body_by_id(engine.database, name, identity))
    ]
    return [each for each in cards if asked.label in ("", each.verdict.label)]


def _explained(model: str, message: Message, body: Body | None, engine: Engine) -> Card:
    recipient = id_bytes(message.recipient or "", "recipient")
    if body:
        return card_of(engine, model, b"", replace(body, owner=recipient), 0, TEXT_CHARACTERS)
    identity = id_bytes(message.id or "")
    if not (found := body_by_id(engine.database, engine.model(model).store.name, identity, recipient)):
        raise InputError("No retained message or learnt example has this id. Send the text, mail or features.")
    return card_of(engine, model, identity, replace(found[0], owner=recipient), found[1], TEXT_CHARACTERS)


def _labels(asked: LabelsQuery, doubted: list[Doubt] | None, engine: Engine) -> Labels:
    model, found = engine.model(asked.model), list[Label]()
    wanted = Selection(model.estimator.labels, search=asked.search, by=asked.by or None)
    rows = _newest(model, asked.cursor) if doubted is None else _doubted(model, doubted, asked.cursor or 0)
    for number, (position, identity, example, likelier) in enumerate(rows):
        if len(found) == asked.limit or number == _LABELS_AT_A_TIME:
            return Labels(found, str(position))
        if wanted.has(example) or identity == asked.search.strip().encode(errors="replace"):
            document = example.document
            text = f"{document.subject} {document.text[:_LABEL_PREVIEW]}".strip() or str(document.features or "")
            name, time = identity.decode(errors="replace"), example.time / 1e6
            found.append(Label(name, example.label, example.by, time, document.author, text, example.content, likelier))
    return Labels(found, None)


def _newest(model: Model, until: int | None) -> _Rows:
    for identity, example in newest_first(model.store, Selection(model.estimator.labels, until=until or 2**53)):
        yield example.time, identity, example, None


def _doubted(model: Model, doubted: list[Doubt], start: int) -> _Rows:
    for position, each in islice(enumerate(doubted), start, None):
        if stored := model.store.examples([each.id])[0][0]:
            yield position, each.id, stored.example, each.likelier
