"""A look-up table from code points to their folded form and their part in a word.

Unicode's data comes from pinned libraries, not from Python, so that every Python version reads a
message alike. An entry is worked out when its code point is first met.
"""

import re
from functools import lru_cache

import numpy as np
import unicodedata2 as unicode
from numpy.typing import NDArray

from spamd.text import fonts

FOLDED = (1 << 20) - 1
STAND_IN = 1 << 20  # a sign that the text may hold a fancy font
WORD = 1 << 21  # joins its neighbours of the same kind
SINGLE = 1 << 22  # a token by itself: punctuation, symbols, scripts written without spaces
MARK = 1 << 23  # belongs to the token before it
INVISIBLE = 1 << 24
DIGIT = 1 << 25
UPPER = 1 << 26
STYLED = 1 << 27
LATIN = 1 << 28
LATIN_LIKE = 1 << 29  # of a script whose letters pass for Latin ones
COMPOSITE = 1 << 30  # cannot be folded one code point at a time
SYNTAX = 1 << 31  # ASCII punctuation, which says nothing in a header

TABLE = np.zeros(0x110000, np.uint32)
"""0 for a code point that has not been met."""
TWINS = np.zeros(0x110000, np.uint32)
"""For a Latin letter, the Cyrillic one that it passes for; for a Latin-like one, the Latin one."""
LOOKS = np.zeros(0x110000, np.uint32)
"""What a character may stand for in a fancy font, and its script."""

_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "IDEOGRAPHIC")
_LATIN_LIKE = ("CYRILLIC", "GREEK", "ARMENIAN", "CHEROKEE", "COPTIC", "LISU", "CANADIAN")
_BLANK = re.compile("VARIATION SELECTOR|HANGUL .*FILLER|GRAPHEME JOINER|KHMER VOWEL INHERENT|ARABIC TATWEEL")
_STYLED_LETTER = re.compile(r"(?:LATIN LETTER SMALL CAPITAL|(?:CIRCLED|SQUARED|PARENTHESIZED) LATIN \w+ LETTER) (\w)$")
# The letters that spammers swap. In italics, и looks like u.
_CYRILLIC_TWINS = dict(zip("aeopcyxkuABEKMHOPCTYX", "аеорсухкиАВЕКМНОРСТУХ", strict=True))
_LIGATURE = 4  # a few characters stand for whole phrases, which would swell a batch
_PHONETIC = "ɑɡɯ"  # most other phonetic letters also spell African languages


def fill(codes: NDArray[np.uint32]) -> None:
    entries, unknown = dict[int, int](), set(codes[TABLE.take(codes) == 0].tolist())
    unknown.update(np.flatnonzero(TABLE[:128] == 0).tolist())  # any of them may come of undoing a font
    while unknown:
        code = unknown.pop()
        entries[code], plain = describe(chr(code)), unstyled(chr(code))
        twin = latin_twin(plain) if entries[code] & LATIN_LIKE else _CYRILLIC_TWINS.get(plain, "")
        LOOKS[code] = look = 0 if entries[code] & INVISIBLE else fonts.describe(chr(code), plain, twin)
        entries[code] |= STAND_IN * fonts.is_stand_in(chr(code), look)
        if twin:
            TWINS[code] = ord(twin)
            unknown |= {ord(twin)} - entries.keys()
    # At once, so that no other thread meets a letter whose twin has no entry yet.
    TABLE[list(entries)] = list(entries.values())


@lru_cache(maxsize=4096)
def describe(char: str) -> int:
    """The table's entry for one character."""
    category, name = unicode.category(char), unicode.name(char, "")
    if category[0] == "Z" or char in "\t\n\v\f\r\x1c\x1d\x1e\x1f\x85\u2800":
        return ord(" ")
    if is_blank(char):
        return INVISIBLE
    if category == "Cs" or ord(char) > FOLDED:  # the last plane is for private use
        return SINGLE | 0xFFFD
    plain = unstyled(char)
    if len(plain) > 1:
        return SINGLE | COMPOSITE | ord(char)
    if plain != char:
        return describe(plain) | (STYLED if plain.isascii() and plain.isalnum() else 0)
    if category[0] == "M":
        return MARK | COMPOSITE | ord(char)
    if category == "Nd":
        return WORD | DIGIT | ord(str(unicode.decimal(char)))
    if name.startswith(("HANGUL JUNGSEONG", "HANGUL JONGSEONG")):
        return SINGLE | COMPOSITE | ord(char)
    if category[0] != "L" or name.startswith(_UNSPACED):
        return SINGLE | (SYNTAX if char.isascii() else 0) | ord(char)
    script = LATIN if name.startswith("LATIN") else LATIN_LIKE if name.startswith(_LATIN_LIKE) else 0
    return WORD | script | (UPPER if category == "Lu" else 0) | ord(_lower(char, name))


def is_blank(char: str) -> bool:
    """Whether a character is a space or invisible."""
    category = unicode.category(char)
    if category in ("Mn", "Lo", "Lm"):
        return bool(_BLANK.search(unicode.name(char, "")))
    return category[0] == "Z" or category in ("Cf", "Cc") or char == "\u2800"


@lru_cache(maxsize=1)  # it is asked twice in a row
def unstyled(char: str) -> str:
    """The ordinary letters or digits that a character draws, or the character itself."""
    if letter := _STYLED_LETTER.search(unicode.name(char, "")):
        return letter[1].lower()
    if char in _PHONETIC:
        return latin_twin(char) or char
    plain: str = unicode.normalize("NFKC", char)
    return plain if len(plain) == 1 or (unicode.category(char)[0] in "LM" and len(plain) <= _LIGATURE) else char


@lru_cache(maxsize=4096)
def latin_twin(char: str) -> str:
    """The ASCII letter or digit that a character passes for, if any."""
    from confusable_homoglyphs.confusables import confusables_data  # slow to load, seldom needed

    for form in (char, _by_name(char, "SMALL", "CAPITAL")):
        for twin in confusables_data.get(form, ()):
            if len(twin["c"]) == 1 and twin["c"].isascii() and twin["c"].isalnum():
                # Unicode files every upright stroke under "l"; a capital one stands for "I".
                letter: str = "I" if twin["c"] == "l" and unicode.category(form) == "Lu" else twin["c"]
                return letter if form == char else letter.lower()
    return ""


def _lower(char: str, name: str) -> str:
    if char in "İς":  # the lower case of the first is two code points; the second is a final σ
        return "i" if char == "İ" else "σ"
    return _by_name(char, "CAPITAL", "SMALL") if "CAPITAL" in name else char


def _by_name(char: str, old: str, new: str) -> str:
    try:
        return str(unicode.lookup(unicode.name(char, "").replace(old, new)))
    except KeyError:
        return char
