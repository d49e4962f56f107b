"""Reading a request's body into the contract's fields."""

import contextlib
import difflib
import json
import re
from collections.abc import AsyncIterator, Callable, Mapping
from functools import lru_cache, partial
from itertools import islice
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request

from spamd import limits
from spamd.errors import InputError
from spamd.listeners.guard import Payload, TooLargeError
from spamd.message.document import Message, Scalar, well_formed
from spamd.results import Outcome, Verdict

MAIL_TYPE = "message/rfc822"
MOST_ITEMS = 10_000
_JSON_BYTES = 16 * 2**20
_SMALL_JSON_BYTES = 2**18
_MOST_CONTAINERS = 20 * MOST_ITEMS  # parsed, each takes 25 times its size
_STRING_OR_CONTAINER = re.compile(rb'"[^"]*"?|([\[{])')
_ITEM_WEIGHT = 200  # an item is as much work as this many bytes of text
_PART_WEIGHT = 2**16
_STREAM_FIELDS = frozenset(("reply", "explain", "by", *Verdict.__struct_fields__))
_MOST_OTHER_FIELDS = 100
_GROUP = "Whether the label is for the message's whole group in the queue. By default, if that goes by this id."
_CONTENT = "From /v1/messages: refuse if the id now means another body."
_SEEN = "From a card's stored: refuse if somebody else has given the id another label since this time."


class Item(Struct):
    """A message. One of text, mail and features is needed."""

    text: str | None = None
    mail: Annotated[str, Meta(description="A raw mail. If it is not UTF-8, send it as message/rfc822.")] | None = None
    features: dict[str, Scalar] | None = None
    id: str | int | None = None
    model: str | None = None
    recipient: str | None = None
    author: str | int | None = None

    def message(self, raw: bytes | None) -> Message:
        mail = raw if self.mail is None else self.mail.encode(errors="surrogatepass")
        identity, author = (None if each is None else str(each) for each in (self.id, self.author))
        return Message(self.text, mail, self.features, identity, self.recipient, author)


class Question(Item):
    """A message to classify. One of text, mail and features is needed."""

    explain: bool | Literal[0, 1, "0", "1", "true", "false"] | None = None


class Feedback(Item):
    """A label for a message, which is named by its id, its body, or both."""

    label: str | int | None = None
    action: Annotated[str, Meta(description="learn, the default, or forget.")] | None = None
    group: Annotated[bool | Literal[0, 1, "0", "1", "true", "false"], Meta(description=_GROUP)] | None = None
    content: Annotated[str, Meta(description=_CONTENT)] | None = None
    seen: Annotated[float, Meta(description=_SEEN)] | None = None
    undoable: Annotated[bool, Meta(description="Answer with a ticket for undo.")] = False
    undo: Annotated[str, Meta(description="Such a ticket, in place of all other fields.")] | None = None


class Learnt(Struct, omit_defaults=True):
    id: str
    outcome: Outcome
    undo: str | None = None


class Problem(Struct):
    error: str


T = TypeVar("T", bound=Item)
Q = TypeVar("Q", bound=Struct)
R = TypeVar("R")


class Received(NamedTuple):
    items: list[Any]
    mail: bytes | None
    is_list: bool
    defaults: dict[str, Any]
    """The query's fields, which hold for every item."""
    payload: Payload

    def item(self, place: int, kind: type[T]) -> T:
        if isinstance(given := self.items[place], dict):
            given = self.defaults | given if self.defaults else given
            _check_names(given, kind)
        try:
            return msgspec.convert(given, kind)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise InputError(well_formed(f"A field is not valid: {error}.")) from None

    def part(self, start: int, kind: type[T], read: Callable[[T, Message], R]) -> list[R | InputError]:
        """As many items from ``start`` on as are a moment's work."""
        part, weight = list[R | InputError](), 0
        while weight < _PART_WEIGHT and start + len(part) < len(self.items):
            try:
                item = self.item(start + len(part), kind)
                message = item.message(self.mail)
                weight += message.size + len(str(message.features))
                part.append(read(item, message))
            except InputError as error:
                part.append(InputError(str(error)))  # a new one, whose traceback holds no body
            weight += _ITEM_WEIGHT
        return part


