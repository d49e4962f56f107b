"""Reading a request's body into the contract's fields."""

import json
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request

from spamd import limits
from spamd.errors import InputError
from spamd.features.document import Message, Scalar, well_formed
from spamd.listeners.guard import TooLargeError, inflate
from spamd.results import Outcome

MAIL_TYPE = "message/rfc822"
MOST_ITEMS = 10_000
_JSON_BYTES = 16 * 2**20


class Item(Struct):
    """A message. One of text, mail and features is needed."""

    text: str | None = None
    mail: Annotated[str, Meta(description="A raw mail. If it is not UTF-8, send it as message/rfc822.")] | None = None
    features: dict[str, Scalar] | None = None
    id: str | int | None = None
    model: str | None = None
    recipient: str | None = None

    def message(self, raw: bytes | None) -> Message:
        mail = raw if self.mail is None else self.mail.encode(errors="surrogatepass")
        return Message(self.text, mail, self.features, None if self.id is None else str(self.id), self.recipient)


class Question(Item):
    """A message to classify. One of text, mail and features is needed."""

    explain: bool | Literal[0, 1, "0", "1", "true", "false"] | None = None


class Feedback(Item):
    """A label for a message, which is named by its id, its body, or both."""

    label: str | int | None = None
    action: Annotated[str, Meta(description="learn, the default, or forget.")] | None = None
    content: Annotated[str, Meta(description="From /v1/messages: refuse if the id now means another body.")] | None = (
        None
    )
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


class Sent(NamedTuple):
    items: list[Any]
    mail: bytes | None
    is_list: bool
    defaults: dict[str, Any]
    """The query's fields, which hold for every item."""

    def item(self, place: int, kind: type[T]) -> T:
        given = self.items[place]
        try:
            return msgspec.convert(self.defaults | given if self.defaults and isinstance(given, dict) else given, kind)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise InputError(well_formed(f"A field is not valid: {error}.")) from None


async def receive(request: Request) -> Sent:
    is_mail = request.headers.get("content-type", "").lower().startswith(MAIL_TYPE)
    body = await _body(request, limits.MESSAGE_BYTES if is_mail else _JSON_BYTES)
    query: dict[str, Any] = dict(request.query_params) if request.scope["query_string"] else {}
    try:
        query |= {name: json.loads(query[name]) for name in ("features", "undoable") if name in query}
        # The standard parser, because JavaScript writes lone surrogates when it cuts a string.
        given = {} if is_mail else json.loads(body.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid JSON: {error}. Raw mail needs Content-Type: {MAIL_TYPE}.") from None
    if (is_list := isinstance(given, list)) and len(given) > MOST_ITEMS:
        raise InputError(f"The list has {len(given):,} items, and the limit is {MOST_ITEMS:,}. Split it.")
    defaults = {name: value for name, value in query.items() if name not in ("text", "mail")}
    return Sent(list(given) if is_list else [given], body if is_mail else None, is_list, defaults)


def query(request: Request, kind: type[Q]) -> Q:
    try:
        return msgspec.convert(dict(request.query_params), kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"A parameter is not valid: {error}.") from None


async def _body(request: Request, limit: int) -> bytes:
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLargeError(limit)
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise TooLargeError(limit)
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise InputError("Content-Encoding must be gzip or deflate, or be left out.")
    return b"".join(chunks) if encoding == "identity" else inflate(b"".join(chunks), limit)
