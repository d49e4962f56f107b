"""Tickets that put back the example which a label replaced. The client keeps them, so they are signed."""

import base64
import hmac

import msgspec

from spamd.engine.lessons import Lesson, Undo
from spamd.errors import InputError

_Ticket = tuple[str, bytes, bytes, Undo]
_SIGNATURE_BYTES = 32


def _signature(secret: str, packed: bytes) -> bytes:
    return hmac.digest(secret.encode(), b"undo" + packed, "sha256")


def ticket(secret: str, model: str, lesson: Lesson) -> str:
    packed = msgspec.msgpack.encode((model, lesson.id, lesson.recipient, lesson.did))
    return base64.b64encode(_signature(secret, packed) + packed).decode()


def redeem(secret: str, given: str) -> tuple[str, Lesson]:
    """The model, and the lesson that restores it."""
    try:
        signed = base64.b64decode(given)
    except ValueError:
        signed = b""
    signature, packed = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
    if not hmac.compare_digest(signature, _signature(secret, packed)):
        raise InputError("undo is not a ticket that was given under this token.")
    model, identity, recipient, undo = msgspec.msgpack.decode(packed, type=_Ticket)
    return model, Lesson(identity, None, None, recipient, undoes=undo)
