"""Reading a request's body into the contract's fields."""

import json
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request

from spamd import limits
from spamd.errors import InputError
from spamd.features.document import Message, Scalar
from spamd.listeners.guard import TooLargeError, inflate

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
        if self.recipient:
            raise InputError("Personal labels are not supported. Leave out recipient.")
        mail = raw if self.mail is None else self.mail.encode(errors="surrogatepass")
        return Message(self.text, mail, self.features, None if self.id is None else str(self.id))


class Question(Item):
    """A message to classify. One of text, mail and features is needed."""

    explain: bool | Literal[0, 1, "0", "1", "true", "false"] | None = None


class Feedback(Item):
    """A label for a message, which is named by its id, its body, or both."""

    label: str | int | None = None
    action: Literal["learn", "forget"] | None = None


class Learnt(Struct):
    id: str
    outcome: Literal["learned", "relabelled", "unchanged", "forgotten"]


class Problem(Struct):
    error: str


T = TypeVar("T", bound=Item)
Q = TypeVar("Q", bound=Struct)


async def items(request: Request, kind: type[T]) -> tuple[list[T], bytes | None, bool]:
    """The items, the raw mail if the body is one, and whether a list was sent."""
    headers = request.headers
    is_mail = headers.get("content-type", "").lower().startswith(MAIL_TYPE)
    body = await _body(request, limits.MESSAGE_BYTES if is_mail else _JSON_BYTES)
    try:
        if is_mail:
            fields = {name: value for name, value in request.query_params.items() if name not in ("text", "mail")}
            return [msgspec.convert(fields, kind)], body, False
        # The standard parser, because JavaScript writes lone surrogates when it cuts a string.
        given = json.loads(body.decode("utf-8-sig", "replace"))
        if not isinstance(given, list):
            return [msgspec.convert(given, kind)], None, False
        if len(given) > MOST_ITEMS:
            raise InputError(f"The list has {len(given):,} items, and the limit is {MOST_ITEMS:,}. Split it.")
        return msgspec.convert(given, list[kind]), None, True  # type: ignore[valid-type]
    except InputError:
        raise
    except msgspec.ValidationError as error:
        raise InputError(f"A field is not valid: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not valid JSON: {error}. Raw mail needs Content-Type: {MAIL_TYPE}.") from None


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
