"""What a message goes by: its id, or else its content."""

import hashlib
import json

from spamd import limits
from spamd.errors import InputError
from spamd.message.document import Message, checked_values, mail_reader

_BLOCK = 2**18


def content_id(message: Message) -> str:
    """The identity of a message without an id."""
    digest = hashlib.sha256()
    if message.mail is not None:
        digest.update(b"m")
        for block in mail_reader().lasting_content(message.mail):
            digest.update(block)
    elif message.text is not None:
        digest.update(b"t")
        for at in range(0, len(message.text), _BLOCK):
            digest.update(message.text[at : at + _BLOCK].encode("utf-8", "surrogatepass"))
    if message.features:
        digest.update(b"\xff" + json.dumps(checked_values(message.features), sort_keys=True).encode())
    return "#" + digest.hexdigest()[:24]


def id_bytes(identity: str, field: str = "id") -> bytes:
    try:
        encoded = identity.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise InputError(f"The {field} holds a lone surrogate. Send valid Unicode.") from None
    return checked_id(encoded, field)


def checked_id(identity: bytes, field: str = "id") -> bytes:
    if len(identity) > limits.ID_BYTES:
        raise InputError(f"The {field} has {len(identity):,} bytes, and the limit is {limits.ID_BYTES:,}. Shorten it.")
    return identity
