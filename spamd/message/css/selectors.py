"""Match selectors, which cssselect2 parses. Its own matcher has no bound: "a a a a b" takes it years on a deep page."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cssselect2 import parser
from tinycss2.nth import parse_nth

Selector = Any

_STATES = frozenset("hover active focus focus-within focus-visible visited target checked disabled empty has".split())
_PLACES = frozenset(
    f"{which}-{among}" for which in ("first", "last", "only", "nth", "nth-last") for among in ("child", "of-type")
)
_PSEUDO_CLASSES = _STATES | _PLACES | {"root", "link", "any-link", "lang", "enabled"}
_FILTER_BITS = 512


@dataclass(slots=True, eq=False)
class Element:
    name: str
    attributes: dict[str, str]
    keys: frozenset[str]
    """Its name, its classes after a dot, its id after a hash, and a star."""
    parent: "Element | None"
    siblings: "list[Element]"
    place: int
    children: "list[Element]"
    above: int
    """The bits of its ancestors' keys."""


def bits_of(keys: Iterable[str]) -> int:
    """A Bloom filter, by which most rules are passed over without a walk through an element's ancestors."""
    return sum({1 << zlib.crc32(key.encode(errors="replace")) % _FILTER_BITS for key in keys})


def key_of(simple: Selector, quirks: bool) -> str | None:
    match simple:
        case parser.LocalNameSelector():
            return str(simple.lower_local_name)
        case parser.ClassSelector() | parser.IDSelector():
            return repr(simple).lower() if quirks else repr(simple)
    return None


def compounds(selector: Selector) -> list[list[Selector]]:
    """From right to left."""
    found = []
    while isinstance(selector, parser.CombinedSelector):
        found.append(selector.right.simple_selectors)
        selector = selector.left
    return [*found, selector.simple_selectors]


def keys_above(selector: Selector, quirks: bool) -> Iterator[str]:
    """Those that the ancestors of a matching element have."""
    while isinstance(selector, parser.CombinedSelector):
        is_upward, selector = selector.combinator in " >", selector.left
        compound = selector.right if isinstance(selector, parser.CombinedSelector) else selector
        yield from filter(None, [key_of(each, quirks) for each in compound.simple_selectors if is_upward])


def is_valid(selector: Selector) -> bool:
    pseudo = parser.PseudoClassSelector, parser.FunctionalPseudoClassSelector
    return all(
        each.name in _PSEUDO_CLASSES for part in compounds(selector) for each in part if isinstance(each, pseudo)
    )


@dataclass(slots=True)
class Matcher:
    quirks: bool
    steps: int
    """When they are used up, nothing matches."""

    def matches(self, selector: Selector, element: Element) -> bool:
        self.steps -= 1
        if self.steps < 0:
            return False
        match selector:
            case parser.CompoundSelector():
                return all(self.matches(each, element) for each in selector.simple_selectors)
            case parser.CombinedSelector():
                return self.matches(selector.right, element) and self._left_matches(selector, element)
            case parser.AttributeSelector():
                value = element.attributes.get(selector.lower_name)
                self.steps -= len(value or "") // 100
                return value is not None and _value_matches(selector, value)
            case parser.NegationSelector() | parser.MatchesAnySelector() | parser.SpecificityAdjustmentSelector():
                found = any(self.matches(each.parsed_tree, element) for each in selector.selector_list)
                return found != isinstance(selector, parser.NegationSelector)
            case parser.PseudoClassSelector() | parser.FunctionalPseudoClassSelector():
                return self._is(selector, element)
        return key_of(selector, self.quirks) in element.keys

    def _left_matches(self, selector: Selector, element: Element) -> bool:
        upward, other = selector.combinator in " >", element
        while self.steps > 0:
            before = other.parent if upward else other.siblings[other.place - 1] if other.place else None
            if before is None:
                break
            if self.matches(selector.left, other := before):
                return True
            if selector.combinator in ">+":
                break
        return False

    def _is(self, selector: Selector, element: Element) -> bool:
        name = selector.name
        if name not in _PLACES:
            is_link = element.name == "a" and "href" in element.attributes
            return element.parent is None if name == "root" else is_link and name in ("link", "any-link")
        before, after = element.place, len(element.siblings) - element.place - 1
        if name.endswith("type"):
            self.steps -= len(element.siblings) // 10
            alike = [each for each in element.siblings if each.name == element.name]
            before, after = alike.index(element), len(alike) - alike.index(element) - 1
        if not name.startswith("nth"):
            return not (before + after if name.startswith("only") else after if "last" in name else before)
        arguments = getattr(selector, "arguments", [])
        self.steps -= len(arguments)
        try:
            step, offset = parse_nth(arguments) or (0, 0)
        except (StopIteration, AttributeError):  # the library's answer to a formula that stops short
            return False
        distance = (after if "last" in name else before) + 1 - offset
        return bool(distance % step == 0 and distance // step >= 0 if step else distance == 0)


def _value_matches(selector: Selector, value: str) -> bool:
    wanted = selector.value or ""
    if selector.case_sensitive is False:
        wanted, value = wanted.lower(), value.lower()
    match selector.operator:
        case "=":
            return value == wanted
        case "~=":
            return wanted in value.split()
        case "|=":
            return f"{value}-".startswith(f"{wanted}-")
        case "^=":
            return bool(wanted) and value.startswith(wanted)
        case "$=":
            return bool(wanted) and value.endswith(wanted)
        case "*=":
            return bool(wanted) and wanted in value
    return True
