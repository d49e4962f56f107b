"""The declarations that bear on whether text is seen, as longhands. Invalid ones are dropped, as in a browser."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2
from tinycss2.ast import NumberToken

from spamd import limits
from spamd.message.css.values import Token, colour, flattened, length, significant, split, word

Values = dict[str, Any]
"""By property. None stands for the value that it would have without a declaration."""

EXCESS = "excess"
"""Stands in for a property whose value is too long to be read."""
SIDES = ("top", "right", "bottom", "left")
_KEYWORDS = {
    "display": """none block inline inline-block flex inline-flex grid inline-grid contents flow-root list-item table
        inline-table table-row table-cell table-caption table-row-group table-header-group table-footer-group
        table-column table-column-group -webkit-box""",
    "visibility": "visible hidden collapse",
    "content-visibility": "visible hidden auto",
    "position": "static relative absolute fixed sticky",
    "float": "none left right",
    "mso-hide": "none all",
    "contain": "none paint strict content",
    "background-clip": "text border-box padding-box content-box",
    "direction": "ltr rtl",
    "unicode-bidi": "normal embed isolate plaintext bidi-override isolate-override",
    "overflow-x": "visible hidden clip auto scroll",
    "overflow-y": "visible hidden clip auto scroll",
}
_ALLOWED = {name: frozenset(words.split()) for name, words in _KEYWORDS.items()}
_LENGTHS = frozenset(
    """opacity fill-opacity zoom line-height text-indent width height max-width max-height min-width min-height
    top right bottom left margin-top margin-right margin-bottom margin-left padding-top padding-right padding-bottom
    padding-left x y""".split()
)
_COLOURS = frozenset("color background-color text-fill-color fill stroke".split())
_LISTS = frozenset("filter clip clip-path transform scale translate text-shadow animation animation-name".split())
_SHORTHANDS = {
    "font": ("font-size", "line-height"),
    "background": ("background-color", "background-image"),
    "overflow": ("overflow-x", "overflow-y"),
    "inset": SIDES,
    "margin": tuple(f"margin-{side}" for side in SIDES),
    "padding": tuple(f"padding-{side}" for side in SIDES),
}
_KNOWN = {*_KEYWORDS, *_LENGTHS, *_COLOURS, *_LISTS, *_SHORTHANDS, "font-size", "background-image"}
_INITIAL = {
    "color": (0, 0, 0, 1),
    "visibility": "visible",
    "display": "inline",
    "font-size": NumberToken(0, 0, 16, 16, ""),
}
_NAMED_SIZES = dict(
    zip(
        "xx-small x-small small medium large x-large xx-large xxx-large smaller larger".split(),
        significant(tinycss2.parse_component_value_list("9px 10px 13px 16px 18px 24px 32px 48px 83% 120%")),
        strict=True,
    )
)
_LONG_NUMBER = re.compile(r"(?<![\d.])(?=\d{31})0*(\d{1,30})\d*+")
_HEXADECIMAL = re.compile(r"[0-9a-fA-F]{6}|[0-9a-fA-F]{3}")
_LONGEST_CACHED = 500


class Pending(NamedTuple):
    """A value with a variable, which each element reads for itself."""

    name: str
    tokens: list[Token]


class Block(NamedTuple):
    normal: Values
    important: Values
    variables: dict[str, list[Token]]


def tokens_of(css: str) -> list[Token]:
    """Python refuses to convert an integer of thousands of digits."""
    return list(tinycss2.parse_component_value_list(_LONG_NUMBER.sub(r"\1", css), skip_comments=True))


def style_block(style: str, quirks: bool) -> Block:
    return (_cached if len(style) <= _LONGEST_CACHED else _cached.__wrapped__)(style, quirks)


@lru_cache(maxsize=2048)
def _cached(style: str, quirks: bool) -> Block:
    return block_of(tinycss2.parse_declaration_list(tokens_of(style)), quirks)


def block_of(declarations: list[Token], quirks: bool) -> Block:
    block = Block({}, {}, {})
    for each in declarations:
        if each.type != "declaration":
            continue
        if each.name.startswith("--"):
            block.variables[each.name] = significant(each.value)
        elif (name := each.lower_name.removeprefix("-webkit-")) in _KNOWN:
            tokens, values = significant(each.value), block.important if each.important else block.normal
            if len(inner := flattened(tokens)) > limits.STYLE_VALUE_TOKENS:  # each element would work through it
                values[EXCESS] = True
            elif any(word(token) == "var" for token in inner):
                values.update(dict.fromkeys(_SHORTHANDS.get(name, [name]), Pending(name, tokens)))
            else:
                values.update(longhands(name, tokens, quirks))
    return block


def longhands(name: str, tokens: list[Token], quirks: bool) -> Values:
    names = _SHORTHANDS.get(name, (name,))
    if not tokens:
        return {}
    if len(tokens) == 1 and word(tokens[0]) in ("inherit", "initial", "unset", "revert", "revert-layer"):
        return {each: _INITIAL.get(each) if word(tokens[0]) == "initial" else None for each in names}
    if name in _LISTS:
        return {name: tokens}
    if name in ("background", "background-image"):
        return {each: value for each, value in _background(tokens).items() if each in names}
    if name == "font":
        return _font(tokens, quirks)
    if len(tokens) > len(names):
        return {}
    # One to four values go round the sides.
    tokens = [*tokens, *tokens[:1] * (2 - len(tokens))]
    tokens = [*tokens, *tokens[len(tokens) - 2 : 2]]
    values = {each: _value(each, token, quirks) for each, token in zip(names, tokens, strict=False)}
    return {} if any(value is None for value in values.values()) else values


def _value(name: str, token: Token, quirks: bool) -> Any:
    if name in _KEYWORDS:
        return word(token) if word(token) in _ALLOWED[name] else None
    if name in _COLOURS:
        if name in ("fill", "stroke") and (token.type == "url" or word(token) in ("none", "url")):
            return (0, 0, 0, 0) if word(token) == "none" else "image"
        bare = quirks and token.type in ("ident", "number", "dimension") and _HEXADECIMAL.fullmatch(token.serialize())
        return colour(token) or (colour(tokens_of("#" + bare[0])[0]) if bare else None)
    if name == "font-size" and word(token) in _NAMED_SIZES:
        return _NAMED_SIZES[word(token)]
    if token.type == "ident":
        return token if name != "font-size" and word(token) in ("auto", "none", "normal") else None
    needs_unit = not quirks and name not in ("opacity", "fill-opacity", "zoom", "line-height")
    if (size := length(token)) is None or (needs_unit and token.type == "number" and size):
        return None
    negative = size < 0 and token.type != "function" and name.endswith(("size", "width", "height"))
    return None if negative else token


def _font(tokens: list[Token], quirks: bool) -> Values:
    """The size follows the style and weight, and a family must follow it."""
    for at, token in enumerate(tokens[:-1]):
        is_weight = token.type == "number" and token.value >= 1 and (token.value >= 100 or not quirks)
        if not is_weight and (size := _value("font-size", token, quirks)):
            after = split(tokens[at + 1 :], "/")
            if len(after) == 1 or len(after[1]) > 1:
                return {"font-size": size, "line-height": after[1][0] if len(after) > 1 else None}
    return {}


def _background(tokens: list[Token]) -> Values:
    values: Values = {"background-color": None, "background-image": None}
    is_place: Callable[[str], object] = re.compile(
        r"none|(no-)?repeat(-[xy])?|top|left|right|bottom|center|scroll|fixed|local|cover|contain|auto|space|round|.*-box"
    ).fullmatch
    for token in tokens:
        if word(token).endswith("gradient") and token.type == "function":
            stops = {found for each in significant(token.arguments) if (found := colour(each))}
            values["background-image"] = stops.pop() if len(stops) == 1 else "image"
        elif token.type == "url" or word(token) in ("url", "image-set"):
            values["background-image"] = "image"
        elif found := colour(token):
            values["background-color"] = found
        elif token.type != "literal" and length(token) is None and not is_place(word(token)):
            return {}
    return values
