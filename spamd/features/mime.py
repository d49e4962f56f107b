"""Split raw mail into its parts, however broken it is.

The standard library's parser is ten times too slow for a filter, and the fast parsers refuse the
malformed mail that spam is full of. This one makes a single pass without recursion and never fails.
"""

import binascii
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import webencodings

from spamd import limits

Headers = list[tuple[bytes, bytes]]

_HEADER_BLOCK = re.compile(rb"(?:[!-9;-~]++[ \t]*+:[^\n]*+\n?|[ \t][^\n]*+\n?|>?From [^\n]*+\n)*+")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_FIELD = re.compile(rb"^([!-9;-~]++)[ \t]*+:[ \t]*+([^\n]*+(?:\n[ \t][^\n]*+)*+)", re.MULTILINE)
_PARAMETER = re.compile(
    rb"[;\s](boundary|charset|filename|name)(\*\d*+\*?)?\s*+=\s*+(?:\"([^\"]*+)\"?|([^;\s]*+))", re.I
)
_MEDIA_TYPE = re.compile(rb"[\w.+-]{1,60}/[\w.+-]{1,100}")
_ENCODED_WORD = re.compile(rb"=\?([\w.:*-]{1,40})\?([bBqQ])\?([^?]*+)\?=(?:\s++(?==\?))?")
_BASE64_LINES = re.compile(rb"(?:\s*+[A-Za-z0-9+/=]++[ \t\r]*+(?:\n|\Z))*+(?:\s*+[A-Za-z0-9+/]{6,}+=++)?")
_NOT_BASE64 = bytes(set(range(256)) - set(binascii.b2a_base64(bytes(range(256)) * 3)) | set(b"\n"))
# Charsets of mail that the web's Encoding Standard leaves out, or reads as something narrower.
_CODECS = {
    "": "utf-8",
    "us-ascii": "utf-8",
    "utf-7": "utf-7",
    "hz-gb-2312": "hz",
    "iso-2022-kr": "iso2022_kr",
    "gbk": "gb18030",
}


class Part(NamedTuple):
    """One node of a mail. ``start`` and ``end`` delimit its own content in ``source``."""

    headers: Headers
    media_type: str
    charset: bytes
    filename: str
    encoding: bytes
    source: bytes
    start: int
    end: int

    def content(self, most: int) -> bytes:
        """The content without its transfer encoding, from at most ``most`` encoded bytes."""
        return _decode_transfer(self.source[self.start : min(self.end, self.start + most)], self.encoding)


def parts(raw: bytes) -> Iterator[Part]:
    """The mail itself, then each part and nested message in order, up to the limit on parts."""
    delimiters: set[bytes] = set()
    position = 3 if raw.startswith(b"\xef\xbb\xbf") else 0
    default_type = "text/plain"
    waiting: list[bytes] = []
    for _ in range(limits.MIME_PARTS):
        headers, start = split_headers(raw, position)
        fields = dict(reversed(headers))
        content_type = fields.get(b"content-type", b"")
        parameters = _parameters(content_type + b";" + fields.get(b"content-disposition", b""))
        found = _MEDIA_TYPE.match(content_type)
        media_type = found[0].decode().lower() if found else default_type
        encoding = fields.get(b"content-transfer-encoding", b"").strip().lower()
        if media_type.startswith("multipart/") and (boundary := parameters.get(b"boundary", b"").rstrip()):
            delimiters.add(b"--" + boundary)
            default_type = "message/rfc822" if media_type == "multipart/digest" else "text/plain"
        nested = media_type in ("message/rfc822", "message/global")
        inline = nested and encoding not in (b"base64", b"quoted-printable")
        end, position = (start, start) if inline else _next_delimiter(raw, start, delimiters)
        charset = parameters.get(b"charset", b"")
        name = parameters.get(b"filename") or parameters.get(b"name")
        part = Part(headers, media_type, charset, decode_header(name) if name else "", encoding, raw, start, end)
        yield part
        if inline:
            default_type = "text/plain"
            continue
        if nested and len(waiting) < limits.ENCODED_MESSAGES:
            waiting.append(part.content(limits.PART_BYTES))
        if position >= len(raw):
            # Encoded messages come last. Their slots stay taken, which bounds how deep they go.
            raw = next(filter(None, waiting), b"")
            if not raw:
                return
            waiting[waiting.index(raw)] = b""
            position, default_type, delimiters = 0, "text/plain", set()


