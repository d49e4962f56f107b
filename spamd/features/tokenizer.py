"""The default estimator's features, made for a whole batch at once, with no Python object per word."""

import math
from collections.abc import Sequence

import numpy as np

from spamd.compiled import Codes, Indices, code_points, compiled_nogil, inner
from spamd.features.columns import bounded, column_values
from spamd.features.fingerprint import HASHES, fingerprints
from spamd.features.keys import (
    ALWAYS,
    BAND,
    BOTH,
    COPY,
    DERIVED,
    FAMILY,
    FIRST_BAND,
    SURPRISE_ONLY,
    Families,
    Features,
    distinct,
)
from spamd.features.magnitudes import magnitudes
from spamd.message import phishing
from spamd.message.document import Document
from spamd.message.links import hosts_in, may_link, registered_domain
from spamd.text import disguise
from spamd.text.words import CAPITALS, CHARACTERS, DIGITS, DISGUISES, FIRST_TOKEN, cut

_KINDS = (*disguise.KINDS, *phishing.KINDS)
# Pairs and parts are most of all features. Counting them by surprise alone stores only those that taught something.
FAMILIES = Families(
    [
        *[(prefix, counting) for prefix in ("", "subject:") for counting in (BOTH, SURPRISE_ONLY)],
        ("mail:", DERIVED),
        ("mail:", SURPRISE_ONLY),
        ("part:", SURPRISE_ONLY),
        ("", BOTH),
        *[(prefix, DERIVED) for prefix in ("prefix:", "shape:", "first:", "last:")],
        *[(f"{measure}:", DERIVED) for measure in ("length", "tokens", "capitals", "digits", "longest")],
        *[(f"disguise:{kind}", BOTH) for kind in _KINDS],
        ("author:", ALWAYS),
        ("author:", ALWAYS),
        ("corrected:", COPY),
        ("near:", FIRST_BAND),
        ("near:", BAND),
    ]
)
_BODY, _SUBJECT, _ENVELOPE, _VALUES = range(4)
_PART, _VALUE, _PREFIX, _SHAPE, _FIRST, _LAST, _MEASURE = range(6, 13)
_MEASURES, _DISGUISES, _OF_TEXT = 5, len(_KINDS), 2 ** len(disguise.KINDS) - 1
BODY_PAIRS, SUBJECT_WORDS, SUBJECT_PAIRS, MAIL_WORDS = range(1, 5)
TOKENS = _MEASURE + 1
FIRST_DISGUISE = _MEASURE + _MEASURES
AUTHOR, FORGEABLE_AUTHOR, FINGERPRINT = range(FIRST_DISGUISE + _DISGUISES, FIRST_DISGUISE + _DISGUISES + 3)
"""Each message's features end with its disguises, its author and its fingerprint."""
_WORDS_IN_PARTS, _MOST_PARTS = 60, 8
_HASH_LENGTH = 11
HEAD, TAIL = 300, 200
"""How many tokens at the ends of a long text are features. ``passages.py`` has those between."""
_MOST_DOMAINS, _LINKED_CHARACTERS = 20, 3000
_PREFIX_LENGTH = 4
_LONGEST_AUTHOR = 100
_NO_AUTHORS = code_points("")
_ZERO, _LETTER, _NEWLINE = map(ord, "0a\n")


def tokenize(documents: Sequence[Document], salt: str = "") -> Features:
    texts, count = [document.text for document in documents], len(documents)
    of_mail, names = np.zeros((count, 2), np.int32), [each.author for each in documents]
    if not (joined := "".join(names)).isprintable() or (joined and max(map(len, names)) > _LONGEST_AUTHOR):
        names = [author_name(name) for name in names]
    if more := [
        n for n, each in enumerate(documents) if each.envelope or each.subject or each.features or may_link(each.text)
    ]:
        texts += [""] * (_VALUES * count)
        for n in more:
            own = documents[n]
            texts[n + count :: count] = own.subject, own.envelope, _values(own)
            of_mail[n, 1] = own.is_forgeable
            if own.disguises:
                of_mail[n, 0] = sum(1 << bit for bit, kind in enumerate(_KINDS) if kind in own.disguises)
    tokens = cut(texts, _ENVELOPE * count, _VALUES * count)
    authors = code_points("\n".join([*names, ""])) if joined else _NO_AUTHORS
    return distinct(*_spans(*tokens, of_mail, authors), FAMILIES, salt, tokens)


def author_name(author: str) -> str:
    """As it stands in a feature."""
    return bounded(author if author.isprintable() else ascii(author))


def _values(document: Document) -> str:
    """The features that are not cut from text, a line each."""
    names = column_values(own) + magnitudes(own) if (own := document.features) else []
    if document.checks:
        names += [f"auth:{each}" for each in document.checks]
    hosts = [*document.hosts, *hosts_in(document.text[:_LINKED_CHARACTERS])][:_MOST_DOMAINS]
    return "\n".join(names + [f"link:{registered_domain(host)[-100:]}" for host in hosts])


@inner
def is_mail(spans: Indices, start: int, end: int) -> bool:
    """Of the message with these features."""
    at = start
    while at < end and spans[at, FAMILY] != MAIL_WORDS:
        at += 1
    return at < end


