"""What a mail forwards, attached or inline, if it could be someone's report of spam.

A spam can pose as a forward, with its offer in the note on top. So only a colleague's note may be long or have links.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from spamd import limits
from spamd.message.decoding import parameters_of
from spamd.message.document import Document
from spamd.message.html import Link
from spamd.message.links import hosts_in, registered_domain, usual_host
from spamd.message.mime import MESSAGES, Part
from spamd.message.shown import Shown

_NOTE_WORDS, _NOTE_CHARACTERS, _SIGNATURE_LINES = 30, 4000, 12
_ADDRESS = re.compile(r"(?<![\w.+=-])[\w.+=-]{1,100}+@[\w-]++(?>\.[\w-]++)*+")
_TO = re.compile(r"^(?:to|cc): (.*+)", re.M)
# With the vowel signs of Asian scripts and the marks of direction, which \w leaves out.
_LETTER = r"(?>[^\W\d]|[\u0300-\u036f\u0590-\u109f\u1780-\u17ff\u200c-\u200f\u202a-\u202e])"
_PREFIX = re.compile(rf"(?:\[[^\]]{{0,30}}+\]\s?)?\[?({_LETTER}{{1,16}}+) ?[:\uff1a]")
_REPLY = frozenset("re aw antw odp res rif ynt 回复 答复 回覆".split())
_ROBOTS = ("mailer-daemon@", "postmaster@")
# A line such as "From: ann", "*De :* ann" or "> 件名：offer".
_FIELD = re.compile(rf"[> \t]*+\*?({_LETTER}(?>{_LETTER}|[ .-]){{0,24}}+)[\xa0\u202f]?[:\uff1a](?!//)\*?\s*+(.*+)")
_OPEN_LIST = re.compile(r"<$|@[^@,;]*+[,;][^@]*+$")
_DATE = re.compile(r"\d[:.h]\d\d\b|(?<!\d)(?:19|20)\d\d(?!\d)")
_SUBJECT = frozenset("subject betreff objet sujet asunto assunto oggetto onderwerp temat тема 主题 件名 제목".split())
"""Only for a report whose own subject was rewritten."""
_QUOTE = re.compile(r"^> ?", re.M)
_SIGNATURE = re.compile(r"\n-- ?\r?\n")


class Inline(NamedTuple):
    sender: str
    address: str
    subject: str
    text: str
    links: list[Link]


def attached(parts: Sequence[Part], shown: Mapping[int, Shown], document: Document) -> list[bytes]:
    """The mails that are attached to this one, and not to those."""
    if len(parts) == 1 or not any(part.media_type in MESSAGES for part in parts) or _is_bounce(parts, document):
        return []
    own = {0: parts[0]}
    for place, part in enumerate(parts):
        if part.parent in own and own[part.parent].media_type not in MESSAGES and part.source is parts[0].source:
            own[place] = part
    messages = [part for part in own.values() if part.media_type in MESSAGES][: limits.FORWARDS]
    mails = [mail for part in messages if (mail := _content(part, parts)).strip()]
    notes = [shown[place] for place in own if place in shown]
    has_more = any(each.links for each in notes) or any(
        part.filename and part.media_type not in MESSAGES for part in own.values()
    )
    headers = mails[0][:_NOTE_CHARACTERS].decode(errors="replace") if mails else ""
    return mails if _is_report(document, "\n".join([each.text for each in notes]), has_more, headers) else []


def inline(parts: Sequence[Part], links: Sequence[Link], document: Document) -> Inline | None:
    """Mail programs of every language write a few of the original's headers above its text."""
    prefix = _PREFIX.match(document.subject)
    if prefix[1].lower() in _REPLY if prefix else not _is_from_colleague(document):
        return None
    lines = document.text[: 2 * _NOTE_CHARACTERS].splitlines(keepends=True)
    passed_on = None
    for start, stop, fields in _header_blocks(lines):
        if (found := _sender_and_subject(fields, document)) is None:
            continue
        sender, subject = found
        address = "".join(_ADDRESS.findall(sender)[-1:]).lower()
        begin, end = sum(map(len, lines[:stop])), len(document.text)
        note, text = "".join(lines[:start]), document.text[begin:]
        text = _QUOTE.sub("", text) if lines[start].startswith(">") else text
        *_, signature = pieces = _SIGNATURE.split(text)
        if len(pieces) > 1 and signature.count("\n") <= _SIGNATURE_LINES and pieces[0].strip():
            note, text = note + signature, "\n-- \n".join(pieces[:-1])
            end -= len(signature) + 1
        kept = [each for each in _between(links, document.text, begin, end) if each.shown in text]
        is_reply = address in _recipients(document)
        has_links = any(not each.target.startswith("mailto:") and each.shown not in text for each in links)
        is_report = _is_report(document, note, has_links, "".join(lines[start:stop]))
        if is_reply or not is_report or _is_bounce(parts, document):
            break
        if not address.endswith("@" + document.author.rpartition("@")[2]):
            return Inline(sender, address, subject, text.strip(), kept)
        # The sender is forged, or a recipient, or a colleague whose own forward follows.
        passed_on = Inline("", "", subject, text.strip(), kept)
        if not _PREFIX.match(subject):
            break
    return passed_on


