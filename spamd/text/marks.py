"""Compose letters with their marks, expand ligatures, and strip marks that are only decoration."""

import re
from collections.abc import Callable
from functools import lru_cache

import unicodedata2 as unicode

from spamd.text import alphabet

_DECORATION = re.compile("[\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f]")
# Yoruba, Ewe and others put tones on letters with which Unicode does not compose them.
_TONE = re.compile("(?<=[ɛɔƐƆǝəɩʊẹọẸỌ])[\u0300-\u0304\u030c]")
_LONGEST_REMEMBERED, _MOST_REMEMBERED = 60, 20_000
_MOST_MARKS = 8  # composing sorts each run of marks in quadratic time, and no script needs a long one
_MARK = "\x02[^\x03]++\x03"  # as ``_plain`` brackets it, with control characters that it removes from the text
_LONG_RUN = re.compile(f"({_MARK}(?>{_MARK}){{{_MOST_MARKS - 1}}})(?>{_MARK})++")


def compose(text: str) -> tuple[str, bool]:
    """The text, and whether it was decorated."""
    words, decorated = text.split(" "), False
    for place, word in enumerate(words):
        if not word.isascii():
            words[place], found = (_remembered if len(word) <= _LONGEST_REMEMBERED else _compose_word)(word)
            decorated |= found
    return " ".join(words), decorated


def _compose_word(word: str) -> tuple[str, bool]:
    """Marks that compose are spelling. Where some do not, all of them are decoration."""
    word = _LONG_RUN.sub(r"\1", word.translate(_PLAIN)).replace("\x02", "").replace("\x03", "")
    composed = unicode.normalize("NFC", word)
    if not _DECORATION.search(_TONE.sub("", composed)):
        return composed, False
    if composed == word:  # some of the decoration may already be part of a Latin letter
        word = word.translate(_LATIN_APART)
    return unicode.normalize("NFC", _DECORATION.sub("", word)), True


_remembered = lru_cache(maxsize=_MOST_REMEMBERED)(_compose_word)


class _Translation(dict[int, str]):
    """For ``str.translate``, filled as characters are met. A script without spaces makes a whole text one word."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        self[code] = found = self._rule(chr(code))
        return found


def _plain(char: str) -> str:
    entry = alphabet.describe(char)
    if entry & alphabet.INVISIBLE:
        return ""
    plain = alphabet.unstyled(char)
    return f"\x02{plain}\x03" if entry & alphabet.MARK or unicode.combining(plain[0]) else plain


def _latin_apart(char: str) -> str:
    return str(unicode.normalize("NFD", char)) if alphabet.describe(char) & alphabet.LATIN else char


_PLAIN, _LATIN_APART = _Translation(_plain), _Translation(_latin_apart)
