"""The braces and semicolons of a style sheet, outside its comments, strings and brackets.

Where CSS has rules of its own for broken text, these loops give up.
"""

from spamd.compiled import Codes, inner
from spamd.message.hints import UNCLEAR
from spamd.message.names import TAG, blank, number, number_at

_SEMICOLON, _BEGIN, _END, _OPEN, _CLOSE, _BRACKET, _END_BRACKET, _SLASH, _STAR, _ESCAPE = map(ord, ";{}()[]/*\\")
_QUOTES, _LINE_ENDS = tuple(map(ord, "\"'")), tuple(map(ord, "\n\r\f"))
_URL, _HTML_COMMENT, _END_OF_HTML_COMMENT = (number(TAG, each) for each in ("url(", "<!--", "-->"))
_DEEPEST = 1 << 32


@inner
def after_blanks(html: Codes, at: int, stop: int) -> int:
    """And after comments, and the marks of HTML's comments, between rules."""
    while at < stop:
        if blank(html[at]):
            at += 1
        elif html[at] == _SLASH and html[at + 1] == _STAR:
            at = _after_comment(html, at + 2, stop)
        elif number_at(html, at, at + 4, TAG) == _HTML_COMMENT:
            at += 4
        elif number_at(html, at, at + 3, TAG) == _END_OF_HTML_COMMENT:
            at += 3
        else:
            break
    return at


@inner
def next_sign(html: Codes, at: int, stop: int) -> int:
    """Where the next brace or semicolon is; else ``stop``, or UNCLEAR."""
    brackets, quote, in_url, escaped = 1, 0, False, False  # after its first, a bit for each open bracket: 1 if round
    while at < stop:
        code, at = int(html[at]), at + 1
        if code == _ESCAPE:
            at, escaped = at + 1, True
        elif quote:
            if code in _LINE_ENDS:
                return UNCLEAR
            quote *= code != quote
        elif in_url:
            if code in _QUOTES or code == _OPEN:
                return UNCLEAR
            in_url = code != _CLOSE
        elif code in _QUOTES:
            quote = code
        elif code == _SLASH and html[at] == _STAR:
            at = _after_comment(html, at + 1, stop)
        elif code in (_OPEN, _BRACKET):
            is_url, before = number_at(html, at - 4, at, TAG) == _URL, html[at - 5]
            if escaped or brackets > _DEEPEST or (is_url and not (blank(before) or before in (ord(":"), ord(",")))):
                return UNCLEAR
            while blank(html[at]):
                at += 1
            in_url = is_url and html[at] not in _QUOTES
            brackets = brackets if in_url else brackets << 1 | (code == _OPEN)
        elif code in (_CLOSE, _END_BRACKET) and brackets > 1:
            brackets >>= brackets & 1 == (code == _CLOSE)
        elif code in (_SEMICOLON, _BEGIN, _END):
            return at - 1 if brackets == 1 else UNCLEAR
    return stop


@inner
def block_end(html: Codes, at: int, stop: int) -> tuple[int, bool]:
    """What follows its closing brace, or UNCLEAR; and whether it holds other blocks."""
    depth, is_nested = 1, False
    while depth and at < stop:
        at = next_sign(html, at, stop)
        if at < 0:
            break
        depth += int(html[at] == _BEGIN) - int(html[at] == _END)
        at, is_nested = at + 1, is_nested or depth > 1
    return min(at, stop), is_nested


@inner
def _after_comment(html: Codes, at: int, stop: int) -> int:
    while at < stop and not (html[at] == _STAR and html[at + 1] == _SLASH):
        at += 1
    return at + 2
