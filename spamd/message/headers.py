"""A block of header fields. Compiled, since patterns spent more on a mail's headers than on all its words."""

import re
from collections.abc import Mapping
from functools import reduce

import numpy as np
from msgspec import Struct

from spamd import limits
from spamd.compiled import Indices, compiled, inner

NAME, NAME_START, NAME_END, START, END = range(5)
"""The columns of a field: its name's number, and the spans of its name and its value."""

_BLANK_LINE = re.compile(rb"\n\r?\n")
_FIELD_START = re.compile(rb"\n[\w-]++:(?!//)")
_AFTER_STRAY_LINE = 16 * 2**10
_NAME_BYTES = 100
_FACTOR, _MASK = 16_777_619, 2**31 - 1
_TAB, _NEWLINE, _SPACE, _COLON, _QUOTE = b"\t\n :>"
_CONTENT = b"content-type", b"content-disposition", b"content-transfer-encoding"
_FROM = tuple(b"From ")


def number(name: bytes) -> int:
    """Of a name in lower case, as the loops below work it out."""
    return reduce(lambda sofar, byte: (sofar * _FACTOR + byte) & _MASK, name, 0)


class Headers(Struct, gc=False):
    block: bytes
    fields: Indices

    @classmethod
    def of(cls, block: bytes) -> "Headers":
        return cls(block, _fields(block, 0, len(block), True)[0])

    def first(self, name: bytes) -> bytes:
        """The value, or nothing. The name is in lower case."""
        start, end = _first(self.block, self.fields, name)
        return self.block[start:end]

    def of_content(self) -> tuple[bytes, bytes, bytes]:
        """The first type, disposition and transfer encoding. One call of a loop costs more than its search."""
        block, (a, b, c, d, e, f) = self.block, _of_content(self.block, self.fields, *_CONTENT)
        return block[a:b], block[c:d], block[e:f]

    def items(self, names: Mapping[int, bytes] | None = None) -> list[tuple[bytes, bytes]]:
        """With the names in lower case. ``names`` are the only ones wanted, by their numbers."""
        rows = [row for row in self.fields.tolist() if names is None or row[NAME] in names]
        found = [(self.block[a:b].lower(), self.block[start:end]) for _, a, b, start, end in rows]
        return found if names is None else [each for each in found if each[0] in names.values()]


def split_headers(raw: bytes, start: int = 0) -> tuple[Headers, int]:
    """The header fields at ``start``, and the offset of the body."""
    stop = start + limits.HEADER_BYTES
    fields, end = _fields(raw, start, min(stop, len(raw)), False)
    # The block ends at the limit, or before a name that the limit cuts.
    if end > stop - _NAME_BYTES and (blank := _BLANK_LINE.search(raw, end - 1)) and blank.start() > stop - _NAME_BYTES:
        half = limits.HEADER_BYTES // 2
        block, body = raw[start : start + half] + b"\n" + raw[blank.start() - half : blank.start()], blank.end()
    elif raw.startswith((b"\n", b"\r\n"), end):
        return Headers(raw[start:end], fields), raw.index(b"\n", end) + 1
    elif (
        end > start
        and (blank := _BLANK_LINE.search(raw, end - 1, end + _AFTER_STRAY_LINE))
        and raw.find(b"\n--", end - 1, blank.start()) < 0
        and _FIELD_START.search(raw, end, blank.start())
    ):
        block, body = raw[start : blank.start()], blank.end()  # a stray line among the headers
    else:
        return Headers(raw[start:end], fields), end
    return Headers.of(block), body


@compiled
def _fields(raw: bytes, first: int, stop: int, past_strays: bool) -> tuple[Indices, int]:
    """Those of the block from ``first``, and its end: the first line that is no field, continuation or separator."""
    fields, count, at, in_field = np.empty((max(stop - first, 0) // 3 + 1, 5), np.int32), 0, first, False
    while at < stop:
        name, name_end, start = _name(raw, at, stop)
        end = _line_end(raw, name_end, stop)
        if start:
            while start < stop and raw[start] in (_SPACE, _TAB):
                start += 1
            fields[count, NAME], fields[count, NAME_START], fields[count, NAME_END] = name, at - first, name_end - first
            fields[count, START], count, in_field = start - first, count + 1, True
        elif raw[at] not in (_SPACE, _TAB):
            if not past_strays and (end == stop or not _is_separator(raw, at, stop)):
                break
            in_field = False
        if in_field:
            fields[count - 1, END] = end - first
        at = min(end + 1, stop)
    return fields[:count].copy(), at  # the room was for all that follows


@inner
def _is_separator(raw: bytes, at: int, stop: int) -> bool:
    """Of an mbox."""
    at += raw[at] == _QUOTE
    for letter in _FROM:
        if at >= stop or raw[at] != letter:
            return False
        at += 1
    return True


@inner
def _name(raw: bytes, start: int, stop: int) -> tuple[int, int, int]:
    """Its number, its end, and what follows its colon; or 0 for that if the line starts no field."""
    name, at = 0, start
    while at < stop and _SPACE < raw[np.uint32(at)] < 127 and raw[np.uint32(at)] != _COLON:
        byte, at = raw[np.uint32(at)], at + 1  # unsigned: Numba then skips its test for a negative index
        name = (name * _FACTOR + byte + (32 if 65 <= byte <= 90 else 0)) & _MASK
    end = at
    while at < stop and raw[at] in (_SPACE, _TAB):
        at += 1
    return name, end, at + 1 if start < end and at < stop and raw[at] == _COLON else 0


@inner
def _line_end(raw: bytes, at: int, stop: int) -> int:
    while at < stop and raw[np.uint32(at)] != _NEWLINE:
        at += 1
    return at


@compiled
def _of_content(block: bytes, fields: Indices, one: bytes, two: bytes, three: bytes) -> tuple[int, ...]:
    return _first(block, fields, one) + _first(block, fields, two) + _first(block, fields, three)


@compiled
def _first(block: bytes, fields: Indices, name: bytes) -> tuple[int, int]:
    """By its letters, since a sender can make up a name with the same number."""
    for row in range(len(fields)):
        start = fields[row, NAME_START]
        if fields[row, NAME_END] - start == len(name):
            same = 0
            while same < len(name) and block[start + same] | 32 == name[same]:
                same += 1
            if same == len(name):
                return fields[row, START], fields[row, END]
    return 0, 0
