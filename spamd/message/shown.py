"""Which of a mail's parts its reader is shown, and their text."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from spamd import limits
from spamd.message.decoding import declared_charset, decode_text
from spamd.message.html import Link, read_html
from spamd.message.mime import Part

Kind = Literal["plain", "html", "invite"]

_BY_TYPE: dict[str, Kind] = {
    **dict.fromkeys(("text/html", "application/xhtml+xml", "image/svg+xml", "text/x-amp-html"), "html"),
    **dict.fromkeys(("text/calendar", "text/x-vcalendar", "application/ics"), "invite"),
}
_BY_EXTENSION: dict[str, Kind] = {
    **dict.fromkeys("htm html shtm shtml xht xhtml svg".split(), "html"),
    **dict.fromkeys("ics ical vcs".split(), "invite"),
    "txt": "plain",
}
_FOLD = re.compile(r"\r?\n[ \t]")
_INVITE_TEXT = re.compile(
    r'^(SUMMARY|DESCRIPTION|LOCATION|COMMENT|URL|ATTACH|X-ALT-DESC)(?:;(?>[^:"\n]++|"[^"\n]*+")*+)?:(.*+)', re.M | re.I
)
_MARKUP = re.compile(r"</[a-z]\w*+>|<br\s*+/?>|<a\s++href", re.I)
_ESCAPE = re.compile(r"\\([\\;,nN])")


class Shown(Struct, gc=False):
    text: str
    links: Sequence[Link] = ()
    hidden: str = ""
    is_cut: bool = False


def kind_of(part: Part) -> Kind | None:
    """An attachment opens by its name, whatever its type."""
    named = _BY_EXTENSION.get(part.filename.rpartition(".")[2].strip().lower()) if part.filename else None
    typed = _BY_TYPE.get(part.media_type)
    return typed or named or ("plain" if part.media_type.startswith("text/") else None)


def shown_parts(parts: Sequence[Part], charset: bytes, mails: int = 1) -> dict[int, Shown]:
    """By their places. ``charset`` is for those that declare none. So many ``mails`` share the limit on styles."""
    if len(parts) == 1:
        # A multipart's own content is a preamble that nobody sees, unless no part follows.
        kind = kind_of(parts[0]) or ("plain" if parts[0].media_type.startswith("multipart/") else None)
        return {0: _read(parts[0], kind, charset, limits.PART_BYTES, mails)} if kind else {}
    kinds = {place: kind for place, part in enumerate(parts) if (kind := kind_of(part))}
    share = _share([parts[place] for place in kinds])
    shown: dict[int, Shown] = {}
    pages = mails * sum(kind != "plain" for kind in kinds.values())
    for place in reversed(kinds):
        if not _is_replaced(parts, place, kinds, shown):
            shown[place] = _read(parts[place], kinds[place], charset, share, pages)
    return shown


def _is_replaced(parts: Sequence[Part], place: int, kinds: dict[int, Kind], later: dict[int, Shown]) -> bool:
    """Of alternatives, readers are shown the last that has anything in it. An invite comes beside it."""
    rivals = (n for n in reversed(later) if kinds[n] != "invite" and (later[n].text or later[n].links))
    if kinds[place] == "invite" or (rival := next(rivals, None)) is None:
        return False
    while place != rival and (last := max(place, rival)) >= 0:  # up to the part that holds both
        place, rival = min(place, rival), parts[last].parent
    return place >= 0 and parts[place].media_type == "multipart/alternative"


def _share(parts: Sequence[Part]) -> int:
    """How many bytes of each text are read. The short ones leave their share to the long ones."""
    sizes, budget = sorted(part.end - part.start for part in parts), limits.TEXT_BYTES_PER_MAIL
    for done, size in enumerate(sizes):
        if size > (share := budget // (len(sizes) - done)):
            return min(share, limits.PART_BYTES)
        budget -= size
    return limits.PART_BYTES


def _read(part: Part, kind: Kind, charset: bytes, share: int, pages: int) -> Shown:
    contents = part.contents(share)
    charset = part.charset or (kind == "html" and declared_charset(contents[0])) or charset
    pieces = [decode_text(content, charset) for content in contents]
    if kind == "plain":
        return Shown("\n".join(pieces).strip(), is_cut=len(contents) > 1)
    rendered = [
        read_html(_invite_as_html(piece) if kind == "invite" else piece, 1 / pages / len(pieces)) for piece in pieces
    ]
    text, links = "\n".join([each.text for each in rendered]).strip(), [n for each in rendered for n in each.links]
    is_cut = len(contents) > 1 or rendered[0].is_cut
    return Shown(text, links, " ".join([each.hidden for each in rendered]).strip(), is_cut)


def _invite_as_html(calendar: str) -> str:
    """The fields that calendars show. Some show markup in a description, and the others its source."""
    found = _INVITE_TEXT.findall(_FOLD.sub("", calendar))
    plain, marked_up = list[str](), list[str]()
    for name, text in found:
        if name.upper() == "X-ALT-DESC" or (name.upper() == "DESCRIPTION" and _MARKUP.search(text)):
            marked_up.append(text)
        elif name.upper() != "ATTACH" or "://" in text[:10]:
            plain.append(text.replace("<", "&lt;"))
    # Markup comes last, where a tag that is left open cannot hide the other fields.
    unescaped = _ESCAPE.sub(lambda escape: "<br>" if escape[1] in "nN" else escape[1], "<br>".join(plain + marked_up))
    return re.sub(r"<(?=\w+://|mailto:|tel:)", "&lt;", unescaped)