def may_forward(document: Document) -> bool:
    """Also with a note that is too long for a report, or in a form that is not known."""
    prefix = _PREFIX.match(document.subject)
    return bool(document.forwarded or (prefix and prefix[1].lower() not in _REPLY))


def _between(links: Sequence[Link], text: str, begin: int, end: int) -> list[Link]:
    """Those that may stand in this part of the text, by their order. A signature's may be pictures, or say "here"."""
    first, last, at = len(links), 0, len(text)
    while first and (at := found if (found := text.rfind(links[first - 1].shown, 0, at)) >= 0 else at) >= begin:
        first -= 1
    at = 0
    while last < len(links) and (at := max(text.find(links[last].shown, at), at)) <= end:
        at, last = min(at + len(links[last].shown), end), last + 1
    return list(links[first:last])


def _is_bounce(parts: Sequence[Part], document: Document) -> bool:
    """Or anything else that no person sent."""
    first = parts[0].headers.first
    return (
        parts[0].media_type == "multipart/report"
        or not document.author
        or first(b"return-path").strip() == b"<>"
        or first(b"auto-submitted").lower().startswith((b"auto-replied", b"auto-generated"))
        or (document.author.startswith(_ROBOTS) and not _PREFIX.match(document.subject))
    )


def _is_report(document: Document, note: str, has_more: bool, headers: str) -> bool:
    """``has_more`` is whether the note has links or attachments, and ``headers`` are those of what is forwarded."""
    if _is_from_colleague(document):
        return len(note) <= _NOTE_CHARACTERS
    if has_more or hosts_in(note) or "\nlist-id:" in document.envelope:
        return False
    most = _NOTE_WORDS * (3 if document.author in headers.lower() else 1)  # whoever got it may add a signature
    return len(note.split()) <= most and len(note) <= 10 * most


def _is_from_colleague(document: Document) -> bool:
    """To another address of the same organisation. Spam often comes from its recipient's own."""
    domain, to = document.author.rpartition("@")[2], document.envelope.partition("\nto: ")[2].partition("\n")[0]
    if to and ".".join(domain.split(".")[-2:]) not in to.lower():  # most mail, which must cost no look-up
        return False
    own = usual_host(domain)
    hosts = [usual_host(each.rpartition("@")[2]) for each in _recipients(document) if each != document.author]
    return bool(own) and registered_domain(own) in map(registered_domain, filter(None, hosts))


def _recipients(document: Document) -> list[str]:
    return _ADDRESS.findall(" ".join(_TO.findall(document.envelope)).lower())


def _content(part: Part, parts: Sequence[Part]) -> bytes:
    if part.end > part.start:  # it is encoded
        return b"\n".join(part.contents(limits.ENCODED_MESSAGE_BYTES))
    holder = parts[part.parent].headers.first(b"content-type") if part.parent >= 0 else b""
    boundary = parameters_of(holder).get(b"boundary", b"").rstrip()
    end = boundary and re.compile(rb"\n--%s(?:--)?[ \t\r]*+$" % re.escape(boundary), re.M).search(part.source, part.end)
    return part.source[part.start : end.start() if end else None].removesuffix(b"\r")


def _header_blocks(lines: Sequence[str]) -> Iterator[tuple[int, int, list[tuple[str, str]]]]:
    """Each run of three fields or more: its first line, the line after it, and its names and values."""
    matches, at = [_FIELD.match(line) if ":" in line or "\uff1a" in line else None for line in lines], 0
    while at < len(lines):
        if not matches[at]:
            at += 1
            continue
        start, fields, names = at, list[tuple[str, str]](), set[str]()
        while at < len(lines) and (field := matches[at]) and field[1] not in names:  # a name twice starts another
            names.add(field[1])
            value, at = field[2].strip(), at + 1
            # A table has the value in the next line, and a long value is wrapped.
            more = lines[at].strip("> \t\r\n") if at < len(lines) and not matches[at] else ""
            if more and (not value or any(each and each[1] not in names for each in matches[at + 1 : at + 2])):
                value, at = f"{value} {more}".strip(), at + 1
            while at < len(lines) and not matches[at] and "@" in lines[at] and _OPEN_LIST.search(value[-200:]):
                value, at = f"{value} {lines[at].strip()}", at + 1  # more recipients
            if value or fields:  # else it is an introduction, such as "Begin forwarded message:"
                fields.append((field[1].strip().lower(), " ".join(value.split())))
            else:
                start = at
        if len(fields) >= 3:
            has_title = start and lines[start - 1].lstrip("> ").startswith(("--", "__"))
            yield start - bool(has_title), at, fields


def _sender_and_subject(fields: list[tuple[str, str]], report: Document) -> tuple[str, str] | None:
    """The subject is the value that the report's own repeats. The sender comes before the recipients.

    The lines of a signature, such as "Mail: ann@...", may run into the block.
    """
    rest = report.subject[prefix.end() :].strip() if (prefix := _PREFIX.match(report.subject)) else report.subject
    repeated = [each for each in fields if each[1] and rest.startswith(each[1])]
    subject = next(iter([each for each in fields if each[0] in _SUBJECT] or repeated), None)
    others = [each[1] for each in fields if each is not subject]
    if not subject or not any(map(_DATE.search, others)):
        return None
    senders = [each for each in others if "@" in each and report.author not in each.lower()]
    return "".join(senders[:1]), rest if subject in repeated else subject[1]
