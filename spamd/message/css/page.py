"""From a page's attributes, rules and styles to the state of each element."""

import re
from bisect import bisect_left, bisect_right
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd import limits
from spamd.compiled import Indices, code_points
from spamd.message.css.cascade import Variables, cascade, indexed, ranked_of, winners
from spamd.message.css.declarations import EXCESS, Block, Values, longhands, style_block, tokens_of
from spamd.message.css.looks import INHERITED, Look, look_of
from spamd.message.css.selectors import Element, Matcher, bits_of
from spamd.message.css.sheets import WIDTHS, Rule, rules_of
from spamd.message.css.values import attribute_colour, significant
from spamd.message.names import BLOCK, CLOSING, IN_SVG, OVERRIDES, SHEET, TAG, number
from spamd.message.references import resolved
from spamd.message.states import States
from spamd.message.style_rules import idle_rules, rules_in
from spamd.message.tags import CONTENT, ELEMENT, END, FLAGS, NAME, PADDING, START, Tags
from spamd.message.tree import BODY_ELEMENT, PARENT, Elements
from spamd.message.tree import TAG as OPENED_BY

_NAME = re.compile(r"<([^ \t\n\r\f/>]*+)")
_ATTRIBUTE = re.compile(r"""([^\s/>][^\s=/>]*+)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s>]*+)))?""", re.ASCII)
_BY_SIBLINGS = re.compile(r"[+\\]|~(?!=)|-child|-of-type", re.I)
_UNRENDERED = frozenset("audio canvas datalist meter progress rp template video".split())
_UNDRAWN = frozenset("title desc metadata defs clippath mask marker pattern symbol script".split())
_SVG_PROPERTIES = "display visibility opacity fill fill-opacity stroke color font-size transform x y".split()
_NO_LOOK = frozenset("href src alt title width height".split())
_SHAPES = frozenset("rect circle ellipse path polygon image".split())
_DISPLAYS = {"table": "table", "tr": "table-row", "td": "table-cell", "th": "table-cell", "tbody": "table-row-group"}
_FONT_SIZES = significant(tokens_of("0 10px 13px 16px 18px 24px 32px 48px"))
_LINK_BLUE = (0, 0, 0xEE / 255, 1)
_LONGEST_CACHED = 500
_ELEMENT_WORK = 20


class Markup(NamedTuple):
    """What an opening tag says."""

    name: str
    attributes: dict[str, str]
    keys: frozenset[str]
    bits: int
    values: Values
    """From its name and attributes. Any rule overrides them."""
    style: Block | None
    speaks: bool
    """Whether the tag alone can make it look other than its parent."""
    likeness: str
    """The same for tags that differ only in what never bears on their look, such as an address."""


def apply_styles(
    html: str, tags: Tags, elements: Elements, quirks: bool, states: States, suspected: NDArray[np.bool_], most: int
) -> bool:
    """Fill in the suspects' states, and mark the tags that a style makes blocks. Gives whether a limit cut styles."""
    sheets = tags[tags[:, FLAGS] & SHEET > 0][:, [ELEMENT, CONTENT, END, FLAGS]].tolist()
    own = elements[BODY_ELEMENT + 1 :, OPENED_BY]
    texts = _texts(html, tags, sheets, own[suspected[BODY_ELEMENT + 1 :]]) if sheets else {}
    by_siblings = any(map(_BY_SIBLINGS.search, texts.values()))
    # The work goes by the characters of the sheets and of the suspects' tags.
    sizes = np.where(tags[:, FLAGS] & SHEET, tags[:, END], tags[:, CONTENT]) - tags[:, START] + _ELEMENT_WORK
    needed, sizes = suspected | by_siblings, np.append([0, 0], sizes[own])
    taken = needed & (np.cumsum(sizes * needed) <= most)
    chosen, places, is_cut = np.flatnonzero(taken), np.cumsum(taken) - 1, bool((taken != needed).any())
    sheets, elements = [each for each in sheets if taken[each[0]]], elements[chosen]
    elements[1:, PARENT] = places[elements[1:, PARENT]]
    # A reopened element shares its tag, which is read once.
    opening, which = np.unique(elements[BODY_ELEMENT + 1 :, OPENED_BY], return_inverse=True)
    starts, stops, kinds = tags[opening][:, [START, CONTENT, FLAGS]].T.tolist()
    sources = [_root(html, tags, "html"), _root(html, tags, "body")]
    sources += [
        (html[start:stop], kind & (BLOCK | IN_SVG)) for start, stop, kind in zip(starts, stops, kinds, strict=True)
    ]
    read = {source: _markup(*source, quirks) for source in set(sources)}
    sources[2:] = [sources[at] for at in (which + 2).tolist()]
    page = _Page([read[source] for source in sources], [flags for _, flags in sources], elements, quirks)
    rules: list[Rule] = []
    for element, start, _, flags in sheets:
        attributes = page.markups[places[element]].attributes
        if attributes.get("type", "").lower() in ("", "text/css") and not page.in_template[places[element]]:
            css = texts[start].replace("<![CDATA[", "").replace("]]>", "") if flags & IN_SVG else texts[start]
            rules += rules_of(css, attributes.get("media", ""), quirks)
    keys = frozenset().union(*[markup.keys for markup in read.values()])
    rules = [rule for rule in rules if rule.needs <= keys]
    screens = {tuple(width in rule.widths for rule in rules): width for width in sorted(WIDTHS)}
    shown = [page.states([rule for rule in rules if width in rule.widths]) for width in screens.values()]
    is_known = (states[chosen] > 0) | ~suspected[chosen]  # mere siblings lack their rules
    states[chosen] = np.where(is_known, states[chosen], np.array(shown, np.uint8).min(axis=0))
    for blocks, flag in (page.inlines, 0), (page.blocks, BLOCK):
        if blocks:
            changed = np.isin(tags[:, ELEMENT], chosen[list(blocks)])
            tags[changed, FLAGS] = tags[changed, FLAGS] & ~BLOCK | flag
    if page.overrides:
        tags[np.isin(tags[:, ELEMENT], chosen[list(page.overrides)]), FLAGS] |= OVERRIDES
    return is_cut or page.excess or page.matcher.steps < 0


