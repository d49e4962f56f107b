"""Split raw mail into its parts, however broken it is.

The standard library's parser is ten times too slow for a filter, and the fast parsers refuse the
malformed mail that spam is full of. This one makes a single pass without recursion and never fails.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from spamd import limits
from spamd.message.decoding import decode_header, decode_transfer, parameters_of
from spamd.message.headers import Headers, split_headers

_Description = tuple[str, bytes, str, bytes, bytes]
_Multipart = tuple[str, int]
"""Its parts' default type, and its place."""

_LEAD_IN = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:[\r\n]++(?=From |(?i:from|to|date|subject|received|return-path|delivered-to|"
    rb"message-id|mime-version|content-type|x-[\w-]++):))?"
)
_LITERAL_BOUNDARY = re.compile(rb'boundary=(?:"([^"]++)|([^;\s]++))', re.I)
_MEDIA_TYPE = re.compile(rb"[\w.+-]{1,60}/[\w.+-]{1,100}")
# Delimiters, headers, and the content of parts that hold no text.
_NO_TEXT = re.compile(
    rb"(?>\s++|--[^\n]*+|(?i:content-type:\s*+(?!text|message))(?>[^\n]*+\n(?!--))*+[^\n]*+"
    rb"|[\w-]++:(?!//)[^\n]*+(?>\n[ \t][^\n]*+)*+)*+"
)
_UP_TO_LAST_PART = re.compile(rb".*\n--[^\n]*+(?<!--)(?<!--\r)\n(?=\s{0,99}+[^-\s])", re.S)
_SALVAGED_HEADER_BYTES = 1000
_REMEMBERED_BYTES = 100
_DELIMITER_BYTES = 256
_FILENAME_BYTES = 2000
MESSAGES = ("message/rfc822", "message/global")
_ENCODINGS = (b"base64", b"quoted-printable")


class Part(Struct, gc=False):
    """One node of a mail. ``start`` and ``end`` delimit its own content in ``source``."""

    headers: Headers
    media_type: str
    charset: bytes
    filename: str
    encoding: bytes
    source: bytes
    start: int
    end: int
    parent: int = -1
    """The place of the part that holds it, unless that is encoded or was given up."""

    def contents(self, most: int) -> list[bytes]:
        """The content without its transfer encoding. Past ``most`` encoded bytes, its start and its end."""
        source, start, end = self.source, self.start, self.end
        if end - start <= most:
            return [decode_transfer(source[start:end], self.encoding)]
        tail = end - most // 2
        breaks = sum(source.count(each, start, tail) for each in b"\r\n") if self.encoding == b"base64" else 0
        tail += (start + breaks - tail) % 8  # in step with base64 and with UTF-16
        return [decode_transfer(each, self.encoding) for each in (source[start : start + most // 2], source[tail:end])]


def parts(raw: bytes) -> Iterator[Part]:
    """The mail itself, then each part and nested message in order. Encoded messages come last."""
    reader, waiting, budget = _Reader(), [raw], limits.ENCODED_MESSAGE_BYTES
    while waiting:
        for part in reader.parts(waiting.pop(0)):
            if part.media_type not in MESSAGES or part.start == part.end:
                yield part
            elif budget > 0 and not reader.is_spent:
                budget -= min(part.end - part.start, limits.PART_BYTES)
                waiting.append(b"\n".join(part.contents(limits.PART_BYTES)))
                yield part
            else:
                yield replace(part, media_type="text/plain")


def headers_start(raw: bytes) -> int:
    """After a byte order mark, or the empty lines that scripts put before a mail."""
    return _LEAD_IN.match(raw).end()  # type: ignore[union-attr]


class _Reader:
    """Holds what is left of the limits, which all messages within one mail share."""

    def __init__(self) -> None:
        self._parts, self._dashed_lines = limits.MIME_PARTS, limits.DASHED_LINES
        self._header_bytes = limits.HEADER_BYTES_PER_MAIL

    @property
    def is_spent(self) -> bool:
        return self._parts <= 0 or self._dashed_lines <= 0 or self._header_bytes <= 0

    def parts(self, raw: bytes) -> Iterator[Part]:
        delimiters: dict[bytes, _Multipart] = {}  # from the outermost inwards
        position, default_type, next_parent = headers_start(raw), "text/plain", -1
        while True:
            headers, start = split_headers(raw, position)
            place, parent = limits.MIME_PARTS - self._parts, next_parent
            self._parts -= 1
            self._header_bytes -= start - position
            media_type, charset, filename, encoding, boundary = _describe(headers, default_type)
            if media_type in MESSAGES and encoding not in _ENCODINGS:
                end, position, default_type, next_parent = start, start, "text/plain", place
            else:
                if is_multipart := media_type.startswith("multipart/"):
                    inner_type = "message/rfc822" if media_type == "multipart/digest" else "text/plain"
                    if boundary:
                        delimiters[_delimiter(boundary)] = inner_type, place
                end, position, met = self._next_delimiter(raw, start, delimiters)
                # Some mail readers know no escapes or comments, and show the parts that they find without.
                if is_multipart and not met and (literal := _literal_boundary(headers)):
                    delimiters[_delimiter(literal)] = inner_type, place
                    end, position, met = self._next_delimiter(raw, start, delimiters)
                # Nobody sees what follows a closing delimiter, unless no part came before it.
                while met and not is_multipart and met not in delimiters and met[:-2] in delimiters:
                    _, position, met = self._next_delimiter(raw, position, delimiters)
                default_type, next_parent = delimiters.get(met, ("text/plain", -1))
            yield Part(headers, media_type, charset, filename, encoding, raw, start, end, parent)
            if position >= len(raw):
                return
            if self.is_spent:
                yield from self._salvage(raw, position)
                return

    def _next_delimiter(self, raw: bytes, start: int, delimiters: dict[bytes, _Multipart]) -> tuple[int, int, bytes]:
        """Where the content at ``start`` ends, where the next part begins, and the delimiter between them."""
        at = max(start - 1, 0)
        while delimiters and (at := raw.find(b"\n--", at) + 1):
            self._dashed_lines -= 1
            line = raw[at : at + _DELIMITER_BYTES].partition(b"\n")[0].rstrip()
            name = line if line in delimiters else line.removesuffix(b"--")
            if name in delimiters or self._dashed_lines <= 0:
                while name in delimiters and next(reversed(delimiters)) != name:
                    delimiters.popitem()  # the multiparts within have ended, so their delimiters are text again
                end = at - 2 if raw.endswith(b"\r\n", 0, at) else at - 1
                return max(end, start), raw.find(b"\n", at) + 1 or len(raw), line if self._dashed_lines > 0 else b""
        return len(raw), len(raw), b""

    def _salvage(self, raw: bytes, position: int) -> Iterator[Part]:
        """As many texts again as there were parts, and the last one. Any dashed line counts as a delimiter.

        A pattern skips the structure far faster than it could be parsed, so no heap of it hides what follows.
        """
        stop = min(position + limits.SKIPPED_BYTES, len(raw))
        while position < stop and self._parts > -limits.MIME_PARTS:
            self._parts -= 1
            yield (part := _next_text(raw, position, stop))
            position = part.end
        if last := _UP_TO_LAST_PART.match(raw, max(position, len(raw) - limits.SKIPPED_BYTES)):
            yield _next_text(raw, last.end(), len(raw))


def _delimiter(boundary: bytes) -> bytes:
    return (b"--" + boundary)[:_DELIMITER_BYTES].rstrip()


def _literal_boundary(headers: Headers) -> bytes:
    found = _LITERAL_BOUNDARY.search(headers.first(b"content-type"))
    return found[1] or found[2] if found else b""


def _next_text(raw: bytes, position: int, stop: int) -> Part:
    start = _NO_TEXT.match(raw, position, stop).end()  # type: ignore[union-attr]
    block = raw[position:start].rstrip()[-_SALVAGED_HEADER_BYTES:].rpartition(b"\n--")[2]
    headers = Headers(block, Headers.of(block).fields[::-1].copy())  # of nested messages, the innermost has the text
    media_type, charset, filename, encoding, _ = _describe(headers, "text/plain")
    media_type = "text/plain" if media_type in MESSAGES else media_type
    end = raw.find(b"\n--", start)
    return Part(headers, media_type, charset, filename, encoding, raw, start, len(raw) if end < 0 else end)


def _describe(headers: Headers, default_type: str) -> _Description:
    """A part's media type, charset, file name, transfer encoding and boundary."""
    values = headers.of_content()
    is_short = len(values[0]) + len(values[1]) + len(values[2]) < _REMEMBERED_BYTES
    return (_remembered if is_short else _description)(*values, default_type)


def _description(content_type: bytes, disposition: bytes, encoding: bytes, default_type: str) -> _Description:
    content_type, encoding = content_type.lstrip(), encoding.strip().lower()
    parameters = parameters_of(content_type)
    found = _MEDIA_TYPE.match(content_type)
    names = parameters_of(b";" + disposition) | parameters if disposition else parameters
    name = names.get(b"filename") or names.get(b"name")
    if encoding.startswith((b"base64", b"quoted-printable", b'"')):  # mail readers ignore quotes and comments
        encoding = next((known for known in _ENCODINGS if known in encoding), encoding)
    media_type = found[0].decode().lower() if found else default_type
    filename = decode_header(name[-_FILENAME_BYTES:]) if name else ""
    is_mail = media_type.startswith("application/") and filename.lower().endswith(".eml")  # it opens by its name
    return (
        MESSAGES[0] if is_mail else media_type,
        parameters.get(b"charset", b""),
        filename,
        encoding,
        parameters.get(b"boundary", b"").rstrip(),
    )


_remembered = lru_cache(maxsize=1024)(_description)  # most parts have one of a few
