"""Charsets, transfer encodings, encoded words and parameters. Bad input gives what can be read of it."""

import binascii
import re
from functools import lru_cache
from urllib.parse import unquote_to_bytes

import webencodings

_PARAMETER = re.compile(
    rb"[;\s](boundary|charset|filename|name)(\*\d*+\*?)?\s*+=\s*+(?:\"([^\"]*+)\"?|([^;\s]*+))", re.I
)
_PADDED_RUNS = 20_000  # some mailers pad every line
_ENCODED_WORD = re.compile(rb"=\?([\w.:*-]{1,40})\?([bBqQ])\?([^?\n]*+(?>\n[ \t][^?\n]*+)*+)\?=(?:\s++(?==\?))?")
_BASE64_LINES = re.compile(rb"(?>\s*+[A-Za-z0-9+/=]++[ \t\r]*+(?:\n|\Z))*+(?:\s*+[A-Za-z0-9+/]{6,}+=++)?")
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


def decode_header(value: bytes, charset: bytes = b"") -> str:
    """A header's text: encoded words in their own charsets, raw bytes in ``charset``."""
    charset = b"" if charset and _codec(charset[:40]).startswith("utf-16") else charset  # headers never are
    if b"=?" not in value:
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


def parameters_of(value: bytes) -> dict[bytes, bytes]:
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
