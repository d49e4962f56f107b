"""The rules of style sheets, and the screens on which they hold."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import tinycss2
from cssselect2 import parser

from spamd.message.css.declarations import Block, block_of, tokens_of
from spamd.message.css.selectors import Selector, bits_of, compounds, is_valid, key_of, keys_above
from spamd.message.css.values import Token, length, significant, split, word

WIDTHS = frozenset({375, 700, 1280})
"""A phone, a reading pane and a window, in pixels. Text that one of them shows is seen."""
_HEIGHT = 800
_FEATURES = {"prefers-color-scheme": "light", "prefers-reduced-motion": "no-preference", "forced-colors": "none"}
_DEEPEST = 100
_LONGEST_CACHED = 20_000


class Rule(NamedTuple):
    selector: Selector
    specificity: tuple[int, int, int]
    needs: frozenset[str]
    """The names, classes and ids that a page must have for it to match."""
    key: str
    """One of the keys of each element that it matches."""
    by_key_alone: bool
    above: int
    """The bits that such an element's ancestors have."""
    widths: frozenset[int]
    block: Block


def rules_of(css: str, media: str, quirks: bool) -> list[Rule]:
    return (_cached if len(css) + len(media) <= _LONGEST_CACHED else _cached.__wrapped__)(css, media, quirks)


@lru_cache(maxsize=32)
def _cached(css: str, media: str, quirks: bool) -> list[Rule]:
    return list(_rules(tokens_of(css), _widths(tokens_of(media)), quirks, 0))


def _rules(tokens: list[Token], widths: frozenset[int], quirks: bool, depth: int) -> Iterator[Rule]:
    for rule in tinycss2.parse_stylesheet(tokens) if widths and depth < _DEEPEST else ():
        if rule.type == "qualified-rule":
            if any(block := block_of(tinycss2.parse_declaration_list(rule.content), quirks)):
                yield from _selected(rule.prelude, block, widths, quirks)
        elif rule.type == "at-rule" and rule.content:
            kind, negated = rule.lower_at_keyword, [word(each) for each in significant(rule.prelude)[:1]] == ["not"]
            if kind in ("media", "layer") or (kind == "supports" and not negated):
                inner = widths & _widths(rule.prelude) if kind == "media" else widths
                yield from _rules(rule.content, inner, quirks, depth + 1)


def _selected(prelude: list[Token], block: Block, widths: frozenset[int], quirks: bool) -> Iterator[Rule]:
    try:
        selectors = list(parser.parse(prelude))
    except (parser.SelectorError, RecursionError, AttributeError):  # the last: it expects more after "[a|"
        return
    for selector in selectors if all(is_valid(each.parsed_tree) for each in selectors) else ():
        keys = [[key_of(simple, quirks) for simple in part] for part in compounds(selector.parsed_tree)]
        if not selector.pseudo_element:
            key = min(filter(None, keys[0]), default="*")  # ids sort before classes, and those before names
            needs = frozenset(each for part in keys for each in part if each)
            is_alone, above = keys in ([[key]], [[]]), bits_of(keys_above(selector.parsed_tree, quirks))
            yield Rule(selector.parsed_tree, selector.specificity, needs, key, is_alone, above, widths, block)


def _widths(query: list[Token]) -> frozenset[int]:
    return frozenset(width for width in WIDTHS if any(_holds(each, width, 0) for each in split(query)))


def _holds(query: list[Token], width: int, depth: int) -> bool:
    words = [word(token) for token in query]
    terms = [
        _feature(significant(token.content), width, depth) if token.type == "() block" else name in ("all", "screen")
        for token, name in zip(query, words, strict=True)
        if name not in ("not", "only", "and", "or")
    ]
    return (any(terms) if "or" in words else all(terms)) != (words[:1] == ["not"])


def _feature(tokens: list[Token], width: int, depth: int) -> bool:
    if not tokens or depth > _DEEPEST:
        return False
    if tokens[0].type == "() block" or word(tokens[0]) == "not":
        return _holds(tokens, width, depth + 1)
    name = next(filter(None, map(word, tokens)), "")
    if not name.endswith(("width", "height")):
        if name in _FEATURES:
            return word(tokens[-1]) == _FEATURES[name]
        if name == "orientation":
            return word(tokens[-1]) == ("portrait" if width < _HEIGHT else "landscape")
        if name.endswith(("pixel-ratio", "resolution")):
            return "min-" in name and (length(tokens[-1]) or 0) <= 1
        return name in ("color", "min-color", "hover", "pointer")
    actual = width if name.endswith("width") else _HEIGHT
    # As a chain of comparisons, such as "400px <= width < 700px".
    signs = {"min": ">=", "max": "<="}.get(name[:3], "")
    left = None
    for token in tokens:
        if token.type == "literal":
            signs += token.value if token.value != ":" else "" if signs else "="
        elif (right := actual if token.type == "ident" else length(token)) is None:
            return False
        elif left is None:
            left = right
        elif ("<" if left < right else ">" if left > right else "=") not in signs:
            return False
        else:
            left, signs = right, ""
    return True
