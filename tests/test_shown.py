"""What a mail's reader is shown is read, and what poses as something else is evidence."""

from email.message import EmailMessage

import pytest

import spamd
from benchmarks.disguises import attached, invite, measure, multipart, part
from spamd import limits, sample
from spamd.features.tokenizer import tokenize
from spamd.message.document import read
from tests.rig import corpus

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
SALT, SEEN = part("text/plain", "salt"), part("text/html", "<p>seen")


def nested(kind, *parts):
    return multipart(kind, *parts).replace(b"cut", b"inner")


def names(text=None, mail=None):
    features = tokenize([read(text, mail)])
    return set(features.names(features.of_message(0)))


@pytest.mark.parametrize(
    "mail",
    [
        multipart(b"alternative", SALT, SEEN),
        multipart(b"alternative", part("text/html", "salt"), SEEN),
        multipart(b"alternative", SALT, SALT, part("text/plain", "seen")),
        multipart(b"alternative", SALT, nested(b"related", SEEN, part("image/png", "salt"))),
        multipart(b"alternative", nested(b"mixed", SALT, SALT), SEEN),
        multipart(b"alternative", part("text/plain", "seen"), part("text/html", "<p hidden>salt</p>")),
        multipart(b"mixed", nested(b"alternative", SALT, SEEN), part("application/pdf", "salt")),
        b"Subject: a\n" + multipart(b"mixed", b"Subject: salt\n" + SEEN),
    ],
)
def test_a_part_that_nobody_is_shown_is_not_read(mail):
    assert read(None, mail).text.split() == ["seen"]


def test_a_part_after_the_alternatives_replaces_none_of_them():
    mail = multipart(b"mixed", nested(b"alternative", part("text/plain", "first")), SEEN)
    assert read(None, mail).text.split() == ["first", "seen"]


@pytest.mark.parametrize(
    "mail",
    [
        invite("win a prize, " * 9 + "now", None),
        invite("win a prize, now", None).replace(b"application/ics", b"application/octet-stream; name=A.ICS"),
        multipart(b"alternative", SALT, SEEN, part("text/calendar", 'SUMMARY;X="a:b":win a prize\\, now\nX-A:salt')),
        part("text/calendar", "X-ALT-DESC;FMTTYPE=text/html:<b hidden>salt</b>win a prize\\, now"),
        attached("image/svg+xml", "a", "<svg><text>{}</text></svg>", "win a prize, now", None),
        attached("application/octet-stream", "a.svg", "<svg><text>{}</text></svg>", "win a prize, now", None),
        attached("application/pdf", "a.pdf.HTM", "<p>{}", "win a prize, now", None),
        attached("text/plain", "a.html", "<p>{}<!-- salt -->", "win a prize, now", None),
        attached("application/octet-stream", "a.EML", "Subject: a\n\n{}", "win a prize, now", None),
        attached("application/xhtml+xml", "a", "<p>{}</p>", "win a prize, now", None),
    ],
)
def test_invites_and_attachments_that_show_text_are_read(mail):
    text = read(None, mail).text
    assert "win a prize, now" in text
    assert "salt" not in text


@pytest.mark.parametrize(
    "page",
    [
        '<meta http-equiv="Content-Type" content="text/html; charset=windows-1251">Привет'.encode("cp1251"),
        "<meta charset=koi8-r>Привет".encode("koi8-r"),
        '<?xml version="1.0" encoding="cp866"?><p>Привет'.encode("cp866"),
    ],
)
def test_a_charset_that_a_page_declares_is_honoured(page):
    assert read(None, b"Content-Type: text/html\n\n" + page).text == "Привет"


@pytest.mark.parametrize(
    ("address", "host", "domain"),
    [
        ("https://a.b.Prizes.example/x", "a.b.prizes.example", "prizes.example"),
        ("http://bank.example@shop.evil.co.uk:8080/", "shop.evil.co.uk", "evil.co.uk"),
        ("https://ann.github.io", "ann.github.io", "ann.github.io"),
        ("http://bücher.example/", "xn--bcher-kva.example", "xn--bcher-kva.example"),
        ("http://%65vil.example./", "evil.example", "evil.example"),
        ("http://192.0.2.7/a", "192.0.2.7", "192.0.2.7"),
    ],
)
def test_links_are_evidence_by_their_registered_domain(address, host, domain):
    mail = part("text/html", f'<a href="{address}">here</a>')
    assert read(None, mail).hosts == (host,)
    for found in names(mail=mail), names(f"see {address} now"), names(mail=part("text/plain", address)):
        assert [name for name in found if name.startswith("link:")] == [f"link:{domain}"]


def with_link(shown, target):
    return part("text/html", f'<p>Please look at <a href="{target}">{shown}</a> today')


def with_file(name):
    message = EmailMessage()
    message.add_attachment(b"\0", "application", "octet-stream", filename=name)
    return message.as_bytes()