@compiled_nogil
def _spans(
    tokens: Codes, starts: Indices, tallies: Indices, of_mail: Indices, authors: Codes
) -> tuple[Codes, Indices, Indices]:
    """Every feature of every message, repeats included. Shapes, measures and hashes are spelled after the tokens.

    ``of_mail`` has each message's disguises, and whether it is forgeable. ``authors`` has a line for each, or none.
    """
    messages = len(of_mail)
    codes = np.empty(2 * len(tokens) + len(authors) + (2 * _MEASURES + HASHES * _HASH_LENGTH) * messages + 1, np.uint32)
    for at in range(len(tokens)):
        codes[at] = tokens[at]
    parts = min(len(tokens), _WORDS_IN_PARTS * _MOST_PARTS * messages)
    spans = np.empty((4 * len(starts) + parts + (3 + _MEASURES + _DISGUISES + HASHES) * messages, 4), np.int32)
    hashes = fingerprints(tokens, starts, tallies, messages)
    offsets = np.zeros(messages + 1, np.int32)
    size, count, line = len(tokens), 0, 0

    def add(count: int, start: int, end: int, family: int, place: int) -> int:
        row = np.uint32(count)  # unsigned: Numba then skips its test for a negative index
        spans[row, 0], spans[row, 1], spans[row, 2], spans[row, 3] = start, end, family, place
        return count + 1

    for message in range(messages):
        disguises, longest = of_mail[message, 0], 0
        for section in range((len(tallies) - 1) // messages):
            text = section * messages + message
            first, stop = tallies[text, FIRST_TOKEN], tallies[text + 1, FIRST_TOKEN]
            disguises |= tallies[text, DISGUISES] & _OF_TEXT
            skipped = max(stop - first - HEAD - TAIL, 0) if section != _VALUES else 0
            last = starts[stop]
            digit_at = 0 if tallies[text, DIGITS] else last  # where the next digit is
            for place in range(stop - first - skipped):
                token = first + place + (skipped if place >= HEAD else 0)
                start, end = starts[np.uint32(token)], starts[np.uint32(token + 1)] - 1
                where = place if section == _BODY else -1
                count = add(count, start, end, _VALUE if section == _VALUES else 2 * section, where)
                if section != _VALUES and token + 1 < stop:
                    count = add(count, start, starts[np.uint32(token + 2)] - 1, 2 * section + 1, where)
                if section != _BODY:
                    continue
                longest = max(longest, end - start)
                if end - start >= _PREFIX_LENGTH:
                    count = add(count, start, start + _PREFIX_LENGTH, _PREFIX, where)
                if place < _WORDS_IN_PARTS:
                    for at in range(start + 1, min(end - _PREFIX_LENGTH, start + _MOST_PARTS) + 1):
                        count = add(count, at, at + _PREFIX_LENGTH, _PART, where)
                while digit_at < start or (digit_at < last and np.uint32(tokens[np.uint32(digit_at)] - _ZERO) >= 10):
                    digit_at = max(digit_at + 1, start)
                if digit_at < end:
                    shape = size
                    for at in range(start, end):
                        is_digit = _ZERO <= tokens[at] < _ZERO + 10
                        if is_digit or shape == size or codes[shape - 1] == _ZERO:
                            codes[shape], shape = (_ZERO if is_digit else _LETTER), shape + 1
                    count, size = add(count, size, shape, _SHAPE, where), shape
        first, stop = tallies[message, FIRST_TOKEN], tallies[message + 1, FIRST_TOKEN]
        if first < stop:
            count = add(count, starts[first], starts[first + 1] - 1, _FIRST, -1)
            count = add(count, starts[stop - 1], starts[stop] - 1, _LAST, -1)
        characters = tallies[message, CHARACTERS] + 1
        buckets = (
            int(2 * math.log2(characters)),
            int(math.log2(2 * (stop - first) + 1)),
            int(6 * math.sqrt(tallies[message, CAPITALS] / characters)),
            int(math.log2(2 * tallies[message, DIGITS] + 1)),
            int(longest // 2),
        )
        for measure in range(_MEASURES):
            codes[size], codes[size + 1] = _ZERO + buckets[measure] // 10, _ZERO + buckets[measure] % 10
            count, size = add(count, size, size + 2, _MEASURE + measure, -1), size + 2
        for kind in range(_DISGUISES):
            if disguises >> kind & 1:
                count = add(count, 0, 0, FIRST_DISGUISE + kind, -1)
        start = size
        while line < len(authors) and authors[line] != _NEWLINE:
            codes[size], size, line = authors[line], size + 1, line + 1
        line += 1
        if size > start:
            count = add(count, start, size, AUTHOR + of_mail[message, 1], -1)
        for n in range(HASHES):
            codes[size] = _ZERO + n  # so that no two of them have one name
            for at in range(1, _HASH_LENGTH):
                digit = np.uint32(hashes[message, n] >> np.uint64(64 - 5 * at)) & 31
                codes[size + at] = digit + (_ZERO if digit < 10 else _LETTER - 10)
            count, size = add(count, size, size + _HASH_LENGTH, FINGERPRINT + min(n, 2), -1), size + _HASH_LENGTH
        offsets[message + 1] = count
    return codes[:size], spans, offsets
