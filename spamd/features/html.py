"""What a reader sees of an HTML body, and where it links.

No tree is built: tree builders take quadratic time on nested or misnested tags, and senders choose
the tags. Every pattern here consumes what it matches, so time is linear at any depth.
"""

import re
from html import unescape
from typing import NamedTuple

_INSIDE_TAG = r"""(?:[^>=]++|=\s*+(?:"[^"]{0,2000}+"|'[^']{0,2000}+')?)*+>?"""
_UNSEEN = re.compile(
    r"<(?:!--(?:-?>|.*?(?:--!?>|\Z))|(script|style|title)(?=[\s/>]).*?(?:</\1[^>]*+>?|\Z))", re.I | re.S
)
_BLOCK_TAG = re.compile(
    r"</?(?:p|br|div|t[dhr]|table|li|[uod]l|d[dt]|h[1-6r]|img|center|blockquote|pre|option|section)\b" + _INSIDE_TAG,
    re.I,
)
_OTHER_TAG = re.compile(r"<[a-zA-Z/!?]" + _INSIDE_TAG)
_UNSEEN_OR_TAG = re.compile(f"{_UNSEEN.pattern}|<([a-z]{_INSIDE_TAG})", re.I | re.S)
_BRACKET_IN_VALUE = re.compile(r"""=\s*+(?:"[^"<]*+|'[^'<]*+)<""")
_NAMED_TAG = re.compile(r"<(/?)([a-zA-Z][\w:]*+)(" + _INSIDE_TAG + ")")
_LINK = re.compile(r"""=\s*+["']?((?i:https?:|mailto:)[^\s"'<>]{1,120})""")
_HIDING = re.compile(
    r"""display\s*+:\s*+none|visibility\s*+:\s*+hidden|\shidden(?=[\s>]|=["']?(?:hidden|["']))"""
    r"""|opacity\s*+:\s*+0(?![.\d]*[1-9])|font-size\s*+:\s*+(?:0(?![.\d]*[1-9])|[01](?:\.\d++)?p[xt])"""
)
_ATTRIBUTE = re.compile(r"""([^\s=/>]++)(?:\s*+=\s*+("[^"]*+"?|'[^']*+'?|[^\s>]*+))?""")
_FONT_SIZE = "font-size"
_HINTS = ("none", "hidden", "opacity", _FONT_SIZE)
_VOID = frozenset({"img", "br", "hr", "input", "meta", "link", "area", "col", "wbr", "base"})
_LONG_REFERENCE = re.compile(r"&#0*([0-9]{1,8})[0-9]*+")


class Page(NamedTuple):
    text: str
    hidden: str
    links: list[str]


def read_html(html: str) -> Page:
    html, hidden = _split_hidden(_without_unseen(html))
    return Page(_text(html), _text(hidden), list(dict.fromkeys(_LINK.findall(html))))


def _without_unseen(html: str) -> str:
    """Without comments, scripts and styles. One that seems to open within an attribute's value does not."""
    seen, removed = _UNSEEN.subn("", html)
    if not removed or not _BRACKET_IN_VALUE.search(html):
        return seen
    return _UNSEEN_OR_TAG.sub(lambda found: "<" + found[2].replace("<", " ") if found[2] else "", html)


def _text(html: str) -> str:
    text = _OTHER_TAG.sub("", _BLOCK_TAG.sub(" ", html)).replace("&nbsp;", " ")
    return " ".join(unescape(_LONG_REFERENCE.sub(r"&#\1", text)).split())


def _hiding(attributes: str) -> str:
    """What hides an element, if anything. Words in other attributes or properties, or overridden, do not."""
    if not _HIDING.search(attributes):
        return ""
    values = dict(reversed(_ATTRIBUTE.findall(attributes)))
    declarations = values.get("style", "").strip("\"'").split(";")
    in_force = {each.partition(":")[0].strip(): each.strip() for each in declarations}
    return next(filter(_HIDING.match, in_force.values()), "hidden" * ("hidden" in values))


def _split_hidden(html: str) -> tuple[str, str]:
    """The markup outside, and inside, the elements that an attribute hides."""
    lowered = html.lower()
    if not any(hint in lowered for hint in _HINTS) or not _HIDING.search(lowered):
        return html, ""
    shown, hidden = [], []
    hider, depth, position, by_size = "", 0, 0, False
    for tag in _NAMED_TAG.finditer(html):
        closing, name, attributes = tag[1], tag[2].lower(), tag[3].lower()
        if depth:
            depth += (name == hider) * (-1 if closing else 1)
            if by_size and _FONT_SIZE in attributes and not _HIDING.search(attributes):
                depth = 0  # layouts set a size of 0 on a cell, and a real one on the text in it
            if not depth:
                hidden.append(html[position : tag.start()])
                position = tag.start()
        elif not closing and name not in _VOID and (how := _hiding(attributes)):
            shown.append(html[position : tag.start()])
            hider, depth, position, by_size = name, 1, tag.end(), how.startswith(_FONT_SIZE)
    # An element that is never closed hides nothing here, since mail readers differ on where it ends.
    return "".join([*shown, html[position:]]), " ".join(hidden)
