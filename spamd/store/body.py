"""A message's body as it is retained and learnt."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spamd.message.document import Document, Message, read, well_formed
from spamd.message.fields import body_of, message_of
from spamd.message.identity import content_id
from spamd.store.model.examples import pack
from spamd.store.streams.retained import Retained

_retained = msgspec.msgpack.Decoder(tuple[str, Document]).decode


class Body(Struct, gc=False, frozen=True):
    content: str
    packed: bytes
    document: Document
    """What is packed."""
    owner: bytes = b""
    """A retained message's recipient."""

    @classmethod
    def of(cls, message: Message, owner: bytes = b"") -> "Body":
        document = storable(message)
        return cls(content_id(message), pack(document), document, owner)

    @classmethod
    def of_retained(cls, found: Retained) -> "Body":
        if not found.by_listener:
            return cls.of(message_of(found.fields), found.recipient)
        content, document = _retained(found.fields[b"document"])
        return cls(content, pack(document), document, found.recipient)

    def by_author(self, author: str) -> "Body":
        document = replace(self.document, author=author)
        return Body(self.content, pack(document), document, self.owner)


def document_of(found: Retained) -> Document:
    """Quicker than its body, which is also identified and packed."""
    return _retained(found.fields[b"document"])[1] if found.by_listener else read(*body_of(found.fields))


def storable(message: Message) -> Document:
    """Counts come from the stored document, so that subtracting it is exact."""
    document = read(message.text, message.mail, message.features, message.author, with_forwarded=True)
    for each in document, *document.forwarded:
        each.text = well_formed(each.text)
        if each.envelope or each.subject:
            each.subject, each.envelope = well_formed(each.subject), well_formed(each.envelope)
    return document


def for_retention(content: str, document: Document) -> bytes:
    """Not compressed, since few messages are ever labelled."""
    return msgspec.msgpack.encode((content, document))