def _texts(html: str, tags: Tags, sheets: list[list[int]], styled: Indices) -> dict[int, str]:
    """Each sheet by its start, without the rules that touch none of these tags."""
    idle, texts = idle_rules(rules_in(code_points(html + PADDING), tags), styled).ravel().tolist(), {}
    for _, start, stop, _ in sheets:
        edges = [start, *idle[bisect_left(idle, start) : bisect_right(idle, stop)], stop]
        texts[start] = "".join([html[first:last] for first, last in zip(edges[::2], edges[1::2], strict=True)])
    return texts


def _root(html: str, tags: Tags, name: str) -> tuple[str, int]:
    """All tags of this name make one element."""
    own = tags[(tags[:, NAME] == number(TAG, name)) & (tags[:, FLAGS] & CLOSING == 0)].tolist()
    return " ".join([f"<{name}", *[html[tag[START] + len(name) + 1 : tag[CONTENT] - 1] for tag in own]]), BLOCK


def _markup(tag: str, flags: int, quirks: bool) -> Markup:
    return (_cached if len(tag) <= _LONGEST_CACHED else _cached.__wrapped__)(tag, flags, quirks)


@lru_cache(maxsize=4096)
def _cached(tag: str, flags: int, quirks: bool) -> Markup:
    name = _NAME.findall(tag[:200])[0].lower()
    found = reversed(_ATTRIBUTE.findall(tag, len(name) + 1))
    attributes = {key.lower(): resolved(double or single or bare) for key, double, single, bare in found}
    keys = [f".{each}" for each in attributes.get("class", "").split()] + ["#" + attributes.get("id", "")]
    style = style_block(attributes["style"], quirks) if "style" in attributes else None
    values = _drawn(attributes) if flags & IN_SVG else _presented(name, attributes)
    keys = [name, "*", *(map(str.lower, keys) if quirks else keys)]
    speaks = bool(values or (style and any(style))) or name in ("a", "table") or name in _UNRENDERED
    likeness = repr((name, flags, [(key, key in _NO_LOOK or value) for key, value in attributes.items()]))
    return Markup(name, attributes, frozenset(keys), bits_of(keys), values, style, speaks, likeness)


def _presented(name: str, attributes: dict[str, str]) -> Values:
    values: Values = {}
    if ink := attributes.get("color" if name == "font" else "text" if name == "body" else ""):
        values["color"] = attribute_colour(ink[:128])
    if name in _DISPLAYS or name in ("body", "thead", "tfoot", "marquee"):
        if ground := attributes.get("bgcolor"):
            values["background-color"] = attribute_colour(ground[:128])
        if attributes.get("background"):
            values["background-image"] = "image"
    if name == "font" and (size := re.match(r"\s*+([+-]?)(\d{1,9})", attributes.get("size", ""))):
        values["font-size"] = _FONT_SIZES[min(max(3 + int(size[0]), 1) if size[1] else int(size[2]), 7)]
    if attributes.get("dir", "").lower() == "rtl":
        values |= {"direction": "rtl", "unicode-bidi": "bidi-override" if name == "bdo" else None}
    if "hidden" in attributes or "popover" in attributes or (name == "dialog" and "open" not in attributes):
        values["display"] = "none"
    return values


def _drawn(attributes: dict[str, str]) -> Values:
    values: Values = {}
    for each in _SVG_PROPERTIES:
        if each in attributes:
            values |= longhands(each, significant(tokens_of(attributes[each])), True)
    return values


