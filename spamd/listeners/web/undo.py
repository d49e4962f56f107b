"""Tickets that put back the example which a label replaced. The client keeps them, so they are signed."""

import base64
import hmac

import msgspec

from spamd.engine.learn.feedback import Effect, Feedback, Undo
from spamd.errors import InputError

_Ticket = tuple[str, bytes, bytes, Undo]
_SIGNATURE_BYTES = 32


def _signature(secret: str, packed: bytes) -> bytes:
    return hmac.digest(secret.encode(), b"undo" + packed, "sha256")


def ticket(secret: str, model: str, feedback: Feedback, learnt: Effect) -> str:
    packed = msgspec.msgpack.encode((model, feedback.id, feedback.recipient, learnt.undo))
    return base64.b64encode(_signature(secret, packed) + packed).decode()


def redeem(secret: str, given: str) -> tuple[str, Feedback]:
    """The model, and the feedback that restores it."""
    try:
        signed = base64.b64decode(given)
    except ValueError:
        signed = b""
    signature, packed = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
    if not hmac.compare_digest(signature, _signature(secret, packed)):
        raise InputError("undo is not a ticket that was given under this token.")
    model, identity, recipient, undo = msgspec.msgpack.decode(packed, type=_Ticket)
    return model, Feedback(identity, None, None, recipient, undoes=undo)
