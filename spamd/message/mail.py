"""Which of a mail's headers and parts are evidence, and which make up its identity."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from spamd.message import mime, phishing
from spamd.message.decoding import decode_header
from spamd.message.links import MOST_HOSTS, host_of
from spamd.message.shown import shown_parts

if TYPE_CHECKING:
    from spamd.message.html import Link

# Only headers that senders and relays write. Scanners and mailboxes add theirs between scoring
# and learning, under names that no list could keep up with.
_VALUES = frozenset(
    b"from to cc reply-to sender message-id x-mailer user-agent organization list-id precedence "
    b"x-priority x-msmail-priority importance x-mimeole x-originating-ip auto-submitted".split()
)
_NAMES = _VALUES | frozenset(
    b"subject date mime-version content-type content-transfer-encoding in-reply-to references "
    b"list-unsubscribe errors-to dkim-signature".split()
)
_IDENTITY = frozenset(b"from to cc subject date message-id".split())
_QUEUE_ID = re.compile(rb"id\s(?<=\sid\s)\s*+\S++")
_MBOX_QUOTE = re.compile(rb"\n>++(?=From )")
# The first address in angle brackets, outside quotes and comments; or else a bare one.
_SENDER = re.compile(
    rb'(?>[^"(<]++|"(?>[^"\\]++|\\.)*+"|\([^()]*+\))*+<\s*+([^<>\s]++)|.*?(?<![^<>\s,;:])([^<>\s,;:@]++@[^<>\s,;:(]++)',
    re.S,
)
_ONE_LINE = bytes.maketrans(b"\t", b" ")
_HOPS = 3
_VALUE_BYTES = 200
_SUBJECT_BYTES = 1000
_LINES = 12
_LINK, _MOST_LINKS = 127, 1000
_BLOCK_BYTES = 2**20


class Mail(NamedTuple):
    """The fields of a ``Document``."""

    text: str
    subject: str
    envelope: str
    hosts: tuple[str, ...]
    disguises: tuple[str, ...]
    is_cut: bool


def read_mail(raw: bytes) -> Mail:
    parts = list(mime.parts(raw))
    charset = next((part.charset for part in parts if part.charset), b"")
    shown, texts, structure, links = shown_parts(parts, charset), list[str](), [], list["Link"]()
    disguises, is_cut = set[str](), False
    for place, part in enumerate(parts):
        if part.headers:
            encoding = b"%s %s" % (part.charset[:40], part.encoding[:40])
            structure.append(f"part: {part.media_type} {encoding.decode(errors='replace')}")
        if part.filename:
            structure.append(f"attachment: {part.filename[-_VALUE_BYTES:]}")
            if phishing.has_double_extension(part.filename):
                disguises.add(phishing.ATTACHMENT)
        is_message = place and (part.parent < 0 or parts[part.parent].media_type.startswith("message/"))
        if is_message and (inner_subject := dict(part.headers).get(b"subject")):
            texts.append(decode_header(inner_subject[:_SUBJECT_BYTES], charset))
        if own := shown.get(place):
            texts.append(own.text)
            links += own.links
            is_cut |= own.is_cut
            if own.hidden:
                structure.append("hidden:")
                if phishing.is_more_than_a_preheader(own.hidden):
                    disguises.add(phishing.HIDDEN)
    fields = {name: value for name, value in parts[0].headers if name in _NAMES}
    name, address = sender_of(fields.get(b"from", b""))
    may_name = b"." in name or b"=?" in name or not name.isascii()
    if may_name and phishing.shows_another_address(decode_header(name, charset), address):
        disguises.add(phishing.SENDER)
    lines, hosts = list(dict.fromkeys(structure))[:_LINES], dict[str, str]()
    if links := links[:_MOST_LINKS]:
        hosts = {target: host_of(target) for target in dict.fromkeys([link.target for link in links])}
        lines += [f"link: {target[:_LINK]}" for target in list(hosts)[:_LINES]]
        if any(phishing.shows_another_domain(text, hosts[target]) for target, text in links if text and hosts[target]):
            disguises.add(phishing.LINK)
    envelope = "\n".join([_headers(fields, parts[0].headers, charset), *[" ".join(line.split()) for line in lines]])
    subject = " ".join(decode_header(fields.get(b"subject", b"")[:_SUBJECT_BYTES], charset).split())
    own_hosts = tuple(filter(None, dict.fromkeys(hosts.values())))[:MOST_HOSTS]
    return Mail("\n".join(texts), subject, envelope.strip(), own_hosts, tuple(sorted(disguises)), is_cut)


def sender_of(value: bytes) -> tuple[bytes, str]:
    """A From header's name, still encoded so that it cannot pose as the address; and that in lower case."""
    found = _SENDER.match(value, 0, _SUBJECT_BYTES)
    if not (address := found and (found[1] or found[2])):
        return value[:_SUBJECT_BYTES], ""
    before, _, after = value[:_SUBJECT_BYTES].rpartition(address)
    return before + after, address.decode(errors="replace").lower()


def _headers(fields: dict[bytes, bytes], headers: mime.Headers, charset: bytes) -> str:
    lines = [
        b"%s: %s" % (name, value[:_VALUE_BYTES]) if name in _VALUES else name + b":" for name, value in fields.items()
    ]
    # The first hops are the sender's side. Their dates and queue ids never come again.
    hops = [value for name, value in headers if name == b"received"][-_HOPS:]
    lines += [b"received: " + _QUEUE_ID.sub(b"", hop[: 2 * _VALUE_BYTES].rsplit(b";", 1)[0]) for hop in hops]
    # Folded lines are joined by their leading white space.
    return decode_header(b"\n".join([line.translate(_ONE_LINE, b"\r\n") for line in lines]), charset)


def lasting_content(raw: bytes) -> Iterator[bytes | memoryview]:
    """What stays the same of a mail on its way through relays, scanners and mailboxes, a block at a time."""
    headers, start = mime.split_headers(raw, mime.headers_start(raw))
    yield from sorted(b"%s:%s\n" % (name, b" ".join(value.split())) for name, value in headers if name in _IDENTITY)
    raw = raw.rstrip()
    while start < len(raw):
        end = raw.find(b"\n", start + _BLOCK_BYTES) + 1 or len(raw)
        block = b"\n" + raw[start:end].replace(b"\r\n", b"\n")
        yield memoryview(_MBOX_QUOTE.sub(b"\n", block))[1:]
        start = end
