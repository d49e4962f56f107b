"""Tickets that put back the example which a label replaced. The client keeps them, so they are signed."""

import base64
import hmac

import msgspec

from spamd.engine.lessons import Body, Lesson
from spamd.errors import InputError

_Undo = tuple[str, bytes, bytes, str | None, Body | None]
_SIGNATURE_BYTES = 32


def ticket(secret: str, model: str, lesson: Lesson) -> str:
    old = lesson.replaced
    undo: _Undo = (
        model,
        lesson.id,
        lesson.recipient,
        old.label if old else None,
        Body(old.content, old.packed) if old else None,
    )
    packed = msgspec.msgpack.encode(undo)
    return base64.b64encode(hmac.digest(secret.encode(), packed, "sha256") + packed).decode()


def redeem(secret: str, given: str) -> tuple[str, Lesson]:
    """The model, and the lesson that restores it."""
    try:
        signed = base64.b64decode(given)
    except ValueError:
        signed = b""
    signature, packed = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
    if not hmac.compare_digest(signature, hmac.digest(secret.encode(), packed, "sha256")):
        raise InputError("undo is not a ticket that was given under this token.")
    model, identity, recipient, label, body = msgspec.msgpack.decode(packed, type=_Undo)
    return model, Lesson(identity, label, body, recipient)
