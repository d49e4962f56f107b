"""The default estimator's features, cut from a whole batch at once.

The batch becomes one array of folded code points, with one space after each token. Every feature
is then a span of that array, and no Python object is made per word.
"""

from collections.abc import Sequence

import numpy as np
import unicodedata2

from spamd.features import alphabet, disguise, spans
from spamd.features.columns import column_values
from spamd.features.document import Document, ends
from spamd.features.spans import Codes, Features, Indices

VERSION = f"1/{unicodedata2.unidata_version}"
"""Raise the first number with any change to the features: stored counts are then rebuilt."""

_HEAD, _TAIL = 1500, 1000
_LONGEST_WORD = 40
_BODY, _SUBJECT, _ENVELOPE, _PREFIX, _SHAPE, _FIRST, _LAST = range(len(spans.NAMESPACES))
_BUCKETS = 32
_MEASURES = ("length", "tokens", "capitals", "digits")
_FIXED = [f"{measure}:{bucket}" for measure in _MEASURES for bucket in range(_BUCKETS)]
_FIXED += [f"disguise:{kind}" for kind in disguise.KINDS]
_FIXED_CODES, _FIXED_STARTS, _FIXED_ENDS = spans.lines(_FIXED)


def tokenize(documents: Sequence[Document]) -> Features:
    count = len(documents)
    mails = [index for index, document in enumerate(documents) if document.subject or document.envelope]
    texts = [ends(document.text, _HEAD, _TAIL) for document in documents]
    texts += [documents[index].subject for index in mails] + [documents[index].envelope for index in mails]
    owner_of = np.array([*range(count), *mails, *mails], np.intp)
    namespace_of = np.repeat([_BODY, _SUBJECT, _ENVELOPE], [count, len(mails), len(mails)])
    entries, bounds, disguises = _readable(texts)

    # Punctuation in headers is syntax, not evidence.
    envelopes = entries[bounds[count + len(mails)] :]
    envelopes[(envelopes & alphabet.FOLDED < 128) & (envelopes & alphabet.SINGLE > 0)] = ord(" ")
    word = entries & (alphabet.WORD | alphabet.MARK) > 0
    kept = word | (entries & alphabet.SINGLE > 0)
    opens = kept.copy()
    opens[1:] &= ~(word[1:] & word[:-1]) & ~((entries[1:] & alphabet.MARK > 0) & kept[:-1])
    section = np.searchsorted(bounds, np.flatnonzero(opens), "right") - 1
    entries, opens = entries[kept], opens[kept]
    slots = np.arange(len(entries)) + opens.cumsum() - 1
    codes = np.full(len(entries) + len(section), ord(" "), np.uint32)
    codes[slots] = entries & alphabet.FOLDED
    token_at = np.flatnonzero(opens)
    start = slots[token_at]
    end = np.append(start[1:], len(codes))[: len(start)] - 1
    capitals, digits = (
        np.add.reduceat(entries & flag > 0, token_at, dtype=np.intp) for flag in (alphabet.UPPER, alphabet.DIGIT)
    )
    shapes = np.where(codes - ord("0") < 10, ord("0"), ord("a")).astype(np.uint32)
    values = [(index, name) for index, each in enumerate(documents) if each.features for name in column_values(each.features)]
    value_codes, value_starts, value_ends = spans.lines([name for _, name in values])
    fixed_at, values_at = 2 * len(codes), 2 * len(codes) + len(_FIXED_CODES)

    owner, namespace, body = owner_of[section], namespace_of[section], section < count
    place = np.where(body, np.arange(len(section)) - np.searchsorted(section, np.arange(len(texts)))[section], -1)
    length = end - start
    end = np.minimum(end, start + _LONGEST_WORD)
    pair = np.flatnonzero((section[1:] == section[:-1]) & (length[:-1] <= _LONGEST_WORD))
    long, numeric = np.flatnonzero(body & (length >= 4)), np.flatnonzero(body & (digits > 0))
    first, last = np.flatnonzero(place == 0), np.flatnonzero(body & (np.diff(section, append=-1) != 0))
    characters, tokens, capitals, digits = (
        np.bincount(section, each, len(texts))[:count] for each in (length, None, capitals, digits)
    )
    buckets = [2 * np.log2(characters + 1), np.log2(2 * tokens + 1), 6 * np.sqrt(capitals / (characters + 1)), np.log2(2 * digits + 1)]
    disguised, kind = np.nonzero(disguises[:, None] >> np.arange(len(disguise.KINDS)) & 1)
    fixed = np.append(np.array(buckets, np.intp) + _BUCKETS * np.arange(4)[:, None], kind + _BUCKETS * 4)
    fixed_owner = np.append(np.tile(np.arange(count), 4), owner_of[disguised])
    families = [
        (owner, start, end, namespace, 1, place),
        (owner[pair], start[pair], end[pair + 1], namespace[pair], 0, place[pair]),
        (owner[long], start[long], start[long] + 4, _PREFIX, 1, place[long]),
        (owner[numeric], start[numeric] + len(codes), end[numeric] + len(codes), _SHAPE, 1, place[numeric]),
        (owner[first], start[first], end[first], _FIRST, 1, -1),
        (owner[last], start[last], end[last], _LAST, 1, -1),
        (fixed_owner, _FIXED_STARTS[fixed] + fixed_at, _FIXED_ENDS[fixed] + fixed_at, _BODY, 1, -1),
        ([index for index, _ in values], value_starts + values_at, value_ends + values_at, _BODY, 1, -1),
    ]
    rows, at = np.empty((6, sum(len(family[0]) for family in families)), np.intp), 0
    for family in families:
        for row, column in zip(rows, family, strict=True):
            row[at : at + len(family[0])] = column
        at += len(family[0])
    return spans.distinct(count, np.concatenate([codes, shapes, _FIXED_CODES, value_codes]), rows)