class _Page:
    def __init__(self, markups: list[Markup], flags: list[int], elements: Elements, quirks: bool) -> None:
        self.markups, self.flags, self.quirks = markups, flags, quirks
        self.parents: list[int] = elements[:, PARENT].tolist()
        self.matcher = Matcher(quirks, limits.SELECTOR_STEPS + limits.SELECTOR_STEPS_PER_ELEMENT * len(markups))
        self.blocks, self.inlines, self.overrides = set[int](), set[int](), set[int]()
        self.excess = False
        self.elements: list[Element] = []
        self.in_template = [False]
        for markup, parent in zip(markups[1:], self.parents[1:], strict=True):
            self.in_template.append(markup.name == "template" or self.in_template[parent])

    def states(self, rules: list[Rule]) -> list[int]:
        """On a screen where these rules hold."""
        by_key, others = indexed(rules)
        if others and not self.elements:
            self._link_elements()
        link = attribute_colour(self.markups[BODY_ELEMENT].attributes.get("link", "")[:128]) or _LINK_BLUE
        # Elements that share their tag, their rules and their parent's result share theirs.
        results: list[tuple[Look, Variables, int, str | None, bool]] = [(Look(), (), 0, None, False)]
        known: dict[tuple[object, ...], int] = {}
        equals: dict[tuple[object, ...], int] = {}
        chosen: list[int] = []
        painted = False
        distinct = {markup.keys for markup in self.markups} if rules else ()
        own = {keys: winners([by_key[key] for key in keys if key in by_key]) for keys in distinct if by_key}
        tried = {keys: [others[key] for key in sorted(keys) if key in others] for keys in distinct if others}
        for at, markup in enumerate(self.markups):
            parent = chosen[self.parents[at]] if at else 0
            matched = self._matched(tried[markup.keys], at) if others else ()
            if not (markup.speaks or matched or own.get(markup.keys) or self.flags[at] & IN_SVG):
                chosen.append(parent)
                continue
            painted |= markup.name in _SHAPES and markup.attributes.get("fill") not in (
                "none",
                "white",
                "#fff",
                "#ffffff",
            )
            if (result := known.get(key := (parent, markup.likeness, matched, painted))) is None:
                look, variables = results[parent][:2]
                values, in_svg = dict(markup.values), bool(self.flags[at] & IN_SVG)
                if markup.name == "a" and "href" in markup.attributes and not in_svg:
                    values["color"] = link
                elif markup.name == "table" and self.quirks:
                    values |= {"color": results[chosen[BODY_ELEMENT]][0].ink, "font-size": _FONT_SIZES[3]}
                if markup.style or matched or own.get(markup.keys):
                    ranked = [*own.get(markup.keys, ()), *[ranked_of(rules[place], place) for place in matched]]
                    variables = cascade(values, ranked, markup.style, variables, self.quirks)
                display, self.excess = values.get("display"), self.excess or EXCESS in values
                # Buttons are hidden from Outlook only, which has its own; so is what a rule displays.
                unrendered = values.get("mso-hide") == "all" and not display and markup.name != "a"
                if unrendered or markup.name in (_UNDRAWN if in_svg else _UNRENDERED):
                    values["display"] = "none"
                elif not display and self.flags[at] & BLOCK and not values.keys() <= INHERITED:
                    values["display"] = _DISPLAYS.get(markup.name, "block")
                if in_svg:  # Any shape may lie behind the text, which is black unless it is filled.
                    look = look._replace(ground=None if painted else look.ground, fill=look.fill or (0, 0, 0, 1))
                look = look_of(look, values, in_svg)
                state = look.state
                self.excess |= bool(state and (values.get("animation") or values.get("animation-name")))  # may fade in
                overrides = values.get("direction") == "rtl" and "override" in (values.get("unicode-bidi") or "")
                same = look, display, overrides, *map(id, variables)
                known[key] = result = equals.setdefault(same, len(results))
                if result == len(results):
                    results.append((look, variables, state, display, overrides))
            chosen.append(result)
            if results[result][4]:
                self.overrides.add(at)
            if (display := results[result][3]) and markup.name not in ("br", "img"):
                (self.inlines if display in ("inline", "contents") else self.blocks).add(at)
        return [results[result][2] for result in chosen]

    def _matched(self, candidates: list[list[tuple[int, Rule]]], at: int) -> tuple[int, ...]:
        element, matched = self.elements[at], []
        for rules in candidates:
            for place, rule in rules:
                if self.matcher.steps < 0:
                    return ()
                if rule.above & element.above != rule.above:
                    self.matcher.steps -= 1
                    continue
                try:
                    if self.matcher.matches(rule.selector, element):
                        matched.append(place)
                        self.matcher.steps -= sum(map(len, rule.block))
                except RecursionError:
                    self.matcher.steps -= 1000
        return tuple(matched)

    def _link_elements(self) -> None:
        for markup, at in zip(self.markups, self.parents, strict=True):
            parent = self.elements[at] if at >= 0 else None
            siblings = parent.children if parent else []
            above = parent.above | self.markups[at].bits if parent else 0
            siblings.append(
                Element(markup.name, markup.attributes, markup.keys, parent, siblings, len(siblings), [], above)
            )
            self.elements.append(siblings[-1])
