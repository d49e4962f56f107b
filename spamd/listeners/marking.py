"""A verdict in SpamAssassin's terms: its scale, its symbols and its headers. No message text goes into them."""

import re

from spamd.results import Verdict

REQUIRED = 5.0

_BLOCK_BYTES = 2**18
_EMPTY_LINE, _END_OF_HEADERS = re.compile(rb"\r?\n"), re.compile(rb"\n\r?\n")
_END_OF_FIELD = re.compile(rb"\n(?![ \t])")
_OLD_MARKS = re.compile(rb"^x-spam-[!-9;-~]*+[ \t]*+:[^\n]*+\n?(?>[ \t][^\n]*+\n?)*+", re.IGNORECASE | re.MULTILINE)
# An mbox line stays first, and a leading continuation line must not continue a header of ours.
_OPENING = re.compile(rb"(?:From [^\n]*+\n)?(?>[ \t][^\n]*+\n)*+")


def points(verdict: Verdict) -> str:
    """The log odds, held to the right side of 5.0, since clients decide by the number."""
    odds = verdict.score if verdict.label == "spam" else min(verdict.score, 0.0)
    return f"{max(odds, REQUIRED) if verdict.is_sure_spam else min(odds, REQUIRED - 0.1):z.1f}"


def symbol(verdict: Verdict) -> str:
    return "SPAMD_UNSURE" if verdict.unsure else "SPAMD_SPAM" if verdict.is_sure_spam else "SPAMD_NORMAL"


def report(verdict: Verdict) -> str:
    return f"{symbol(verdict)} log_odds={verdict.score!r} id={verdict.id}"


def marked(mail: bytes, verdict: Verdict) -> tuple[bytes, int]:
    """The new header block with its empty line, and where the body starts in ``mail``."""
    end = _EMPTY_LINE.match(mail) or _END_OF_HEADERS.search(mail)
    blocks, start, stop = [], 0, end.end() if end else len(mail)
    while start < stop:  # in blocks, since no other thread runs while a pattern does
        cut = found.end() if (found := _END_OF_FIELD.search(mail, start + _BLOCK_BYTES, stop)) else stop
        blocks.append(_OLD_MARKS.sub(b"", mail[start:cut]))
        start = cut
    headers = b"".join(blocks)
    newline = "\r\n" if mail[: mail.find(b"\n") + 1].endswith(b"\r\n") else "\n"
    answer = "Yes" if verdict.is_sure_spam else "No"
    status = f"{answer}, score={points(verdict)} required={REQUIRED} tests={symbol(verdict)}"
    lines = ["X-Spam-Flag: YES"] if verdict.is_sure_spam else []  # spamass-milter takes any flag for spam
    lines += [f"X-Spam-Level: {'*' * min(int(float(points(verdict))), 50)}", f"X-Spam-Status: {status}"]
    lines += [f"X-Spam-Report: {report(verdict)}", ""]
    at = _OPENING.match(headers).end()  # type: ignore[union-attr]
    if headers.startswith((b" ", b"\t"), at):  # a last line that is not ended
        headers, at = headers + newline.encode(), len(headers) + len(newline)
    return headers[:at] + newline.join(lines).encode() + headers[at:], stop
