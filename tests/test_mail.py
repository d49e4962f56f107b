"""What is read from mail."""

import base64
import json
import tarfile
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd import Message
from spamd.message.decoding import decode_header
from spamd.message.document import read
from spamd.message.html import read_html
from spamd.message.identity import content_id
from tests.rig import shared_file
from tests.test_text import names

MAIL = b"From: ann@example.org\r\nSubject: Offer\r\nMessage-ID: <1@example.org>\r\n\r\nFirst line\r\nFrom here on\r\n"


def part(headers, body):
    return headers.encode() + b"\n\n" + body


def multipart(*parts, boundary=b"b", close=True):
    opening = b"Content-Type: multipart/mixed; boundary=" + boundary + b"\n\npreamble"
    return (b"\n--" + boundary + b"\n").join([opening, *parts]) + (b"\n--" + boundary + b"--\n") * close


def test_the_public_mime_samples_give_their_expected_words(monkeypatch):
    monkeypatch.setattr("spamd.message.shown._is_replaced", lambda *_: False)  # so that every alternative is checked
    with tarfile.open(shared_file("mime.tar.xz")) as archive:
        files = {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}
    missing, mails = {}, [name for name in files if name.endswith(".eml")]

    def expected(message):
        for each in message["parts"]:
            ((kind, content),) = each["body"].items()
            if kind in ("Text", "Html") and not each["is_encoding_problem"]:
                yield from (content if kind == "Text" else read_html(content).text).split()
            elif kind == "Message":
                yield from expected(content)

    for name in mails:
        wanted = json.loads(files[name.replace(".eml", ".json")])
        subject = [
            each["value"]["Text"]
            for each in wanted["parts"][0]["headers"]
            if each["name"] == "subject" and "Text" in each["value"]
        ]
        for raw in (files[name], files[name].replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")):
            document = read(None, raw)
            lost = {word for word in expected(wanted) if word not in document.text and not document.is_cut}
            lost |= set("".join(subject[-1:]).split()) - set(document.subject.split())
            # The samples' own parser leaves raw 8-bit and UTF-7 headers undecoded.
            if lost := [word for word in lost if "\ufffd" not in word and "+APY-" not in word]:
                missing[name] = sorted(lost)[:8]
    assert len(mails) == 84
    assert not missing, str(missing)


@pytest.mark.parametrize(
    ("charset", "codec", "text"),
    [
        ("GB2312", "gbk", "朱镕基 發票"),
        ("big5", "big5", "免費"),
        ("koi8-r", "koi8-r", "приз"),
        ("windows-1251", "cp1251", "приз"),
        ("iso-8859-1", "cp1252", "café €5"),
        ("iso-2022-jp", "iso2022_jp", "無料"),
        ("Shift_JIS", "cp932", "無料①"),
        ("ks_c_5601-1987", "cp949", "무료"),
        ("tis-620", "cp874", "ฟรี"),
        ("utf-7", "utf-7", "café"),
        ("UTF-16", "utf-16", "café"),
        ("us-ascii", "utf-8", "café"),
        ("no-such-charset", "utf-8", "café"),
    ],
)
def test_charsets_in_bodies_and_encoded_words(charset, codec, text):
    encoded = base64.b64encode(text.encode(codec)).decode()
    headers = f'Subject: =?{charset}?B?{encoded}?=\nContent-Type: text/plain; charset="{charset}"\n'
    document = read(None, part(headers + "Content-Transfer-Encoding: base64", encoded.encode()))
    assert (document.subject, document.text) == (text, text)
    assert "content-type:" in document.envelope


@pytest.mark.parametrize(
    "mail",
    [
        part("Content-Transfer-Encoding: base64", b"plain words: the secret"),
        part("Content-Transfer-Encoding: base64", base64.b64encode(b"the secret").rstrip(b"=")),
        part("Content-Transfer-Encoding: base64", b"dGhl IHNl\nY3J*ldA==" + b"\n"),
        part("Content-Transfer-Encoding: quoted-printable", b"=ZZ the sec=\nret="),
        part("Content-Type: multipart/mixed; boundary=never", b"the secret"),
        part("Content-Type: multipart/mixed", b"the secret"),
        part("Content-Type: nonsense", b"the secret"),
        part("Subject: a\nstray line\nContent-Transfer-Encoding: base64", base64.b64encode(b"the secret")),
        b"the secret",
        multipart(b"\nthe secret", close=False),
        multipart(b"the secret"),
        multipart(part("Content-Transfer-Encoding: base64", base64.b64encode(b"\xff the secret"))).replace(
            b"\n", b"\r\n"
        ),
        multipart(part("Content-Type: message/rfc822", multipart(b"\nthe secret", boundary=b"c"))),
        multipart(
            part(
                "Content-Type: message/rfc822\nContent-Transfer-Encoding: base64",
                base64.b64encode(b"A: b\n\nthe secret"),
            )
        ),
    ],
)
def test_broken_and_nested_mail_is_read(mail):
    assert "the secret" in read(None, mail).text


def test_attachments_and_senders_are_evidence(spam_filter):
    def mail(sender, filename, subtype):
        message = EmailMessage()
        message["From"] = sender
        message.add_attachment(b"\0", "application", subtype, filename=filename)
        return message.as_bytes()

    assert {"mail:счёт", "mail:pdf", "mail:attachment"} <= set(names(mail=mail("a@b", "счёт.pdf", "pdf")))
    spam_filter.learn_many(
        [(mail("bad@x.example", "invoice.pdf", "pdf"), "spam"), (mail("ann@y.example", "cat.zip", "zip"), "normal")]
    )
    scores = [
        spam_filter.classify(mail(*each)).score
        for each in (
            ("bad@x.example", "invoice.pdf", "pdf"),
            ("ann@y.example", "invoice.pdf", "pdf"),
            ("ann@y.example", "cat.zip", "zip"),
        )
    ]
    assert scores[0] > scores[1] > scores[2]


def test_what_scanners_and_mailboxes_add_is_neither_evidence_nor_identity():
    added = b"From ann@example.org Sat Jan  2 10:00:00 2027\n"
    added += b"X-Spam-Flag: YES\nX-Virus-Scanned: by x\nStatus: RO\nX-Keywords: junk\n"
    delivered = added + MAIL.replace(b"\r\n", b"\n")
    assert names(mail=delivered) == names(mail=MAIL)
    relayed = b"Received: from a by b\n" + delivered.replace(b"\nFrom here", b"\n>From here") + b"\n"
    assert content_id(Message(mail=relayed)) == content_id(Message(mail=MAIL))


@pytest.mark.parametrize(("old", "new"), [(b"First", b"Other"), (b"ann@", b"bob@")])
def test_one_message_id_can_be_two_mails(spam_filter, old, new):
    assert spam_filter.learn_many([(MAIL, "spam"), (MAIL.replace(old, new), "spam")]) == ["learned", "learned"]


@given(
    st.text(st.characters(categories=["L", "N", "P"]), min_size=1),
    st.sampled_from(["base64", "quoted-printable", "8bit"]),
    st.integers(0, 3),
)
def test_what_the_standard_library_writes_is_read_back(text, encoding, depth):
    message = EmailMessage()
    message.set_content(text, cte=encoding)
    for _ in range(depth):
        inner, message = message, EmailMessage()
        message.add_attachment(inner)
    assert text in read(None, message.as_bytes()).text


@given(st.binary(max_size=60), st.sampled_from([b"utf-8", b"gb2312", b"utf-16", b"utf-7", b"hz-gb-2312", b"\xff"]))
def test_any_header_decodes(data, charset):
    assert isinstance(decode_header(b"=?" + charset + b"?b?" + data + b"?= " + data, charset), str)


@pytest.mark.parametrize("words", [5, 5000])
def test_a_harmless_plain_alternative_does_not_push_out_the_html(words):
    message = EmailMessage()
    message.set_content("harmless " * 5000)
    message.add_alternative("<p>the secret " + "filler " * words, subtype="html")
    assert read(None, message.as_bytes()).text.startswith("the secret")


@pytest.mark.parametrize("lead", [b"\n", b"\r\n\r\n", b"\xef\xbb\xbf\n"])
def test_empty_lines_before_a_mail_change_nothing(lead):
    assert read(None, lead + MAIL) == read(None, MAIL)
    assert content_id(Message(mail=lead + MAIL)) == content_id(Message(mail=MAIL))


@pytest.mark.parametrize(
    "mail",
    [
        b"Subject: a\nthe secret\nhttp://a.example/\n\nbye",
        multipart(b"Content-Type: text/plain\nthe secret", part("Content-Type: image/png", b"")),
        multipart(part("Content-Transfer-Encoding: base64", b"dGhlIHNlY3JldA=="), boundary=b"b" * 300),
        part("Content-Transfer-Encoding: base64 (a comment)", b"dGhlIHNlY3JldA=="),
        part("Content-Type:\n text/html", b"the <b>secret"),
    ],
)
def test_odd_headers_and_boundaries_hide_nothing(mail):
    assert "the secret" in read(None, mail).text