def split_headers(raw: bytes, start: int = 0) -> tuple[Headers, int]:
    """The header fields at ``start``, with lower-case names, and the offset of the body."""
    stop = start + limits.HEADER_BYTES
    end = _HEADER_BLOCK.match(raw, start, stop).end()  # type: ignore[union-attr]
    if raw.startswith((b"\n", b"\r\n"), end):
        body = raw.index(b"\n", end) + 1
    elif (
        end > start
        and not raw.startswith(b"--", end)
        and (blank := _BLANK_LINE.search(raw, end - 1, stop))
        and _FIELD.search(raw, end, blank.start())
    ):
        end, body = blank.start(), blank.end()  # a stray line among the headers
    else:
        body = end
    return [(name.lower(), value) for name, value in _FIELD.findall(raw[start:end])], body


def decode_header(value: bytes, charset: bytes = b"") -> str:
    """A header's text: encoded words in their own charsets, raw bytes in ``charset``."""
    pieces = _ENCODED_WORD.split(value)
    runs = [(charset, pieces[0])]
    for word_charset, kind, data, after in zip(*(pieces[i::4] for i in range(1, 5)), strict=True):
        word = _base64(data) if kind in b"bB" else binascii.a2b_qp(data, header=True)
        if runs[-1][0] == word_charset:  # mailers split a character between two words
            word = runs.pop()[1] + word
        runs.append((word_charset, word))
        if after:
            runs.append((charset, after))
    return "".join([decode_text(data, name) for name, data in runs])


def decode_text(data: bytes, charset: bytes) -> str:
    return data.decode(_codec(charset[:40]), "replace")


@lru_cache(maxsize=256)
def _codec(charset: bytes) -> str:
    label = charset.decode("ascii", "ignore").partition("*")[0].strip("'\" ").lower()
    if label in _CODECS:
        return _CODECS[label]
    known = webencodings.lookup(label)
    if known is None or known.name in ("replacement", "x-user-defined"):
        return "utf-8"
    return _CODECS.get(known.name, "utf-16" if label == "utf-16" else known.codec_info.name)


def _parameters(value: bytes) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    extended: dict[bytes, bytes] = {}  # RFC 2231: in sections, percent-encoded, or both
    for name, section, quoted, bare in _PARAMETER.findall(value):
        if section:
            piece = unquote_to_bytes(quoted or bare) if section.endswith(b"*") else quoted or bare
            extended[name.lower()] = extended.get(name.lower(), b"") + piece
        else:
            found.setdefault(name.lower(), quoted or bare)
    for name, joined in extended.items():
        charset, *rest = joined.split(b"'", 2)
        found[name] = decode_text(rest[1], charset).encode(errors="replace") if len(rest) == 2 else joined
    return found


def _next_delimiter(raw: bytes, start: int, delimiters: set[bytes]) -> tuple[int, int]:
    """Where the content at ``start`` ends, and where the next part begins."""
    at = max(start - 1, 0)
    for _ in range(limits.DASHED_LINES if delimiters else 0):
        at = raw.find(b"\n--", at) + 1
        if not at:
            break
        line, newline, _ = raw[at : at + 256].partition(b"\n")
        name = line.rstrip()
        if name in delimiters or (name.endswith(b"--") and name[:-2] in delimiters):
            return max(at - 1 - raw.endswith(b"\r\n", 0, at), start), at + len(line) + len(newline)
    return len(raw), len(raw)


def _decode_transfer(data: bytes, encoding: bytes) -> bytes:
    if encoding == b"quoted-printable":
        return binascii.a2b_qp(data)
    if encoding == b"base64":
        end = _BASE64_LINES.match(data).end()  # type: ignore[union-attr]
        whole = _base64(data)
        # Mail readers skip stray characters. If that gives no text, what follows the last line of
        # base64 is plain: a list's footer, or a body whose header lied.
        if end == len(data) or (len(whole) > len(data) // 4 and "\ufffd" not in whole.decode(errors="replace")[:-1]):
            return whole
        return _base64(data[:end]) + data[end:]
    return data


def _base64(data: bytes) -> bytes:
    runs = [run.translate(None, _NOT_BASE64) for run in data.split(b"=")]
    return b"".join([binascii.a2b_base64(run + b"A"[: len(run) % 4 == 1] + b"==") for run in runs if run])
