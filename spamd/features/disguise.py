"""Undo the disguises that span several characters: stacked marks, look-alikes, spaced letters.

The tokenizer calls this only for the few texts in which it sees a sign of one.
"""

import re
from collections.abc import Callable
from functools import cache

import unicodedata2 as unicode

from spamd.features import alphabet

SPACED_RUN = 4
"""This many letters in a row, each standing alone, are a spaced word."""
SEPARATORS = " .-_*|~·•\xa0"

KINDS = ("invisible", "styled", "marks", "look-alike", "spaced")
INVISIBLE, STYLED, MARKS, LOOK_ALIKE, SPACED = (1 << bit for bit in range(len(KINDS)))

_REMEMBERED = 20_000
_CYRILLIC = "аеорсухкАВЕКМНОРСТУХ"  # the letters that Latin ones are swapped in for
_DECORATION = re.compile("[\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f]")
_MARK_PILE = re.compile("m{9,}")
_LETTERS = re.compile("[lLfF][lLfFdm]*")
_MIXED = re.compile("[lL][dm]*[fF]|[fF][dm]*[lL]")
_SPACED = re.compile("(?<![lLfFwdm])[lLfFd](?:s[lLfFd])+(?![lLfFwdm])")


class _PerCharacter(dict[int, str]):
    """A table for ``str.translate`` that fills itself."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        if len(self) >= _REMEMBERED:
            self.clear()
        self[code] = found = self._rule(chr(code))
        return found


@cache
def _cyrillic_twins() -> dict[str, str]:
    return {alphabet.latin_twin(letter): letter for letter in _CYRILLIC} | {"u": "и"}  # as it is in italics


def _plain(char: str) -> str:
    return "" if alphabet.describe(char) & alphabet.INVISIBLE else alphabet.unstyled(char)


def _role(char: str) -> str:
    """One letter for each kind of character, so that patterns need no Unicode data of their own.

    ``l`` is Latin and ``f`` Latin-like; in capitals, they have no twin in the other script.
    """
    entry = alphabet.describe(char)
    if entry & alphabet.LATIN:
        return "l" if char in _cyrillic_twins() else "L"
    if entry & alphabet.LATIN_LIKE:
        return "f" if alphabet.latin_twin(char) else "F"
    for flag, role in ((alphabet.DIGIT, "d"), (alphabet.WORD, "w"), (alphabet.MARK, "m")):
        if entry & flag:
            return role
    return "s" if char in SEPARATORS else "-"


_PLAIN, _ROLES = _PerCharacter(_plain), _PerCharacter(_role)
_TO_LATIN = _PerCharacter(lambda char: alphabet.latin_twin(char) if _role(char) == "f" else char)
_TO_CYRILLIC = _PerCharacter(lambda char: _cyrillic_twins().get(char, char))


def unmask(text: str) -> tuple[str, int]:
    """The text as a reader takes it, and the disguises found, as bits."""
    found = 0
    text = text.translate(_PLAIN)
    for bit, undo in ((MARKS, _unmark), (SPACED, _join_spaced), (LOOK_ALIKE, _unmix)):
        text, disguised = undo(text)
        found |= bit * disguised
    return text, found


def _unmark(text: str) -> tuple[str, bool]:
    if not _DECORATION.search(composed := _compose(text)):
        return composed, False
    return " ".join([_unmark_word(word) for word in text.split(" ")]), True


def _unmark_word(word: str) -> str:
    """Marks that compose are spelling. Where some do not, all of them are decoration."""
    composed = _compose(word)
    if not _DECORATION.search(composed):
        return composed
    if composed == word:  # some of the decoration may already be part of a Latin letter
        word = "".join([unicode.normalize("NFD", c) if _ROLES[ord(c)] in "lL" else c for c in word])
    return _compose(_DECORATION.sub("", word))


def _compose(text: str) -> str:
    # Composing sorts each run of marks in quadratic time, and no script needs a long one.
    text = _rewrite(text, text.translate(_ROLES), _MARK_PILE, lambda pile, _: pile[:8])
    return str(unicode.normalize("NFC", text))


def _join_spaced(text: str) -> tuple[str, bool]:
    roles = text.translate(_ROLES)
    if all(len(run) - run.count("s") - run.count("d") < SPACED_RUN for run in _SPACED.findall(roles)):
        return text, False
    return _rewrite(text, roles, _SPACED, _join_run), True


def _join_run(run: str, _: str) -> str:
    # In "f.r.e.e c.a.s.h" the first separator is within a word, and any other between words.
    return run.replace(run[1], "")


def _unmix(text: str) -> tuple[str, bool]:
    roles = text.translate(_ROLES)
    if not _MIXED.search(roles):
        return text, False
    mostly_latin = roles.count("L") >= roles.count("F")
    return _rewrite(text, roles, _LETTERS, lambda word, kinds: _unmix_word(word, kinds, mostly_latin)), True


def _unmix_word(word: str, roles: str, mostly_latin: bool) -> str:
    latin, other = roles.count("L"), roles.count("F")
    if latin > other or (latin == other and mostly_latin):
        return word.translate(_TO_LATIN)
    return word.translate(_TO_CYRILLIC) if other or "f" in roles else word


def _rewrite(text: str, roles: str, pattern: re.Pattern[str], replace: Callable[[str, str], str]) -> str:
    """Replace the pieces of ``text`` whose roles match ``pattern``."""
    pieces, position = [], 0
    for match in pattern.finditer(roles):
        start, end = match.span()
        pieces += [text[position:start], replace(text[start:end], match[0])]
        position = end
    return "".join([*pieces, text[position:]])
