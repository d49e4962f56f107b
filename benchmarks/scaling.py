"""Time and peak memory to read, identify and tokenize one message, at one size and at ten times that.

python -m benchmarks.scaling [--bytes N] [SHAPE ...] exits with 1 if a shape costs more than it should.
Small sizes show the loops that the limits cut short; the largest shows the worst case.
"""

import argparse
import base64
import sys
import time
import tracemalloc

from spamd import limits
from spamd.compiled import stop_interpreting
from spamd.features.tokenizer import tokenize
from spamd.message.document import Message, read
from spamd.message.identity import content_id

MOST_GROWTH, MOST_SECONDS, MOST_COPIES = 15, 1.5, 4
NOISE_SECONDS, WORKING_BYTES = 0.02, 48 * 2**20

MULTIPART = b"Content-Type: multipart/mixed; boundary=b\n\n"
HTML = b"Content-Type: text/html\n\n"
BASE64 = b"Content-Transfer-Encoding: base64\n\n"
ENCODED = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: quoted-printable\n\n"


def repeated(unit, start=None, end=None):
    width = len(unit if isinstance(unit, bytes) else unit.encode())
    return lambda size: (start or unit[:0]) + unit * (size // width) + (end or unit[:0])


def in_parts(shape):
    """The shape again and again, each time just within the limit on a part's headers."""

    def mail(size):
        each = min(size, limits.HEADER_BYTES - 1000)
        return MULTIPART + (b"--b\n" + shape(each) + b"\n") * (size // each)

    return mail


def nested_base64(size):
    mail = b"\nwords"
    while len(mail) * 1.4 < size:
        mail = b"Content-Type: message/rfc822\n" + BASE64 + base64.encodebytes(mail)
    return mail


def distinct_characters(size):
    return "".join(chr(0x10000 + n % 0x100000) for n in range(size // 4))


def styled(rule, element):
    """Half style sheet and half elements, with each # a number of its own."""

    def numbered(unit, size):
        return b"".join(
            unit.replace(b"#", b"%d" % n) for n in range(size // (len(unit) + 6 * max(unit.count(b"#"), 1)))
        )

    return lambda size: HTML + b"<style>%s</style>%s" % (numbered(rule, size // 2), numbered(element, size // 2))


SHAPES = {
    "words": repeated("claim your prize of £150 "),
    "chinese": repeated("免费发票"),
    "one word": repeated("a"),
    "blanks": repeated(" ", "a", "b"),
    "invisibles": repeated("\u200b\U000e0041 ", "a", "b"),
    "short blank runs": repeated("a        "),
    "mark pile": repeated("\u0316\u0301", "a"),
    "marked words": repeated("a\u0316\u0301 "),
    "spaced letters": repeated("a "),
    "look-alikes": repeated("aа"),
    "ligatures": repeated("\ufdfa\ufb03"),
    "overrides": repeated("\u202eab \u202c"),
    "nested overrides": repeated("\u202ea\u2066b\u202d"),
    "overridden lines": repeated("\u202eaב1\n"),
    "fancy words": repeated("ƒяєє 𝓹𝓻𝓲𝔃𝓮 "),
    "fancy word": repeated("яєα"),
    "distinct characters": distinct_characters,
    "plain mail": repeated(b"some words on a line\r\n", b"Subject: a\n\n"),
    "attachment": repeated(b"QUJD" * 19 + b"\r\n", MULTIPART + b"--b\nContent-Type: image/png\n" + BASE64),
    "base64 text": repeated(b"QUJD" * 19 + b"\r\n", BASE64),
    "base64 padding": repeated(b"QQ=", BASE64),
    "quoted From lines": repeated(b"\n>From "),
    "empty lines": repeated(b"\r\n"),
    "headers": repeated(b"a:\n"),
    "headers in parts": in_parts(repeated(b"a:\n")),
    "folded header": repeated(b" a\n", b"Subject:\n", b"\nbody"),
    "encoded words": in_parts(repeated(b"=?utf-8?q?a?= ", b"Content-Type: a/b; name=", b"\n\n")),
    "parameters": in_parts(repeated(b";name*1*=%41", b"Content-Type: a/b", b"\n\n")),
    "stray lines": repeated(b"--b\na: b\n" + b"c\n" * 500, MULTIPART),
    "empty parts": repeated(b"--b\n", MULTIPART),
    "small parts": repeated(b"--b\n\na\n", MULTIPART),
    "parts with headers": repeated(b"--b\n" + b"a:\n" * 330 + b"\nb\n", MULTIPART),
    "dashed lines": repeated(b"--\n", MULTIPART),
    "closing lines": repeated(b"--b--\n", MULTIPART),
    "nested parts": repeated(MULTIPART + b"--b\n"),
    "nested messages": repeated(b"Content-Type: message/rfc822\n\n"),
    "nested quoted-printable": repeated(ENCODED),
    "nested base64": nested_base64,
    "encoded padding": in_parts(repeated(b"QQ=", b"Content-Type: message/rfc822\n" + BASE64)),
    "html": repeated(b'<p style="color:red">some <a href="http://a.example/">words</a> &amp; more</p>\n', HTML),
    "deep html": repeated(b"<b>", HTML + b"<b hidden>"),
    "misnested html": repeated(b"<b hidden><i></b></i>", HTML),
    "html in parts": in_parts(repeated(b"<a hidden></a>", HTML)),
    "open tags": repeated(b"<a b='", HTML),
    "open comments": repeated(b"<!--<style ", HTML),
    "comments in values": repeated(b"<a b='<!--'>", HTML),
    "attributes": repeated(b" a", HTML + b"<b hidden"),
    "references": repeated(b"&#0&notaname", HTML),
    "long names": in_parts(repeated(b"&" + b"z" * 32, HTML)),
    "zeros": repeated(b"0", HTML + b"<b style=opacity:0>&#"),
    "classes": styled(b".c#{color:white}", b"<p class=c#>a</p>"),
    "rules for all": styled(b"p:not(.c#){font-size:#px}", b"<p class=c#>a</p>"),
    "descendants": styled(b".c# b b b{display:none}", b"<b class=c#>a"),
    "siblings": styled(b".c#~p~p{display:none}", b"<p class=c#>a</p>"),
    "inline styles": styled(b"", b"<p style='color:rgb(#,0,0);height:#px'>a</p>"),
    "variables": styled(b":root{--v#:var(--v1) var(--v1)}", b"<b style=color:var(--v#)>a"),
    "nested media": repeated(b"@media screen{", HTML + b"<style>", b"</style>a"),
    "nested functions": repeated(b"calc(", HTML + b"<b style='font-size:", b"'>a"),
    "style sheets": repeated(b"<style>b{opacity:0}</style><b>a</b>", HTML),
    "reversed html": repeated(b"<bdo dir=rtl>ab", HTML),
    "links": repeated(b"=http:a ", HTML),
    "shown domains": repeated(b"<a href=//a.b>" + b"c." * 99 + b"</a>", HTML),
    "addresses": repeated("://" + "ü." * 99 + " www.a"),
    "sender": in_parts(repeated(b'"a.(\\', b"From: ", b"\n\n")),
    "invite": repeated(b'SUMMARY;a="b\n ', b"Content-Type: text/calendar\n\n"),
    "alternatives": repeated(b"Content-Type: multipart/alternative; boundary=b\n\n--b\n\na\n--b\n"),
}


def handle(body):
    message = Message(body) if isinstance(body, str) else Message(mail=body)
    content_id(message)
    tokenize([read(message.text, message.mail)])


def cost(body):
    """Seconds of CPU, and the most bytes held beside the message itself."""
    start = time.process_time()
    handle(body)
    seconds = time.process_time() - start
    tracemalloc.start()
    handle(body)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=limits.MESSAGE_BYTES - 2**10, help="the larger size")
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    given = parser.parse_args()
    stop_interpreting()
    handle("wаrm up " * limits.TEXT_CHARACTERS)
    handle(SHAPES["classes"](1000))  # compiling must not count
    print(f"{'shape':24}{'ms':>8}{'at 10x':>8}{'MB':>8}{'at 10x':>8}")
    failed = False
    for name in given.shapes:
        (seconds, peak), (more_seconds, more_peak) = (cost(SHAPES[name](given.bytes // n)) for n in (10, 1))
        bad = more_seconds > min(MOST_GROWTH * seconds + NOISE_SECONDS, MOST_SECONDS)
        bad |= more_peak > min(MOST_GROWTH * peak + 2**20, MOST_COPIES * given.bytes + WORKING_BYTES)
        figures = (seconds * 1e3, more_seconds * 1e3, peak / 1e6, more_peak / 1e6)
        print(f"{name:24}" + "".join(f"{each:8.1f}" for each in figures) + "  too much" * bad, flush=True)
        failed |= bad
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
