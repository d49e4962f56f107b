"""Which of a mail's headers and parts are evidence, and which make up its identity."""

import re

from spamd import limits
from spamd.features import mime
from spamd.features.html import read_html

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
_QUEUE_ID = re.compile(rb"\sid\s+\S+")
_MBOX_QUOTE = re.compile(rb"\n>+From ")
_HOPS = 3
_VALUE_BYTES = 200
_SUBJECT_BYTES = 1000
_LINES = 12


def read_mail(raw: bytes) -> tuple[str, str, str]:
    """A mail's text, subject and envelope."""
    parts = list(mime.parts(raw))
    charset = next((part.charset for part in parts if part.charset), b"")
    texts, structure, links = [], [], []
    budget = limits.TEXT_BYTES_PER_MAIL
    for part in parts:
        if part.headers:
            encoding = b"%s %s" % (part.charset[:40], part.encoding[:40])
            structure.append(f"part: {part.media_type} {encoding.decode(errors='replace')}")
        if part.filename:
            structure.append(f"attachment: {part.filename[-_VALUE_BYTES:]}")
        if part is not parts[0] and (inner_subject := dict(part.headers).get(b"subject")):
            texts.append(mime.decode_header(inner_subject[:_SUBJECT_BYTES], charset))
        # A multipart's own content is a preamble that nobody sees, unless no part follows.
        readable = part.media_type.startswith("text/") or (len(parts) == 1 and part.media_type.startswith("multi"))
        if readable and budget > 0:
            content = part.content(limits.PART_BYTES)
            budget -= len(content)
            text = mime.decode_text(content, part.charset or charset)
            if part.media_type == "text/html":
                text, hidden, found = read_html(text)
                links += [f"link: {link}" for link in found[:_LINES]]
                if hidden:
                    structure.append(f"hidden: {hidden[:_VALUE_BYTES]}")
            texts.append(text.strip())
    subject, headers = _headers(parts[0].headers, charset)
    envelope = [*headers, *list(dict.fromkeys(structure))[:_LINES], *links[:_LINES]]
    return "\n".join(texts), subject, "\n".join([" ".join(line.split()) for line in envelope])


def _headers(headers: mime.Headers, charset: bytes) -> tuple[str, list[str]]:
    fields = {name: value for name, value in headers if name in _NAMES}
    lines = [
        b"%s: %s" % (name, value[:_VALUE_BYTES]) if name in _VALUES else name + b":" for name, value in fields.items()
    ]
    # The first hops are the sender's side. Their dates and queue ids never come again.
    hops = [value for name, value in headers if name == b"received"][-_HOPS:]
    lines += [b"received: " + _QUEUE_ID.sub(b"", hop[: 2 * _VALUE_BYTES].rsplit(b";", 1)[0]) for hop in hops]
    subject = mime.decode_header(fields.get(b"subject", b"")[:_SUBJECT_BYTES], charset)
    return " ".join(subject.split()), [mime.decode_header(line, charset) for line in lines]


def lasting_content(raw: bytes) -> bytes:
    """What stays the same of a mail on its way through relays, scanners and mailboxes."""
    headers, body = mime.split_headers(raw.removeprefix(b"\xef\xbb\xbf"))
    fields = sorted(b"%s:%s\n" % (name, b" ".join(value.split())) for name, value in headers if name in _IDENTITY)
    content = b"\n" + raw.removeprefix(b"\xef\xbb\xbf")[body:].replace(b"\r\n", b"\n")
    return b"".join([*fields, _MBOX_QUOTE.sub(b"\nFrom ", content).rstrip()])
