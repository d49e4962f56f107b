"""Read: one piece of feedback, checked; and what comes of it."""

from msgspec import Struct

from spamd.errors import InputError
from spamd.message.document import Message
from spamd.message.identity import checked_id, id_bytes
from spamd.results import Outcome
from spamd.store.body import Body
from spamd.store.model.examples import Example
from spamd.store.streams.retained import LATEST

UNKNOWN_ID = "No retained message or learnt example has this id. Send the text, mail or features too."
OTHER_MESSAGE = "This id now means another message. Look at it again."


class Undo(Struct, array_like=True):
    """What one piece of feedback did."""

    before: Example | None
    made_at: int | None
    """The time of the example that it left, if it left one."""
    given_at: int


class Effect(Struct, gc=False):
    outcome: Outcome
    undo: Undo | None = None


class Feedback(Struct, gc=False, frozen=True):
    id: bytes
    label: str | None
    """None to forget."""
    body: Body | None = None
    recipient: bytes = b""
    entry: str = ""
    """Its id in a feedback stream, if it came by one."""
    expected: str | None = None
    """The content that its sender saw under this id."""
    undoes: Undo | None = None
    """In place of a label."""
    retained: tuple[int, Body] | None = None
    """The position of the retained message with its id, and the body to learn."""
    is_scored: bool = False
    """Whether a message with its id has had a verdict, or is about to."""
    by: str = ""
    group: bool | None = None
    """Whether it is for the message's whole group. By default it is if the group goes by this id."""
    seen: float | None = None
    """When its sender last saw what is stored for this id, in seconds by Redis' clock."""
    report: Body | None = None
    """Its body, if that forwards mail, and so depends on the label."""
    sent: int = LATEST
    """Its entry's time, in milliseconds."""

    @property
    def needs_body(self) -> bool:
        return bool(self.label) and not self.body

    @classmethod
    def of(cls, message: Message, label: str | None, by: str = "", group: bool | None = None) -> "Feedback":
        identity = id_bytes(message.id) if message.id else b""
        recipient = id_bytes(message.recipient, "recipient") if message.recipient else b""
        return cls.named(identity, recipient, message, label, "", by, group)

    @classmethod
    def named(
        cls,
        identity: bytes,
        recipient: bytes,
        message: Message,
        label: str | None,
        entry: str,
        by: str,
        group: bool | None,
    ) -> "Feedback":
        """Only the message's body and author are used."""
        body = Body.of(message) if message.has_body else None
        if identity:
            checked_id(identity)
        elif body:
            identity = body.content.encode()
        else:
            raise InputError("The feedback names no message. Send an id, or text, mail or features.")
        recipient = recipient and checked_id(recipient, "recipient")
        by = by and id_bytes(by, "by").decode(errors="replace")
        sent = int(entry.partition("-")[0]) if entry else LATEST
        return cls(identity, label, body, recipient, entry, by=by, group=group, sent=sent)
