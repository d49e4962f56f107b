"""Charsets, transfer encodings, encoded words and parameters. Bad input gives what can be read of it."""

import binascii
import re
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from w3lib.encoding import html_body_declared_encoding, read_bom, resolve_encoding

# Quoted text that belongs to no parameter of ours is matched too, so that nothing is found within it.
_PARAMETER = re.compile(
    rb'[;\s](boundary|charset|filename|name)(?:\*(\d{1,9}+))?(\*)?\s*+=\s*+(?:"((?>[^"\\]++|\\.?)*+)"?|([^;\s"]*+))'
    rb'|"(?>[^"\\]++|\\.)*+"?',
    re.I | re.S,
)
_ESCAPE = re.compile(rb"\\(.)|\r?\n")
_COMMENT_SYNTAX = re.compile(rb'\\.|["()]', re.S)
_PADDED_RUNS = 20_000  # some mailers pad every line
_ENCODED_WORD = re.compile(rb"=\?([\w.:*-]{1,40})\?([bBqQ])\?([^?\n]*+(?>\n[ \t][^?\n]*+)*+)\?=(?:\s++(?==\?))?")
_BASE64_LINES = re.compile(rb"(?>\s*+[A-Za-z0-9+/=]++[ \t\r]*+(?:\n|\Z))*+(?:\s*+[A-Za-z0-9+/]{6,}+=++)?")
_NOT_BASE64 = bytes(set(range(256)) - set(binascii.b2a_base64(bytes(range(256)) * 3)) | set(b"\n"))
# Charsets of mail that the web's Encoding Standard leaves out, or reads as something narrower.
_CODECS = {
    "": "utf-8",
    "us-ascii": "utf-8",
    "utf-16": "utf-16",
    "utf-7": "utf-7",
    "hz-gb-2312": "hz",
    "iso-2022-kr": "iso2022_kr",
    "gbk": "gb18030",
}


def decode_header(value: bytes, charset: bytes = b"") -> str:
    """A header's text: encoded words in their own charsets, raw bytes in ``charset``."""
    charset = b"" if charset and _codec(charset[:40]).startswith("utf-16") else charset  # headers never are
    if value.find(b"=?") < 0:  # with bytes, "in" takes twice as long
        return decode_text(value, charset)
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
    codec = _codec(charset[:40])
    if codec == "cp1252" and data.isascii():  # the commonest label, whose codec is five times slower
        codec = "ascii"
    return data.decode(codec, "replace").removeprefix("\ufeff")


def declared_charset(content: bytes) -> bytes:
    """The charset that content names for itself, if any: by a byte order mark, a meta tag or an XML declaration."""
    return (read_bom(content)[0] or html_body_declared_encoding(content) or "").encode()


@lru_cache(maxsize=256)
def _codec(charset: bytes) -> str:
    label = charset.decode("ascii", "ignore").partition("*")[0].strip("'\" ").lower()
    if label in _CODECS:
        return _CODECS[label]
    known = resolve_encoding(label)
    if known is None or known in ("replacement", "x-user-defined"):
        return "utf-8"
    return _CODECS.get(known, known)


def parameters_of(value: bytes) -> dict[bytes, bytes]:
    """A header's boundary, charset and names, as Python's ``email`` reads them. Bare values may hold any sign."""
    found: dict[bytes, bytes] = {}
    extended: dict[bytes, dict[int, tuple[bytes, bytes]]] = {}  # RFC 2231: in sections, percent-encoded, or both
    for name, number, star, quoted, bare in _PARAMETER.findall(without_comments(value) if b"(" in value else value):
        name, text = name.lower(), bare or b"".join(filter(None, _ESCAPE.split(quoted)))
        if not (number or star):
            found.setdefault(name, text)
        elif name not in found or name.endswith(b"name"):  # a plain file name is a stand-in for old mail readers
            extended.setdefault(name, {}).setdefault(int(number or 0), (star, text))
    for name, numbered in extended.items():
        sections, charset = [numbered[number] for number in sorted(numbered)], b""
        if sections[0][0] and sections[0][1].count(b"'") >= 2:
            charset, _, text = sections[0][1].split(b"'", 2)
            sections[0] = b"*", text
        joined = b"".join([unquote_to_bytes(text) if star else text for star, text in sections])
        found[name] = decode_text(joined, charset).encode(errors="replace") if charset else joined
    return found


def without_comments(value: bytes) -> bytes:
    """Comments nest. One that is never closed stays."""
    kept, start, opened, depth, is_quoted = [], 0, 0, 0, False
    for sign in _COMMENT_SYNTAX.finditer(value):
        if sign[0] == b'"' and not depth:
            is_quoted = not is_quoted
        elif sign[0] == b"(" and not is_quoted:
            opened, depth = opened if depth else sign.start(), depth + 1
        elif sign[0] == b")" and depth and not (depth := depth - 1):
            kept.append(value[start:opened])
            start = sign.end()
    return b" ".join([*kept, value[start:]])


def decode_transfer(data: bytes, encoding: bytes) -> bytes:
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
    runs = [run.translate(None, _NOT_BASE64) for run in data.split(b"=", _PADDED_RUNS)]
    return b"".join([binascii.a2b_base64(run + (b"A==" if len(run) % 4 == 1 else b"==")) for run in runs if run])
