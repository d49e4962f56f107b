"""A verdict in SpamAssassin's terms: its scale, its symbols and its headers. No message text goes into them."""

import re
from functools import cache
from importlib.metadata import version

from spamd.results import Verdict
from spamd.settings import USUAL_PREFIX

REQUIRED = 5.0

_MOST_POINTS = 99.9  # rspamd reads two digits
_VERSION = version("spamd")
_BLOCK_BYTES = 2**18
_EMPTY_LINE, _END_OF_HEADERS = re.compile(rb"\r?\n"), re.compile(rb"\n\r?\n")
_END_OF_FIELD = re.compile(rb"\n(?![ \t])")
# An mbox line stays first, and a leading continuation line must not continue a header of ours.
_OPENING = re.compile(rb"(?:From [^\n]*+\n)?(?>[ \t][^\n]*+\n)*+")


def points(verdict: Verdict) -> str:
    """The log odds, held to the right side of 5.0, since clients decide by the number."""
    odds = verdict.score if verdict.label == "spam" else min(verdict.score, 0.0)
    odds = max(-_MOST_POINTS, min(odds, _MOST_POINTS))
    return f"{max(odds, REQUIRED) if verdict.is_sure_spam else min(odds, REQUIRED - 0.1):z.1f}"


def symbol(verdict: Verdict) -> str:
    return "SPAMD_UNSURE" if verdict.unsure else "SPAMD_SPAM" if verdict.is_sure_spam else "SPAMD_NORMAL"


def report(verdict: Verdict) -> str:
    return f"{symbol(verdict)} log_odds={verdict.score!r} id={verdict.id}"


def report_with_table(verdict: Verdict) -> str:
    """Postal adds up the rows under the dashes. Exim puts it all in a header, so it is short."""
    return f"{report(verdict)}\n---\n{points(verdict)} {symbol(verdict)} spamd\n"


def headers(verdict: Verdict, prefix: str) -> list[tuple[str, str]]:
    answer, score = "Yes" if verdict.is_sure_spam else "No", points(verdict)
    # rspamd finds the symbols by what follows them.
    status = f"{answer}, score={score} required={REQUIRED} tests={symbol(verdict)} autolearn=no version={_VERSION}"
    fields = [("Flag", "YES")] if verdict.is_sure_spam else []  # spamass-milter takes any flag for spam
    fields += [("Level", "*" * min(int(float(score)), 50)), ("Status", status), ("Report", report(verdict))]
    return [(prefix + name, value) for name, value in fields]


@cache
def names(prefix: str) -> re.Pattern[bytes]:
    """The headers that are removed. Under another prefix only our own, since other filters may share it."""
    rest = rb"[!-9;-~]*+" if prefix.lower() == USUAL_PREFIX.lower() else rb"(?:flag|level|status|report)"
    return re.compile(re.escape(prefix.encode()) + rest, re.IGNORECASE)


@cache
def _old_marks(prefix: str) -> re.Pattern[bytes]:
    field = rb"^%s[ \t]*+:[^\n]*+\n?(?>[ \t][^\n]*+\n?)*+" % names(prefix).pattern
    return re.compile(field, re.IGNORECASE | re.MULTILINE)


def marked(mail: bytes, verdict: Verdict, prefix: str = USUAL_PREFIX) -> tuple[bytes, int]:
    """The new header block with its empty line, and where the body starts in ``mail``."""
    end = _EMPTY_LINE.match(mail) or _END_OF_HEADERS.search(mail)
    blocks, start, stop = [], 0, end.end() if end else len(mail)
    while start < stop:  # in blocks, since no other thread runs while a pattern does
        cut = found.end() if (found := _END_OF_FIELD.search(mail, start + _BLOCK_BYTES, stop)) else stop
        blocks.append(_old_marks(prefix).sub(b"", mail[start:cut]))
        start = cut
    kept = b"".join(blocks)
    newline = "\r\n" if mail[: mail.find(b"\n") + 1].endswith(b"\r\n") else "\n"
    lines = [f"{name}: {value}{newline}" for name, value in headers(verdict, prefix)]
    at = _OPENING.match(kept).end()  # type: ignore[union-attr]
    if kept.startswith((b" ", b"\t"), at):  # a last line that is not ended
        kept, at = kept + newline.encode(), len(kept) + len(newline)
    return kept[:at] + "".join(lines).encode() + kept[at:], stop