@contextlib.asynccontextmanager
async def receive(request: Request, kind: type[Item]) -> AsyncIterator[Received]:
    """Large requests of its size wait until the block ends."""
    is_mail = request.headers.get("content-type", "").lower().startswith(MAIL_TYPE)
    limit, query_bytes = limits.MESSAGE_BYTES if is_mail else _JSON_BYTES, len(request.scope["query_string"])
    data = await _body(request, limit)
    if (encoding := request.headers.get("content-encoding", "identity").lower()) not in ("identity", "gzip", "deflate"):
        raise InputError("Content-Encoding must be gzip or deflate, or be left out.")
    _check_names(query := dict(request.query_params) if query_bytes else {}, kind)

    def weigh(body: bytes) -> int:
        return len(body) if is_mail else len(body) + body.count(b"{") * (_ITEM_WEIGHT + query_bytes)

    async with request.scope["guard"].unpacked(data, encoding != "identity", limit, weigh) as payload:
        yield await payload.run(partial(_parse, payload, is_mail, query))


async def json_body(request: Request, kind: type[Q]) -> Q:
    try:
        return msgspec.json.decode(await _body(request, _SMALL_JSON_BYTES), type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(well_formed(f"The body is not valid: {error}.")) from None


def query(request: Request, kind: type[Q]) -> Q:
    _check_names(given := dict(request.query_params), kind)
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"A parameter is not valid: {error}.") from None


def _check_names(given: Mapping[str, object], kind: type[Struct]) -> None:
    """Feedback changes a model, so it takes no unknown field. Elsewhere only a likely slip is refused."""
    others = (name for name in given if name not in kind.__struct_fields__ and name not in _STREAM_FIELDS)
    for name in islice(others, _MOST_OTHER_FIELDS):
        meant = _nearest(name[:64], kind)
        if meant in given or (meant == "mail" and "text" in given):
            meant = None
        if meant or kind is Feedback:
            mend = f"Send it as {meant}, or leave it out." if meant else "Leave it out."
            raise InputError(f"There is no field {name[:64]!r}. {mend}")


@lru_cache(maxsize=1024)
def _nearest(name: str, kind: type[Struct]) -> str | None:
    return next(iter(difflib.get_close_matches(name.strip().lower(), kind.__struct_fields__, 1, 0.75)), None)


def _parse(payload: Payload, is_mail: bool, query: dict[str, Any]) -> Received:
    if not is_mail and _has_too_many_containers(payload.body):
        raise InputError(f"The body has more objects and lists than the limit of {_MOST_CONTAINERS:,}. Split it.")
    try:
        query |= {name: json.loads(query[name]) for name in ("features", "seen", "undoable") if name in query}
        # The standard parser, because JavaScript writes lone surrogates when it cuts a string.
        given = {} if is_mail else json.loads(payload.body.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid JSON: {error}. Raw mail needs Content-Type: {MAIL_TYPE}.") from None
    if (is_list := isinstance(given, list)) and len(given) > MOST_ITEMS:
        raise InputError(f"The list has {len(given):,} items, and the limit is {MOST_ITEMS:,}. Split it.")
    defaults = {name: value for name, value in query.items() if name not in ("text", "mail")}
    return Received(list(given) if is_list else [given], payload.body if is_mail else None, is_list, defaults, payload)


def _has_too_many_containers(body: bytes) -> bool:
    if len(body) <= _MOST_CONTAINERS or body.count(b"[") + body.count(b"{") <= _MOST_CONTAINERS:
        return False
    found = _STRING_OR_CONTAINER.finditer(body.replace(b"\\\\", b"").replace(b'\\"', b""))
    return any(islice((each for each in found if each[1]), _MOST_CONTAINERS, None))


async def _body(request: Request, limit: int) -> bytes:
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLargeError(limit)
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise TooLargeError(limit)
    return b"".join(chunks)
