"""CSS values: lengths, colours, and the variables in them."""

import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from tinycss2 import color4
from tinycss2.ast import FunctionBlock

from spamd.compiled import code_points
from spamd.message.hints import legacy_colour

Token = Any
Colour = tuple[float, float, float, float]
"""Red, green, blue and alpha, each from 0 to 1."""

FONT_PIXELS, SCREEN_PIXELS = 16.0, 1000.0
_PIXELS = {"px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "q": 0.945, "rem": FONT_PIXELS}
_PIXELS |= {size + "v" + side: SCREEN_PIXELS / 100 for size in ("", *"sld") for side in ("w", "h", "min", "max")}
_PIXELS |= {"deg": 1, "turn": 360, "rad": 57.2958}
_EMS = {"em": 1, "ex": 0.5, "ch": 0.5, "cap": 0.7, "ic": 1, "lh": 1.2}
_SYSTEM_COLOURS = dict.fromkeys("canvas field window".split(), "white")
_SYSTEM_COLOURS |= dict.fromkeys("canvastext fieldtext windowtext buttontext".split(), "black")
_FUNCTIONS: dict[str, Callable[[list[float]], float]] = {
    "calc": sum,
    "min": min,
    "max": max,
    "clamp": lambda values: sorted(values)[len(values) // 2],
}
_PRODUCTS = {"*": operator.mul, "/": operator.truediv}
_DEEPEST = 32
_MOST_TOKENS = 200


def significant(tokens: list[Token]) -> list[Token]:
    return [token for token in tokens if token.type not in ("whitespace", "comment")]


def word(token: Token) -> str:
    """A keyword or a function's name, in lower case; else empty."""
    return str(token.lower_value if token.type == "ident" else token.lower_name if token.type == "function" else "")


def split(tokens: list[Token], separator: str = ",") -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in significant(tokens):
        if token.type == "literal" and token.value == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def length(token: Token, em: float = FONT_PIXELS, whole: float = SCREEN_PIXELS, depth: int = 0) -> float | None:
    """In pixels, or None for what is no length. A percentage is a share of the whole."""
    if token.type in ("number", "percentage"):
        return float(token.value * (whole / 100 if token.type == "percentage" else 1))
    if token.type == "dimension":
        unit = token.lower_unit
        return (
            float(token.value * _PIXELS.get(unit, em * _EMS.get(unit, 0))) if unit in _PIXELS or unit in _EMS else None
        )
    function = "calc" if token.type == "() block" else word(token) if token.type == "function" else ""
    if function not in _FUNCTIONS or depth > _DEEPEST:
        return None
    results = []
    for part in split(token.content if token.type == "() block" else token.arguments):
        terms: list[float] = []
        for sign, operand in zip(["+", *part[1::2]], part[::2], strict=False):
            sign, value = str(getattr(sign, "value", sign)), length(operand, em, whole, depth + 1)
            if value is None or sign not in ("+", "-", "*", "/") or (sign == "/" and not value):
                return None
            terms.append(_PRODUCTS[sign](terms.pop(), value) if sign in _PRODUCTS else -value if sign == "-" else value)
        results.append(sum(terms))
    return _FUNCTIONS[function](results)


def colour(token: Token) -> Colour | str | None:
    """Or "currentcolor", or None for what is no colour."""
    if token.type == "function" and word(token) == "light-dark":
        token = next(iter(significant(token.arguments)), token)
    if word(token) == "windowtext":  # Word's name for black, which the library does not know
        return 0, 0, 0, 1
    try:
        found = color4.parse_color(_SYSTEM_COLOURS.get(word(token), token) if token.type == "ident" else token)
        if found is None or isinstance(found, str):
            return found and "currentcolor"
        if found.space in ("lab", "lch", "oklab", "oklch"):  # as the grey of that lightness
            channels = [found.to("lab").coordinates[0] / 100] * 3
        else:
            channels = found.to("srgb").coordinates if found.space in ("hsl", "hwb") else found.coordinates
    except (ValueError, ArithmeticError, IndexError, AttributeError):  # the library expects well-formed arguments
        return None
    red, green, blue, alpha = (min(max(each or 0, 0), 1) for each in (*channels, found.alpha))
    return red, green, blue, alpha


@lru_cache(maxsize=1024)
def attribute_colour(value: str) -> Colour | None:
    found = legacy_colour(code_points(value), 0, len(value))
    return ((found >> 16 & 255) / 255, (found >> 8 & 255) / 255, (found & 255) / 255, 1) if found else None


def flattened(tokens: list[Token]) -> list[Token]:
    """With the tokens inside functions and brackets."""
    found = list(tokens)
    for token in found:
        found += getattr(token, "arguments", None) or getattr(token, "content", ())
    return found


def substituted(tokens: list[Token], lookup: Callable[[str], list[Token] | None]) -> list[Token]:
    """With each var() replaced. Empty if they refer to each other in a circle, or multiply."""
    left = _MOST_TOKENS

    def replaced(tokens: list[Token]) -> Iterator[Token]:
        nonlocal left
        for token in tokens:
            if (left := left - 1) < 0:
                return
            if token.type == "function" and word(token) == "var":
                name, *rest = significant(token.arguments[:_MOST_TOKENS]) or [token]
                yield from replaced((lookup(name.value) if name.type == "ident" else None) or rest[1:])
            elif token.type == "function":
                yield FunctionBlock(0, 0, token.name, list(replaced(token.arguments)))
            elif token.type == "() block":
                yield FunctionBlock(0, 0, "calc", list(replaced(token.content)))
            else:
                yield token

    result = significant(list(replaced(tokens)))
    return result if left >= 0 else []