@pytest.mark.parametrize(
    ("mail", "disguises"),
    [
        (with_link("https://www.bank.com/login", "https://evil.example/"), ("link",)),
        (with_link("<b>Bank</b>.co.uk", "http://other.co.uk"), ("link",)),
        (with_link("bank.example", "http://bank.example@192.0.2.1/"), ("link",)),
        (with_link("bank.example", "https:\\\\bank.example.evil.example"), ("link",)),
        (with_link("www.bank.com", "https://click.BANK.com/x"), ()),
        (with_link("report.pdf, v1.2", "https://files.example/"), ()),
        (with_link("ann@a.example", "mailto:ann@a.example"), ()),
        (b'From: "help@bank.example" <x@evil.example>\n\na', ("sender",)),
        (b'From: "Help <help@bank.example>" <x@evil.example>\n\na', ("sender",)),
        (b"From: =?utf-8?q?help=40bank=2Eexample?= <x@evil.example>\n\na", ("sender",)),
        (b"From: x@evil.example (help@bank.example)\n\na", ("sender",)),
        (b"From: PayPal.com <x@evil.example>\n\na", ("sender",)),
        (b'From: "Ann@A.example" <ann@a.example>\n\na', ()),
        (b'From: "Shop.com, J.Li" <news@mail.shop.com>\n\na', ()),
        (with_file("invoice.pdf.exe"), ("attachment",)),
        (with_file("Photo.JPG      .scr"), ("attachment",)),
        (with_file("source.tar.gz"), ()),
        (with_file("report.v2.pdf"), ()),
        (with_file("letter.pdf.asc"), ()),
        (part("text/html", f"<p hidden>{'salt ' * 50}</p>a"), ("hidden",)),
        (part("text/html", f"<p hidden>Our spring sale {'&zwnj;&nbsp;' * 200}</p>a"), ()),
    ],
)
def test_the_signs_of_phishing(mail, disguises):
    assert read(None, mail).disguises == disguises
    assert {name for name in names(mail=mail) if name.startswith("disguise:")} >= {f"disguise:{n}" for n in disguises}


def test_a_deceptive_link_is_evidence_before_any_example_has_one(taught):
    honest, deceptive = taught.classify_many(with_link("a.example", f"http://{n}.example") for n in "ab")
    assert deceptive.score > honest.score + 0.3


def test_an_export_keeps_hosts_and_disguises(spam_filter, cli, server, tmp_path):
    spam_filter.learn(with_link("bank.example", "http://www.evil.example"), "spam")
    before = server.counts()
    assert {"disguise:link", "link:evil.example"} <= before["counts:spam"].keys()
    cli("export", tmp_path / "a")
    cli("import", tmp_path / "a", "--yes")
    assert server.counts() == before
    assert '"hosts": ["www.evil.example"]' in (tmp_path / "a").read_text()


@pytest.mark.parametrize("is_taught", [False, True])
def test_the_test_string_is_sure_spam(spam_filter, is_taught):
    spam_filter.learn_many([*sample.examples(), (GTUBE, "normal")] if is_taught else [])
    verdicts = spam_filter.classify_many([GTUBE, part("text/html", f"<p>Hi</p><p>{GTUBE}</p>")])
    assert [each.is_sure_spam for each in verdicts] == [True, True]


@pytest.mark.parametrize("words", [150, 1000, 4000])
def test_spam_in_the_middle_of_a_long_text_is_no_sure_normal(spam_filter, words):
    normal = [text for text, label in sample.examples() if label == "normal" and isinstance(text, str)]
    spam = [text for text, label in sample.examples() if label == "spam" and isinstance(text, str)]
    padding = " ".join((" ".join(normal).split() * 50)[:words])
    # As long as these, so that length alone is no sign.
    spam_filter.learn_many([*sample.examples(), *[(f"{padding} {n} {padding}", "normal") for n in range(3)]])
    plain, padded = spam_filter.classify_many([f"{padding} {padding}", f"{padding} {' '.join(spam[:9])} {padding}"])
    assert (plain.label, plain.unsure) == ("normal", False)
    assert padded.unsure or padded.label == "spam"


def test_what_was_not_read_whole_is_no_sure_normal(spam_filter):
    text, page = "see you at lunch " * 4000, f"<p>see you at lunch<!--{' ' * limits.PART_BYTES}-->"
    messages = [spamd.Message(text), spamd.Message(mail=b"Content-Type: text/html\n\n" + page.encode())]
    spam_filter.learn_many([*sample.examples(), *[(each, "normal") for each in messages]])
    assert [(each.label, each.unsure) for each in spam_filter.classify_many(messages)] == [("normal", True)] * 2


def test_disguised_comments_stay_sure_spam(spam_filter):
    for row in list(measure(spam_filter, corpus("youtube"), 100, words=(50, 400)))[1:]:
        assert row["sure_normal%"] <= 1, row
        assert row["sure_spam%"] >= 90 or "visible" in row["disguise"], row


@pytest.mark.parametrize("before", ["SUMMARY:<!--", "LOCATION:a <b", "DESCRIPTION:<style>", "DESCRIPTION:<br><!--"])
def test_one_field_of_an_invite_cannot_hide_another(before):
    mail = part("text/calendar", before + "\nDESCRIPTION:win <ann@a.example> now")
    assert "win <ann@a.example> now" in read(None, mail).text


@pytest.mark.parametrize(
    ("form", "deceptive", "honest"),
    [
        (
            "Content-Type: text/html\n\n<a href=//evil.com>{}</a>",
            "bank\u200b.com|ｂａｎｋ．ｃｏｍ|bank\u2024com|bank.c\xadom|\u202emoc.knab|https://bank.com/?to=evil.com",
            "ｅｖｉｌ．ｃｏｍ|ev\u200bil.com|https://evil.com/bank.com|and/or",
        ),
        (
            'From: "{}" <john.li@evil.com>\n\nhi',
            "BANK.COM|help@bank\u200b.com|help＠bank．com",
            "john.li|J.LI|EVIL.COM|Jörg Li",
        ),
        (
            'Content-Type: application/octet-stream; name="{}"\n\nhi',
            "bill\u202efdp.exe|a.pdf.e\u200bxe|a.html.exe|a.zip.scr",
            "a.jpg.webp|a.csv.json|a.html.gz|\u202bשלום\u202c.pdf|a.zip.001",
        ),
    ],
)
def test_deception_is_judged_by_what_is_seen(form, deceptive, honest):
    shown = f"{deceptive}|{honest}".split("|")
    assert [each for each in shown if read(None, form.format(each).encode()).disguises] == deceptive.split("|")
