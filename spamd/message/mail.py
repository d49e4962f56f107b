"""Which of a mail's headers and parts are evidence, and which make up its identity."""

import re
from collections.abc import Iterator

from spamd import limits
from spamd.message import mime
from spamd.message.decoding import decode_header, decode_text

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
_ONE_LINE = bytes.maketrans(b"\t", b" ")
_HOPS = 3
_VALUE_BYTES = 200
_SUBJECT_BYTES = 1000
_LINES = 12
_SHORT_HTML = 1000
_BLOCK_BYTES = 2**20


def read_mail(raw: bytes) -> tuple[str, str, str]:
    """A mail's text, subject and envelope."""
    parts = list(mime.parts(raw))
    charset = next((part.charset for part in parts if part.charset), b"")
    texts, structure, links = list[str](), [], []
    # A multipart's own content is a preamble that nobody sees, unless no part follows.
    readable = ("text/", "multipart/") if len(parts) == 1 else "text/"
    share = limits.PART_BYTES if len(parts) == 1 else _share(parts, readable)
    plain_at, alternatives = None, False
    for part in parts:
        if part.headers:
            encoding = b"%s %s" % (part.charset[:40], part.encoding[:40])
            structure.append(f"part: {part.media_type} {encoding.decode(errors='replace')}")
        if part.filename:
            structure.append(f"attachment: {part.filename[-_VALUE_BYTES:]}")
        if part is not parts[0] and (inner_subject := dict(part.headers).get(b"subject")):
            texts.append(decode_header(inner_subject[:_SUBJECT_BYTES], charset))
        if part.media_type.startswith("multipart/") and part.media_type != "multipart/related":
            plain_at, alternatives = None, part.media_type == "multipart/alternative"
        if not part.media_type.startswith(readable):
            continue
        pieces = [decode_text(content, part.charset or charset) for content in part.contents(share)]
        if part.media_type != "text/html":
            plain_at = len(texts) if alternatives and plain_at is None else plain_at
            texts.append("\n".join(pieces).strip())
            continue
        from spamd.message.html import read_html  # loads the compiler, which a Client never needs

        rendered = [read_html(piece) for piece in pieces]
        links += [f"link: {link.target[:127]}" for each in rendered for link in each.links[:_LINES]]
        structure += [f"hidden: {each.hidden[:_VALUE_BYTES]}" for each in rendered if each.hidden]
        shown = "\n".join([each.text for each in rendered]).strip()
        if plain_at is None:
            texts.append(shown)
        else:
            # Readers are shown the HTML, so a harmless plain alternative must not push it out.
            texts[plain_at] = shown if len(shown) > _SHORT_HTML else f"{shown}\n{texts[plain_at]}".strip()
            plain_at, alternatives = None, False
    subject, headers = _headers(parts[0].headers, charset)
    lines = [*list(dict.fromkeys(structure))[:_LINES], *links[:_LINES]]
    return "\n".join(texts), subject, "\n".join([headers, *[" ".join(line.split()) for line in lines]]).strip()


def _share(parts: list[mime.Part], readable: str | tuple[str, ...]) -> int:
    """How many bytes of each text are read. The short ones leave their share to the long ones."""
    sizes = sorted(part.end - part.start for part in parts if part.media_type.startswith(readable))
    budget = limits.TEXT_BYTES_PER_MAIL
    for done, size in enumerate(sizes):
        if size > (share := budget // (len(sizes) - done)):
            return min(share, limits.PART_BYTES)
        budget -= size
    return limits.PART_BYTES


def _headers(headers: mime.Headers, charset: bytes) -> tuple[str, str]:
    fields = {name: value for name, value in headers if name in _NAMES}
    lines = [
        b"%s: %s" % (name, value[:_VALUE_BYTES]) if name in _VALUES else name + b":" for name, value in fields.items()
    ]
    # The first hops are the sender's side. Their dates and queue ids never come again.
    hops = [value for name, value in headers if name == b"received"][-_HOPS:]
    lines += [b"received: " + _QUEUE_ID.sub(b"", hop[: 2 * _VALUE_BYTES].rsplit(b";", 1)[0]) for hop in hops]
    subject = decode_header(fields.get(b"subject", b"")[:_SUBJECT_BYTES], charset)
    # Folded lines are joined by their leading white space.
    text = decode_header(b"\n".join([line.translate(_ONE_LINE, b"\r\n") for line in lines]), charset)
    return " ".join(subject.split()), text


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
