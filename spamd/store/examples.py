"""A learnt example, and its stored form."""

import zlib
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from spamd.features.document import Document

VERSION_BYTES = 8
_WORTH_COMPRESSING = 256
_MSGPACK_ARRAY = range(0x90, 0xA0)  # zlib's first byte is never one of these


class Example(Struct, gc=False, array_like=True):
    label: str
    weight: int
    time: int
    """When it got this label, in microseconds by Redis' clock."""
    content: str
    """The identity of the whole message, of which the document may be a part."""
    packed: bytes
    current_at: int
    """Its body is newer than any message with its id that was added up to this time, in milliseconds."""
    earlier: Sequence[tuple[str, int]] = ()
    """The labels it had before, with their times, the latest last."""

    @property
    def document(self) -> Document:
        return unpack(self.packed)


_encode = msgspec.msgpack.Encoder().encode
_decode_document = msgspec.msgpack.Decoder(Document).decode
_decode_example = msgspec.msgpack.Decoder(Example).decode


def pack(document: Document) -> bytes:
    plain = _encode(document)
    return plain if len(plain) < _WORTH_COMPRESSING else zlib.compress(plain, 1)


def unpack(packed: bytes) -> Document:
    return _decode_document(packed if packed[0] in _MSGPACK_ARRAY else zlib.decompress(packed))


def to_record(example: Example, version: bytes) -> bytes:
    """The random version in front lets a commit check cheaply that nobody replaced the record."""
    return version + _encode(example)


def from_record(record: bytes) -> Example:
    return _decode_example(record[VERSION_BYTES:])
