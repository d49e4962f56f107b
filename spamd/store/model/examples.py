"""A learnt example, and its stored form."""

import threading
import zlib
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spamd import limits
from spamd.message.document import Document
from spamd.weight import Weight
from spamd.zstd import zstd

VERSION_BYTES = 8
ONE_MESSAGE = 2**52
"""From here up, a ``current_at`` is no time. It names the message that its id meant then."""
_WORTH_COMPRESSING = 256
_ZSTD, _ZLIB = b"\x28\x78"  # their first bytes, which start no array in MessagePack. Format 1 has zlib.


class Earlier(Struct, gc=False, array_like=True):
    """What an example was before it was replaced. Format 1 has only the label and the time."""

    label: str
    time: int
    weight: Weight | None = None
    content: str = ""
    """Empty, with the fields below, if the body is the one that the example has now."""
    packed: bytes = b""
    current_at: int = 0
    owner: bytes = b""
    by: str = ""


class Example(Struct, gc=False, array_like=True):
    label: str
    weight: Weight
    time: int
    """When it got this label, in microseconds by Redis' clock."""
    content: str
    """The identity of the whole message, of which the document may be a part."""
    packed: bytes
    current_at: int
    """Its body is newer than any message with its id that was added up to this time, in milliseconds."""
    earlier: Sequence[Earlier] = ()
    """The latest last."""
    owner: bytes = b""
    """The recipient of the retained message that gave the body."""
    rehearsed: Sequence[bytes] = ()
    """The examples that were weighed again because this one was learnt."""
    by: str = ""
    """Who gave this label."""
    is_scored: bool = False
    """Whether its message had a verdict, so that a change of its label is a decision."""

    @property
    def first_learnt(self) -> int:
        return self.earlier[0].time if self.earlier else self.time

    @property
    def document(self) -> Document:
        return unpack(self.packed)

    @property
    def versions(self) -> Sequence["Example | Earlier"]:
        return [*self.earlier, self]

    def after(self, old: "Example") -> "Example":
        """This example as the successor of another."""
        earlier = [*old.earlier, Earlier(old.label, old.time, old.weight, by=old.by)]
        if old.content != self.content or old.packed != self.packed:
            body = old.content, old.packed, old.current_at, old.owner
            earlier = [
                each if each.content else Earlier(each.label, each.time, each.weight, *body, each.by)
                for each in earlier
            ]
        while len(earlier) > 2 and len(_encode(earlier)) > limits.EARLIER_BYTES:
            # An undo is least likely to ask for what stood the shortest time.
            del earlier[min(range(1, len(earlier) - 1), key=lambda n: earlier[n + 1].time - earlier[n].time)]
        return replace(self, earlier=earlier, rehearsed=old.rehearsed, is_scored=self.is_scored or old.is_scored)

    def as_it_was(self, place: int) -> "Example":
        """One of ``earlier``, whole."""
        then, older = self.earlier[place], self.earlier[:place]
        body = then if then.content else self
        head = then.label, then.weight or Weight(), then.time
        own = body.content, body.packed, body.current_at
        return Example(*head, *own, older, body.owner, self.rehearsed, then.by, self.is_scored)


_encode = msgspec.msgpack.Encoder().encode
_decode_document = msgspec.msgpack.Decoder(Document).decode
_decode_example = msgspec.msgpack.Decoder(Example).decode


class _Compressor(threading.local):
    """Setting one up takes as long as compressing a mail."""

    def __init__(self) -> None:
        self.compress = zstd.ZstdCompressor(1).compress


_compressor = _Compressor()


def pack(document: Document) -> bytes:
    plain = _encode((document.text,) if document == Document(document.text) else document)
    return plain if len(plain) < _WORTH_COMPRESSING else _compressor.compress(plain, zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(packed: bytes) -> Document:
    first = packed[0]
    return _decode_document(
        zstd.decompress(packed) if first == _ZSTD else zlib.decompress(packed) if first == _ZLIB else packed
    )


def to_record(identity: bytes, example: Example, version: bytes) -> bytes:
    """The random version in front lets a commit check cheaply that nobody replaced the record."""
    return version + _encode(replace(example, content="") if identity == example.content.encode() else example)


def from_record(identity: bytes, record: bytes) -> Example:
    try:
        example = _decode_example(record[VERSION_BYTES:])
    except msgspec.ValidationError:  # format 1, whose weight is a surprise alone
        label, surprise, *rest = msgspec.msgpack.decode(record[VERSION_BYTES:])
        example = msgspec.convert([label, [surprise], *rest], Example)
    example.content = example.content or identity.decode()
    return example


def one_message(position: int) -> int:
    """The ``current_at`` that names the message at this position in its stream."""
    return ONE_MESSAGE + position % ONE_MESSAGE
