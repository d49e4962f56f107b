"""Undo "fancy fonts", which spell Latin words with whatever looks alike in any script: ƒяєє, ᖴᖇEE, 千尺乇乇.

The same letters spell real languages, so each script in a text is judged by how the text uses it.
"""

from functools import cache
from importlib.resources import files

import numpy as np
import unicodedata2 as unicode

from spamd.compiled import Codes, Indices, inner

# An entry has the ASCII letter that a character passes for, if any, and then the number of its script.
_LOOK, _SCRIPT_SHIFT = 127, 8
# Scripts go by the first word of their characters' names. Fonts are made wholly of those before ``_GREEK``.
_SCRIPTS = (
    *("NONE", "ASCII", "STYLED", "LATIN", "CJK HIRAGANA KATAKANA KATAKANA-HIRAGANA BOPOMOFO IDEOGRAPHIC"),
    *("REGIONAL", "CHEROKEE", "CANADIAN", "YI", "LISU", "GREEK COPTIC", "CYRILLIC", "ARMENIAN", "GEORGIAN", "HEBREW"),
    *("ARABIC ARABIC-INDIC EXTENDED", "THAI", "LAO", "HANGUL", "TIBETAN", "ETHIOPIC", "TAI", "OTHER"),
)
_NUMBERS = {word: number for number, words in enumerate(_SCRIPTS) for word in words.split()}
_NONE, _ASCII, _STYLED, _LATIN, _CJK, _REGIONAL = range(6)
_GREEK, _CYRILLIC, _OTHER = _NUMBERS["GREEK"], _NUMBERS["CYRILLIC"], _NUMBERS["OTHER"]
_UNSPACED = sum(1 << _NUMBERS[name] for name in ("CJK", "THAI", "LAO", "HANGUL", "TIBETAN"))
_VOWELS = sum(1 << ord(vowel) - ord("a") for vowel in "aeiouy")
# Where generators take a letter for another one than the data and Unicode's names do.
_BY_SHAPE = {
    char: group[0]
    for group in (
        "aᏗꪖᥲ bცБ᥇ d∂ eꫀэ fŦ£ʄᎦ gցງム hꫝ iłꀤ丨١ lʅɭꪶᥣ mʍꪑ nηɳꪀ oのꂦꪮ᥆ pþｱア qゐ๑ợǫǪᎤꪇ r᥅ "
        "sᏕᔕ tƚɬȶΓՇᏖꪻ uᏬꪊ vʋꪜ w᭙ x᥊ yฯꪗᥡ zຊꁴƺ"
    ).split()
    for char in group[1:]
}
_TWINNED = tuple(map(ord, "aeopcyxkuiABEKMHOPCTYXI"))  # look-alikes of these disguise Cyrillic words
_SHORTEST_WORD, _FEWEST_LETTERS, _FEWEST_CONSONANTS = 4, 8, 4
_OWN, _MIXED, _ODD, _LETTERS, _UNLIKE, _PLAIN, _VOWEL_COUNT, _SEEN, _UNPAIRED, _CLASHES = range(10)


def describe(char: str, plain: str, twin: str) -> int:
    """The entry for a character, given its unstyled form and its twin by Unicode's own list."""
    category, name = unicode.category(plain[0]), unicode.name(plain[0], "?").split()
    if plain.isascii():
        is_letter = len(plain) == 1 and plain.isalpha()
        return (_ASCII if char == plain else _STYLED) << _SCRIPT_SHIFT | ord(plain) if is_letter else 0
    base = name[3].lower() if name[0] == "LATIN" and name[4:5] == ["WITH"] and len(name[3]) == 1 else ""
    look = _BY_SHAPE.get(char) or base or _look_alikes().get(char, "")
    look = twin if twin.isalpha() and look in ("", "l", twin.lower()) else look
    if not look and category[0] not in "LM":
        return 0
    script = _NUMBERS.get(name[0], _LATIN if category[0] in "SP" or name[0] == "MODIFIER" else _OTHER)
    return script << _SCRIPT_SHIFT | ord(look or "\0")


def is_stand_in(char: str, entry: int) -> bool:
    """Everyday Chinese characters, the first level of GB 2312, do not count: all Chinese would be examined."""
    is_foreign_look = bool(entry & _LOOK) and entry >> _SCRIPT_SHIFT >= _LATIN
    return is_foreign_look and not b"\xb0" <= char.encode("gb2312", "ignore") < b"\xd8"


@cache
def _look_alikes() -> dict[str, str]:
    lines = files(__package__).joinpath("look_alikes.txt").read_text("utf-8").splitlines()[1:]
    return {char: line[0] for line in lines for char in line[2:]}


@inner
def may_hold_font(text: Codes, looks: Codes) -> bool:
    """Whether four characters in a row pass for letters, and are neither plain nor simply Greek, Russian or such."""
    run = recent = before = 0
    found = False
    for code in text:
        script = looks[code] >> _SCRIPT_SHIFT
        run = (run + 1) * int(looks[code] & _LOOK != 0)
        is_sign = (script >= _LATIN) & (script < _GREEK) | (run > 1) & (script != before)
        recent, before = (recent << 1 | int(is_sign)) & 15, script
        found |= (run >= _SHORTEST_WORD) & (recent != 0)
    return found


