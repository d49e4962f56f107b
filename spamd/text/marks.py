"""Compose letters with their marks, expand ligatures, and strip marks that are only decoration."""

import re
from functools import lru_cache

import unicodedata2 as unicode

from spamd.text import alphabet

_DECORATION = re.compile("[\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f]")
# Yoruba, Ewe and others put tones on letters with which Unicode does not compose them.
_TONE = re.compile("(?<=[ɛɔƐƆǝəɩʊẹọẸỌ])[\u0300-\u0304\u030c]")
_LONGEST_REMEMBERED = 60
_MOST_MARKS = 8  # composing sorts each run of marks in quadratic time, and no script needs a long one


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
    letters, marks = [], 0
    for plain, entry in map(_plain, word):
        if entry & alphabet.MARK or (plain and unicode.combining(plain[0])):
            marks += 1
        elif plain:
            marks = 0
        if marks <= _MOST_MARKS:
            letters.append(plain)
    composed = unicode.normalize("NFC", word := "".join(letters))
    if not _DECORATION.search(_TONE.sub("", composed)):
        return composed, False
    if composed == word:  # some of the decoration may already be part of a Latin letter
        word = "".join([unicode.normalize("NFD", char) if _plain(char)[1] & alphabet.LATIN else char for char in word])
    return unicode.normalize("NFC", _DECORATION.sub("", word)), True


_remembered = lru_cache(maxsize=20_000)(_compose_word)


@lru_cache(maxsize=20_000)
def _plain(char: str) -> tuple[str, int]:
    entry = alphabet.describe(char)
    return "" if entry & alphabet.INVISIBLE else alphabet.unstyled(char), entry
