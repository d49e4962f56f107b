"""Charsets, parameters and the structure of multiparts."""

import email
import email.policy
import random
from urllib.parse import quote

import pytest

from spamd.message import mime
from spamd.message.decoding import declared_charset, decode_text, parameters_of

SECRET = b"Content-Transfer-Encoding: base64\n\ndGhlIHNlY3JldA=="


def texts(raw):
    return [part.contents(1000)[0] for part in mime.parts(raw) if part.media_type == "text/plain"]


@pytest.mark.parametrize(
    ("label", "text"),
    {"cp932": "無料①", "cp936": "免费", "cp949": "무료똠", "CP950": "免費", "latin-1": "é", "euc_kr": "무료"}.items(),
)
def test_charset_labels_outside_the_web_standard(label, text):
    assert decode_text(text.encode(label), label.encode()) == text


@pytest.mark.parametrize("label", [b"", b"hex", b"zlib", b"idna", b"unicode_escape", b"replacement", b"\0\xff"])
def test_what_is_no_charset_is_read_as_utf_8(label):
    assert decode_text("é\\x41".encode(), label) == "é\\x41"


@pytest.mark.parametrize("codec", ["windows-1251", "koi8-r", "shift_jis", "euc-jp", "iso-2022-jp", "gbk", "iso-8859-5"])
@pytest.mark.parametrize(
    "declaration",
    ["<meta charset={}>", '<META http-equiv=Content-Type content="text/html; charset={}">', '<?xml encoding="{}"?>'],
)
def test_content_declares_its_charset(declaration, codec):
    content = (declaration.format(codec) + "приз").encode(codec)
    assert decode_text(content, declared_charset(content)).endswith(">приз")


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_outranks_a_declaration_and_is_no_text(codec):
    content = "\ufeff<meta charset=gbk>приз".encode(codec)
    assert decode_text(content, declared_charset(content)) == "<meta charset=gbk>приз"


def test_an_undeclared_charset_is_not_guessed():
    assert declared_charset("<p>Вы выиграли приз</p>".encode("cp1251")) == b""


def spellings(chance, name):
    """One parameter with a random value, in one of the ways to write it."""

    def comment():
        return chance.choice(["", "", " ", "(c)", '(a "b)', r"(a (; boundary=no) \) b)"])

    def spelt(star):
        text = "".join(chance.choices(["a", "B", "-", " ", "(", ")", '"', "\\", "'", "%41", "; name=no"], k=4)) + "z"
        if star:
            return quote(text, safe="")
        escaped = "".join("\\" * (char in '"\\' or chance.random() < 0.1) + char for char in text)
        return chance.choice([f'"{escaped}"', f"t{chance.randrange(99)}"])

    if chance.random() < 0.6:
        return [f"{comment()}{name}={comment()}{spelt('')}{comment()}"]
    stars = chance.choices(["", "*"], k=chance.randint(1, 12))
    return [f"{name}*{n}{star}=" + "utf-8'en'" * bool(star and not n) + spelt(star) for n, star in enumerate(stars)]


def test_parameters_are_read_as_python_reads_them():
    chance = random.Random(0)
    for _ in range(300):
        names = chance.sample(["x", "Boundary", "charset", "name", "x-name"], 3)
        pieces = [piece for name in names for piece in spellings(chance, name)]
        value = chance.choice([";", "; ", ";\r\n\t"]).join(["multipart/mixed", *chance.sample(pieces, len(pieces))])
        theirs = email.message_from_string(f"Content-Type: {value}\n\n", policy=email.policy.default)["content-type"]
        ours = parameters_of(value.encode())
        for name in ("boundary", "charset", "name"):
            assert ours.get(name.encode(), b"").decode() == theirs.params.get(name, ""), value


@pytest.mark.parametrize(
    ("parameters", "boundary"),
    [
        (b'x="y; boundary=no"; boundary=ab', b"ab"),
        (rb'boundary="a\b"', b"ab"),
        (rb'boundary="a\b"', rb"a\b"),
        (b"boundary=ab(c)", b"ab"),
        (b"boundary=ab(c)", b"ab(c)"),
        (b"boundary*1=b; boundary*0=a", b"ab"),
        (b"boundary=ab; boundary*0=no", b"ab"),
        (b'boundary="a\n b"', b"a b"),
        (b"boundary=--=_a/b", b"--=_a/b"),
        (b'x="unclosed; boundary=ab', b"ab"),
    ],
)
def test_parts_are_found(parameters, boundary):
    raw = b"Content-Type: multipart/mixed; %s\n\n--%s\n%s\n--%s--\n" % (parameters, boundary, SECRET, boundary)
    assert texts(raw) == [b"the secret"]


@pytest.mark.parametrize(
    ("body", "read"),
    [
        ("--a||one|--a--||unseen", ["one"]),
        ("--a|INNER||--b||one|--b--|unseen|--a||two|--a--|unseen", ["one", "two"]),
        ("--a|INNER||--b||one|--b--|--a||two|--b--|three|--a--", ["one", "two|--b--|three"]),
        ("--a||one|--a--|unseen|--a||two", ["one", "two"]),
        ("--a--||one", ["one"]),
    ],
)
def test_text_after_the_last_boundary_is_not_read_but_every_part_is(body, read):
    raw = "Content-Type: multipart/mixed; boundary=a||" + body.replace("INNER", "Content-Type: multipart/x; boundary=b")
    assert [text.decode().replace("\n", "|") for text in texts(raw.replace("|", "\n").encode())] == read


def test_every_part_of_a_digest_is_a_message():
    nested = b"Content-Type: multipart/mixed; boundary=b\n\n--b\n%s\n--b--" % SECRET
    raw = b"\n--a\n\n".join([b"Content-Type: multipart/digest; boundary=a\n", SECRET, nested, SECRET]) + b"\n--a--\n"
    assert texts(raw) == [b"the secret"] * 3
    assert [part.media_type for part in mime.parts(raw)] == [
        part.get_content_type() for part in email.message_from_bytes(raw).walk()
    ]
