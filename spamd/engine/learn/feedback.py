"""One piece of feedback, checked and ready to learn."""

import msgspec
from msgspec import Struct

from spamd.errors import InputError
from spamd.features.document import Document, Message, checked_id, content_id, id_bytes, read, well_formed
from spamd.store.examples import Example, pack
from spamd.store.streams import LATEST


class Body(Struct, gc=False):
    content: str
    packed: bytes
    document: Document | None = None
    """What is packed, if it is at hand."""
    owner: bytes = b""
    """A retained message's recipient."""

    @classmethod
    def of(cls, message: Message) -> "Body":
        document = cls.document_of(message)
        return cls(content_id(message), pack(document), document)

    @staticmethod
    def document_of(message: Message) -> Document:
        """Fit to be stored. Counts come from the stored document, so that subtracting it is exact."""
        document = read(message.text, message.mail, message.features)
        document.text = well_formed(document.text)
        if document.envelope or document.subject:
            document.subject, document.envelope = well_formed(document.subject), well_formed(document.envelope)
        return document

    @staticmethod
    def for_retention(content: str, document: Document) -> bytes:
        """Not compressed, since few messages are ever labelled."""
        return msgspec.msgpack.encode((content, document))

    @classmethod
    def from_retention(cls, retained: bytes) -> "Body":
        content, document = msgspec.msgpack.decode(retained, type=tuple[str, Document])
        return cls(content, pack(document), document)


class Undo(Struct, array_like=True):
    """What one piece of feedback did."""

    before: Example | None
    made_at: int | None
    """The time of the example that it left, if it left one."""
    given_at: int


class Lesson(Struct, gc=False):
    id: bytes
    label: str | None
    """None to forget."""
    body: Body | None = None
    recipient: bytes = b""
    entry: str = ""
    """Its id in a feedback stream, if it came by one."""
    sent: int = LATEST
    """When it was sent, in milliseconds."""
    retained: tuple[int, Body] | None = None
    """For a lesson without a body: when the retained message with its id was added, and its body."""
    expected: str | None = None
    """The content that its sender saw under this id."""
    undoes: Undo | None = None
    """In place of a label."""
    did: Undo | None = None
    """Once it is applied."""

    @classmethod
    def of(cls, message: Message, label: str | None) -> "Lesson":
        return cls.named(id_bytes(message.id or ""), id_bytes(message.recipient or "", "recipient"), message, label)

    @classmethod
    def named(cls, identity: bytes, recipient: bytes, message: Message, label: str | None) -> "Lesson":
        """Only the message's body is used."""
        body = Body.of(message) if message.has_body else None
        if not identity:
            if body is None:
                raise InputError("The feedback names no message. Send an id, or text, mail or features.")
            identity = body.content.encode()
        return cls(checked_id(identity), label, body, recipient and checked_id(recipient, "recipient"))