def _readable(texts: list[str]) -> tuple[Codes, Indices, Indices]:
    """The texts' entries in the alphabet, without disguises; where each text starts; its disguises."""
    entries, bounds, disguises = _visible(texts)
    if suspects := _suspects(entries, bounds):
        for index in suspects:
            texts[index], found = disguise.unmask(texts[index])
            disguises[index] |= found
        entries, bounds, _ = _visible(texts)
    return entries, bounds, disguises


def _visible(texts: list[str]) -> tuple[Codes, Indices, Indices]:
    codes = spans.code_points("\n\n".join([*texts, ""]))
    entries = alphabet.look_up(codes)
    bounds = np.cumsum([0, *(len(text) + 2 for text in texts)])
    disguises = np.where(np.bitwise_or.reduceat(entries, bounds[:-1]) & alphabet.STYLED, disguise.STYLED, 0)
    if len(hidden := np.flatnonzero(entries & alphabet.INVISIBLE)):
        # Emoji and many scripts need joiners. ASCII never does.
        disguises[np.searchsorted(bounds, hidden[codes[hidden - 1] < 128], "right") - 1] |= disguise.INVISIBLE
        entries, bounds = np.delete(entries, hidden), bounds - np.searchsorted(hidden, bounds)
    return entries, bounds, disguises


def _suspects(entries: Codes, bounds: Indices) -> list[int]:
    scripts = alphabet.LATIN | alphabet.LATIN_LIKE
    word = np.concatenate([[False], entries & alphabet.WORD > 0, [False]])
    alone = np.flatnonzero((entries & scripts > 0) & ~word[:-2] & ~word[2:])
    gap = disguise.SPACED_RUN - 1
    signs = [
        np.flatnonzero(entries & alphabet.COMPOSITE),
        np.flatnonzero((entries[1:] | entries[:-1]) & scripts == scripts),
        alone[gap:][alone[gap:] - alone[:-gap] == 2 * gap],
    ]
    return sorted(set((np.searchsorted(bounds, np.concatenate(signs), "right") - 1).tolist()))
