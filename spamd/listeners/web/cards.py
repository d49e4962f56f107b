"""A message with all that a moderator needs to decide it, as text."""

from msgspec import Struct

from spamd.admin.stored import Stored, stored_of
from spamd.engine.classify import Asked
from spamd.engine.engine import Engine
from spamd.engine.explain import Pieces, weighed_pieces
from spamd.engine.model import Model
from spamd.engine.why import Why, why
from spamd.features.keys import from_names
from spamd.features.tokenizer import author_name
from spamd.message.document import Document
from spamd.message.links import host_of, hosts_in, registered_domain
from spamd.results import Verdict
from spamd.store.body import Body
from spamd.store.moderation.queued import QueueView, member_prefix

PREVIEW = 1000
_LINKS, _MEMBERS, _COUNTED_MEMBERS, _MEMBER_PREVIEW = 12, 8, 200, 200


class Link(Struct):
    target: str
    domain: str


class Member(Struct):
    id: str
    author: str
    text: str


class Members(Struct):
    size: int
    flood: bool
    authors: int
    """Among its first 200."""
    members: list[Member]
    """A few of the others."""


class Card(Struct):
    id: str
    model: str
    content: str
    """The identity of its body."""
    time: float
    verdict: Verdict
    sender: str
    subject: Pieces
    text: Pieces
    """In pieces, each with its share of the score as the model is now."""
    is_shortened: bool
    features: dict[str, str]
    author: str
    record: dict[str, int] | None
    """The author's labels."""
    may_allow: bool
    links: list[Link]
    attachments: list[str]
    why: Why
    stored: Stored | None = None
    learnt: str | None = None
    """The label that the model has for this message."""
    group: Members | None = None


def card_of(engine: Engine, name: str, identity: bytes, body: Body, time: float, characters: int = PREVIEW) -> Card:
    """With today's verdict, for the body's owner."""
    document, shown_id = body.document, identity.decode(errors="replace")
    (verdict,) = engine.classify(name, [document], {0: Asked(True, body.owner)})
    model, verdict.id = engine.model(name), shown_id or None
    subject, text = weighed_pieces(model, document, characters)
    card = Card(
        shown_id,
        name,
        body.content,
        time,
        verdict,
        sender=next(iter(_lines(document, "from")), ""),
        subject=subject,
        text=text,
        is_shortened=len(document.text) > characters,
        features=document.features or {},
        author=document.author,
        record=_record(model, document.author),
        may_allow=not document.is_forgeable,
        links=_links(document),
        attachments=_lines(document, "attachment"),
        why=why(model, document, verdict, is_personal=bool(body.owner)),
    )
    if identity:
        (card.stored,) = stored_of(engine.database, name, [identity], [body.content])
        card.learnt = card.stored.label if card.stored.state == "labelled" else None
        card.group = _members(QueueView(model.store), identity) if card.stored.state == "waiting" else None
    return card


def _lines(document: Document, name: str) -> list[str]:
    return [line[len(name) + 2 :] for line in document.envelope.split("\n") if line.startswith(f"{name}: ")]


def _record(model: Model, author: str) -> dict[str, int] | None:
    if not (author and model.estimator.weighs):
        return None
    counts = model.counts(from_names([[f"author:{author_name(author)}"]], model.estimator.salt))
    return dict(zip(model.estimator.labels, counts[0].tolist(), strict=False))


def _links(document: Document) -> list[Link]:
    """A long address is stored shortened, and may have lost its host. That is then listed by itself."""
    targets = {each: host_of(each) for each in _lines(document, "link")}
    hosts = [each for each in (*document.hosts, *hosts_in(document.text)) if each not in targets.values()]
    found = list((targets | dict(zip(hosts, hosts, strict=True))).items())
    return [Link(target, registered_domain(host) if host else "") for target, host in found[: 2 * _LINKS]]


def _members(view: QueueView, identity: bytes) -> Members | None:
    message = view.messages([identity]).get(identity)
    if not message or not (group := view.groups([message.group]).get(message.group)) or group.waiting < 2:
        return None
    found = view.messages(view.members(member_prefix(message.group, "waiting"), _COUNTED_MEMBERS))
    documents = {each: own.document for each, own in found.items()}
    members = [
        Member(each.decode(errors="replace"), own.author, f"{own.subject} {own.text[:_MEMBER_PREVIEW]}".strip())
        for each, own in documents.items()
        if each != identity
    ]
    return Members(
        group.waiting, group.is_flood, len({each.author for each in documents.values()} - {""}), members[:_MEMBERS]
    )
