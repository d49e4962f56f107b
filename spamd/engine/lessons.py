"""One piece of feedback, checked and ready to learn."""

from msgspec import Struct

from spamd.errors import InputError
from spamd.features.document import Message, content_id, id_bytes, read, well_formed
from spamd.store.examples import pack
from spamd.store.streams import LATEST


class Body(Struct, gc=False):
    content: str
    packed: bytes

    @classmethod
    def of(cls, message: Message) -> "Body":
        document = read(message.text, message.mail, message.features)
        # Counts come from the document as it is stored, so that subtracting it is exact.
        for name in ("text", "subject", "envelope"):
            setattr(document, name, well_formed(getattr(document, name)))
        return cls(content_id(message), pack(document))


class Lesson(Struct, gc=False):
    id: bytes
    label: str | None
    """None to forget."""
    body: Body | None = None
    entry: str = ""
    """Its id in a feedback stream, if it came by one."""
    sent: int = LATEST
    """When it was sent, in milliseconds."""
    retained: tuple[int, Body] | None = None
    """For a lesson without a body: when the retained message with its id was added, and its body."""

    @classmethod
    def of(cls, message: Message, label: str | None) -> "Lesson":
        body = Body.of(message) if message.has_body else None
        if message.id:
            return cls(id_bytes(message.id), label, body)
        if body is None:
            raise InputError("The feedback names no message. Send an id, or text, mail or features.")
        return cls(body.content.encode(), label, body)