@inner
def undo_font(text: Codes, looks: Codes) -> bool:
    """Rewrite the words whose scripts serve as a font, and say whether there were any."""
    fonts, start, found = _fonts(text, looks), 0, False
    while fonts and start < len(text):
        end, scripts, is_alike, _ = _word(text, start, looks)
        foreign = scripts >> _LATIN << _LATIN
        if is_alike and foreign and (foreign & fonts or foreign & foreign - 1):
            for at in range(start, end):
                text[at], found = looks[text[at]] & _LOOK, True
        start = end + 1
    return found


@inner
def _word(text: Codes, start: int, looks: Codes) -> tuple[int, int, bool, int]:
    """A word's end, its scripts as bits, whether all of it passes for Latin, and how often its script changes."""
    end, scripts, is_alike, changes = start, 0, True, 0
    while end < len(text) and looks[text[end]]:
        entry = looks[text[end]]
        scripts, is_alike = scripts | 1 << (entry >> _SCRIPT_SHIFT), is_alike and entry & _LOOK != 0
        changes += end > start and entry >> _SCRIPT_SHIFT != looks[text[end - 1]] >> _SCRIPT_SHIFT
        end += 1
    return end, scripts, is_alike, changes


@inner
def _fonts(text: Codes, looks: Codes) -> int:
    """The scripts that serve as a font, as bits."""
    tallies, stand_ins = np.zeros((_OTHER + 1, _CLASHES + 1), np.int32), np.zeros((_OTHER + 1, 26), np.uint32)
    start = 0
    while start < len(text):
        end, scripts, is_alike, changes = _word(text, start, looks)
        foreign = scripts >> _LATIN << _LATIN
        if foreign:
            _tally(text[start:end], looks, _use(text[start:end], scripts, is_alike, changes), tallies, stand_ins)
        start = end + 1
    fonts, has_odd_word = 0, False
    for script in range(_LATIN, _OTHER + 1):
        tally = tallies[script]
        # Many words of a font are of one script by chance. Unlike a language, it has one stand-in for each letter.
        weight = 2 if tally[_CLASHES] or tally[_UNLIKE] else 12
        if tally[_OWN] < 2 * tally[_MIXED] + weight * tally[_ODD]:
            fonts, has_odd_word = fonts | 1 << script, has_odd_word or tally[_ODD] > 0
    fonts *= has_odd_word
    for script in range(_LATIN, _GREEK):
        fonts |= int(_is_whole_font(tallies[script], script)) << script
    return fonts


@inner
def _use(word: Codes, scripts: int, is_alike: bool, changes: int) -> int:
    """Whether a word shows its scripts to be the text's own, mixes them a little, or does so as no language does."""
    foreign = scripts >> _LATIN << _LATIN
    is_one_script = foreign & foreign - 1 == 0 and not scripts >> _STYLED & 1
    if not is_alike or (is_one_script and (not changes or foreign & (_UNSPACED | 1 << _LATIN))):
        return _OWN
    if is_one_script and foreign == 1 << _CYRILLIC:
        is_twinned = True
        for code in word:
            is_twinned &= code > _LOOK or code in _TWINNED
        if is_twinned:
            return _OWN
    # One change is a brand with an ending, or a unit: iPhoneом, μmol.
    return _ODD if len(word) >= _SHORTEST_WORD and (changes > 1 or not is_one_script) else _MIXED


@inner
def _tally(word: Codes, looks: Codes, use: int, tallies: Indices, stand_ins: Codes) -> None:
    plain = 0
    for code in word:
        plain += looks[code] >> _SCRIPT_SHIFT < _LATIN
    for code in word:
        script, letter = int(looks[code] >> _SCRIPT_SHIFT), int(looks[code] & _LOOK | 32) - ord("a")
        tallies[script, use] += 1
        if script < _LATIN:
            continue
        tallies[script, _LETTERS] += 1
        tallies[script, _PLAIN], plain = tallies[script, _PLAIN] + plain, 0
        tallies[script, _UNPAIRED] += len(word) % 2
        if letter < 0:
            tallies[script, _UNLIKE] += 1
            continue
        tallies[script, _VOWEL_COUNT] += _VOWELS >> letter & 1
        tallies[script, _SEEN] |= 1 << letter
        stand_ins[script, letter] = stand_ins[script, letter] or code
        tallies[script, _CLASHES] += stand_ins[script, letter] != code


@inner
def _is_whole_font(tally: Indices, script: int) -> bool:
    """A font replaces most letters, consonants too, each by one stand-in. Languages have many letters of a kind."""
    letters, consonants = tally[_LETTERS], 0
    for letter in range(26):
        consonants += (tally[_SEEN] & ~_VOWELS) >> letter & 1
    if letters < _FEWEST_LETTERS or consonants < _FEWEST_CONSONANTS or 10 * tally[_UNLIKE] > letters:
        return False
    if script == _LATIN:  # capitals have stand-ins of their own
        return bool(letters > tally[_PLAIN] and 4 * tally[_CLASHES] < letters)
    has_vowels = 5 * (tally[_VOWEL_COUNT] + tally[_PLAIN]) >= letters
    are_flags = script == _REGIONAL and not tally[_UNPAIRED]
    return bool(has_vowels and 10 * tally[_CLASHES] < letters and not are_flags)
