"""Which of a mail's headers and parts are evidence, and which make up its identity."""

import re
from collections.abc import Iterator, Mapping, Sequence

from spamd import limits
from spamd.message import forwards, mime, phishing
from spamd.message.authentication import authentication_of
from spamd.message.decoding import decode_header
from spamd.message.document import Document, bounded
from spamd.message.envelope import VALUE_BYTES, envelope_of
from spamd.message.headers import Headers, number, split_headers
from spamd.message.html import Link
from spamd.message.links import MOST_HOSTS, host_of, usual_host
from spamd.message.shown import Shown, shown_parts

_IDENTITY = {number(name): name for name in b"from to cc subject date message-id".split()}
_RETURN = ord("\r")
_MBOX_QUOTE = re.compile(rb"\n>++(?=From )")
# The first address in angle brackets, outside quotes and comments; or else a bare one.
_SENDER = re.compile(
    rb'(?>[^"(<]++|"(?>[^"\\]++|\\.)*+"|\([^()]*+\))*+<\s*+([^<>\s]++)|.*?(?<![^<>\s,;:])([^<>\s,;:@]++@[^<>\s,;:(]++)',
    re.S,
)
_MAY_NAME = re.compile(rb"[.\x80-\xff]|=\?")
_MESSAGE_ID = re.compile(rb"<([^<>]{1,250}+)>")
_REFERENCES, _REFERENCES_BYTES = 10, 4000
_SUBJECT_BYTES = 1000
_LINES = 12
_LINK, _MOST_LINKS = 127, 1000
_BLOCK_BYTES = 2**20


def read_mail(raw: bytes, with_forwarded: bool = False, mails: int = 1) -> Document:
    """``mails`` is how many came in one report with it."""
    parts = list(mime.parts(raw))
    charset = next((part.charset for part in parts if part.charset), b"")
    shown, texts, structure, disguises, is_cut = shown_parts(parts, charset, mails), [], [], set(), False
    links: list[Link] = []
    for place, part in enumerate(parts):
        if len(part.headers.fields):
            encoding = b"%s %s" % (part.charset[:40], part.encoding[:40])
            structure.append(f"part: {part.media_type} {encoding.decode(errors='replace')}")
        if part.filename:
            structure.append(f"attachment: {part.filename[-VALUE_BYTES:]}")
            if phishing.has_double_extension(part.filename):
                disguises.add(phishing.ATTACHMENT)
        is_message = place and (part.parent < 0 or parts[part.parent].media_type.startswith("message/"))
        if is_message and (inner_subject := part.headers.first(b"subject")):
            texts.append(decode_header(inner_subject[:_SUBJECT_BYTES], charset))
        if own := shown.get(place):
            texts.append(own.text)
            links += own.links
            is_cut |= own.is_cut
            if own.hidden:
                structure.append("hidden:")
                if phishing.is_more_than_a_preheader(own.hidden):
                    disguises.add(phishing.HIDDEN)
    headers = parts[0].headers
    name, address = sender_of(headers.first(b"from"))
    if _MAY_NAME.search(name) and phishing.shows_another_address(decode_header(name, charset), address):
        disguises.add(phishing.SENDER)
    lines, hosts = list(dict.fromkeys(structure))[:_LINES], {}
    if links := links[:_MOST_LINKS]:
        hosts = {target: host_of(target) for target in dict.fromkeys([link.target for link in links])}
        lines += [f"link: {target[:_LINK]}" for target in list(hosts)[:_LINES]]
        named = (each for each in links if each.shown and hosts[each.target])
        if any(phishing.shows_another_domain(each.shown, hosts[each.target]) for each in named):
            disguises.add(phishing.LINK)
    envelope = decode_header(envelope_of(headers.block, headers.fields).tobytes(), charset)
    envelope = "\n".join([envelope, *[" ".join(line.split()) for line in lines]])
    subject = " ".join(decode_header(headers.first(b"subject")[:_SUBJECT_BYTES], charset).split())
    own_hosts = tuple(filter(None, dict.fromkeys(hosts.values())))[:MOST_HOSTS] if hosts else ()
    document = Document(
        "\n".join(texts), subject, envelope.strip(), None, own_hosts, tuple(sorted(disguises)), is_cut, address, True
    )
    if "in-reply-to:" in envelope or "references:" in envelope:
        document.replies_to = _replies_to(headers)
    document.authentication = authentication_of(headers, address)
    if with_forwarded:
        document.forwarded = tuple(_forwarded(parts, shown, links, document))
    return document


def _replies_to(headers: Headers) -> tuple[str, ...]:
    """The nearest in its thread."""
    named = headers.first(b"references")[-_REFERENCES_BYTES:] + headers.first(b"in-reply-to")[:_REFERENCES_BYTES]
    return tuple(dict.fromkeys([each.decode(errors="replace") for each in _MESSAGE_ID.findall(named)[-_REFERENCES:]]))


def _forwarded(
    parts: Sequence[mime.Part], shown: Mapping[int, Shown], links: Sequence[Link], report: Document
) -> Iterator[Document]:
    if mails := forwards.attached(parts, shown, report):
        room = limits.FORWARDED_CHARACTERS
        for mail in mails:
            if room > 0:
                document = bounded(read_mail(mail, False, len(mails)))
                document.authentication = None  # anyone can write a mail to attach
                room -= len(document.text) + len(document.envelope)
                yield document
    elif found := forwards.inline(parts, links, report):
        own = "." + usual_host(report.author.rpartition("@")[2])  # a signature links there
        hosts = {each.target: host for each in found.links if (host := host_of(each.target))}
        hosts = {target: host for target, host in hosts.items() if not f".{host}".endswith(own)}
        lines = [f"from: {found.sender[:VALUE_BYTES]}", *[f"link: {each[:_LINK]}" for each in list(hosts)[:_LINES]]]
        document = Document(found.text, found.subject[:_SUBJECT_BYTES], "\n".join(lines), is_forgeable=True)
        document.hosts, document.author = tuple(dict.fromkeys(hosts.values()))[:MOST_HOSTS], found.address
        yield bounded(document)


def sender_of(value: bytes) -> tuple[bytes, str]:
    """A From header's name, still encoded so that it cannot pose as the address; and that in lower case."""
    found = _SENDER.match(value, 0, _SUBJECT_BYTES)
    if not (address := found and (found[1] or found[2])):
        return value[:_SUBJECT_BYTES], ""
    before, _, after = value[:_SUBJECT_BYTES].rpartition(address)
    return before + after, address.decode(errors="replace").lower()


def lasting_content(raw: bytes) -> Iterator[bytes | memoryview]:
    """What stays the same of a mail on its way through relays, scanners and mailboxes, a block at a time."""
    headers, start = split_headers(raw, mime.headers_start(raw))
    yield b"".join(sorted([b"%s:%s\n" % (name, b" ".join(value.split())) for name, value in headers.items(_IDENTITY)]))
    raw = raw.rstrip()
    while start < len(raw):
        end = raw.find(b"\n", start + _BLOCK_BYTES) + 1 or len(raw)
        block = raw[start:end]
        block = b"\n" + (block.replace(b"\r\n", b"\n") if _RETURN in block else block)  # one byte is quicker to find
        yield memoryview(_MBOX_QUOTE.sub(b"\n", block))[1:]
        start = end
