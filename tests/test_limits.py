"""Each limit on input, under a cap on memory and CPU time."""

import base64
import gzip
import json
import resource
import signal
import sys

import psutil
import pytest

from spamd import InputError, Message, limits, sample
from spamd.message.document import read, well_formed
from spamd.message.identity import content_id
from spamd.store.body import Body
from tests.rig import FEEDBACK, MESSAGES, REJECTS, VERDICTS
from tests.test_mail import multipart, part

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a running process")

MB = 2**20
SPAM = next(text for text, label in sample.examples() if label == "spam")
ENCODED_SPAM = part("Content-Transfer-Encoding: base64", base64.encodebytes(SPAM.encode()))
HTML = "Content-Type: text/html"


def cap(process, megabytes, seconds=30):
    """Allow this much more than has been used so far."""
    more = {
        resource.RLIMIT_DATA: process.memory_info().data + megabytes * MB,
        resource.RLIMIT_CPU: int(sum(process.cpu_times()[:2])) + seconds,
    }
    for kind, most in more.items():
        process.rlimit(kind, (most, process.rlimit(kind)[1]))


@pytest.fixture(autouse=True)
def capped(session_server):
    """After the server has started, which must not inherit the cap."""
    before = {kind: resource.getrlimit(kind) for kind in (resource.RLIMIT_DATA, resource.RLIMIT_CPU)}
    handler = signal.signal(signal.SIGXCPU, lambda *_: pytest.fail("out of CPU time"))
    cap(psutil.Process(), 800, 60)
    yield
    for kind, limit in before.items():
        resource.setrlimit(kind, limit)
    signal.signal(signal.SIGXCPU, handler)


@pytest.fixture
def daemon(taught, start):
    """One worker, with room for a few copies of one large mail. It must survive the test."""
    daemon = start()
    workers = daemon.children()
    for worker in workers:
        cap(worker, 350)
    yield daemon
    assert daemon.children() == workers
    assert not daemon.logged("unexpected")


def large_mail(kind, megabytes=50):
    line = {"attachment": b"QUJD" * 19, "text": b" " * 76, "html": b"<p style='color: red'></p>".ljust(76)}[kind]
    bulk = (line + b"\r\n") * (megabytes * MB // 78)
    if kind == "attachment":
        return multipart(part("Content-Type: image/png\nContent-Transfer-Encoding: base64", bulk), ENCODED_SPAM)
    return part(HTML if kind == "html" else "Content-Type: text/plain", bulk + SPAM.encode())


def nested(depth, preamble=b"", close=True):
    opening = (b"Content-Type: multipart/mixed; boundary=%d.\n\n%s--%d.\n" % (n, preamble, n) for n in range(depth))
    return b"".join([*opening, ENCODED_SPAM, *(b"\n--%d.--\n" % n for n in reversed(range(depth * close)))])


def encoded(depth, encoding, encode):
    mail = ENCODED_SPAM
    for _ in range(depth):
        mail = part(f"Content-Type: message/rfc822\nContent-Transfer-Encoding: {encoding}", encode(mail))
    return mail


def test_mail_of_50_mb_is_ordinary(server, taught, daemon):
    for kind in ("attachment", "text", "html"):
        mail = large_mail(kind)
        assert read(None, mail).text.strip() == SPAM
        verdict = server.ask(MESSAGES, mail=mail)
        assert (verdict["label"], float(verdict["score"])) == ("spam", pytest.approx(taught.classify(mail).score))
        assert "error" not in server.ask(FEEDBACK, mail=mail, label="spam")
        assert taught.learn(mail, "spam") == "unchanged"


def test_past_a_limit_on_size_features_or_id_is_a_clear_reject(server, taught, daemon):
    def columns(count):
        return json.dumps(dict.fromkeys(range(count), 1))

    def value(size):
        return json.dumps({"a": "b" * (size - 1)})

    for field, most, make in [
        ("mail", limits.MESSAGE_BYTES, lambda size: b"a" * size),
        ("features", limits.FEATURES, columns),
        ("features", limits.FEATURES_BYTES, value),
        ("id", limits.ID_BYTES, lambda size: "i" * size),
    ]:
        body = {"text": "a"} if field == "id" else {}
        assert "label" in server.ask(MESSAGES, **body, **{field: make(most)})
        assert f"{most:,}" in server.ask(MESSAGES, **body, **{field: make(most + 1)})["error"]
    assert server.client.xlen(REJECTS) == 4
    assert server.client.xlen(MESSAGES) == 8  # the originals
    padding = b"a" * (limits.MESSAGE_BYTES + limits.OTHER_FIELDS_BYTES)
    assert "limit" in server.ask(MESSAGES, text="a", other=padding)["error"]
    for message in (padding, dict.fromkeys(map(str, range(1001)), 1), {"a": 10**5000}, Message("a", id="i" * 1025)):
        with pytest.raises(InputError):
            taught.learn(message, "spam")


def test_a_backlog_of_large_mails_behind_small_ones_fits_in_memory(server, daemon):
    mail = large_mail("attachment", 30)
    for worker in daemon.children():
        cap(worker, 200)
        worker.suspend()
    for entry in [{"text": "a"}] * 9 + [{"mail": mail}] * 9:
        server.add(MESSAGES, **entry)
    for worker in daemon.children():
        worker.resume()
    server.drain()
    assert (server.client.xlen(VERDICTS), server.client.xlen(REJECTS)) == (18, 0)


def test_bad_bytes_never_stop_a_batch(server, taught, daemon):
    entries = [{field: bad} for field in ("text", "mail") for bad in (b"\xff\xfe", b"a\0b", b"\xed\xa0\x80")]
    entries += [{"features": b'{"\\ud800": "\\u0000\xff"}'}, {"text": "a", "id": b"\xff\0"}]
    entries += [{"mail": b"Subject: =?utf-7?q?+2AA-?=\nContent-Type: text/plain; charset=utf-7\n\n+2AA-"}]
    server.add_many(MESSAGES, entries)
    server.add_many(FEEDBACK, [entry | {"label": "spam"} for entry in entries])
    server.drain()
    assert (server.client.xlen(VERDICTS), server.client.xlen(REJECTS)) == (len(entries), 0)
    assert taught.learn_many([("\ud800\0", "spam"), ({"\udfff": "\0"}, "spam")]) == ["learned"] * 2


def test_lone_surrogates_do_not_swell_an_example_past_its_limit():
    assert well_formed("a\ud800") == "a\ufffd"
    assert Body.of(Message("\ud800" * 16_000)).packed == Body.of(Message("\ufffd" * 16_000)).packed


HEAPS = {
    "nested parts": nested,
    "nested parts with preambles": lambda count: nested(count, b"This is a MIME message.\n"),
    "nested parts, never closed": lambda count: nested(count, close=False),
    "nested messages": lambda count: b"Content-Type: message/rfc822\n\n" * count + ENCODED_SPAM,
    "empty parts": lambda count: multipart(*[b""] * count, ENCODED_SPAM, *[b""] * count),
    "images": lambda count: multipart(*(images := [b"Content-Type: image/png\n\nA"] * count), ENCODED_SPAM, *images),
    "small parts": lambda count: multipart(*[b"\na"] * count, ENCODED_SPAM),
    "empty and small parts": lambda count: multipart(*[b""] * count, b"\na", ENCODED_SPAM, b"\na"),
    "dashed lines": lambda count: multipart(b"\n" + b"--\n" * 2 * count, ENCODED_SPAM),
    "headers": lambda count: b"X-Padding: a\n" * count + ENCODED_SPAM,
    "headers of parts": lambda count: multipart(*[b"X-Padding: " + b"a" * 300 + b"\n"] * count, ENCODED_SPAM),
    "empty encoded messages": lambda count: multipart(*[encoded(1, "base64", lambda _: b"Cg==")] * count, ENCODED_SPAM),
    "deep html": lambda count: part(HTML, b"<div>" * count + SPAM.encode() + b"</div>" * count),
    "misnested html": lambda count: part(HTML, b"<b><i hidden></b></i>" * count + SPAM.encode()),
}


@pytest.mark.parametrize("count", [limits.MIME_PARTS - 2, limits.MIME_PARTS - 1, limits.MIME_PARTS, 100_000])
@pytest.mark.parametrize("heap", HEAPS)
def test_no_heap_of_structure_hides_a_spam(heap, count):
    mail = HEAPS[heap](count)
    assert SPAM in read(None, mail).text
    assert SPAM in read(None, mail.replace(b"\n", b"\r\n")).text


@pytest.mark.parametrize(
    ("depth", "encoding", "encode"),
    [(9, "base64", base64.encodebytes), (24, "base64", base64.encodebytes), (300, "quoted-printable", bytes)],
)
def test_encoded_messages_within_each_other_are_read(depth, encoding, encode):
    assert SPAM in read(None, encoded(depth, encoding, encode)).text


def test_past_the_limit_on_encoded_messages_the_rest_is_read_as_text():
    level = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: quoted-printable\n\n"
    assert read(None, level * 100_000 + b"\n" + SPAM.encode()).text.endswith(SPAM)


@pytest.mark.parametrize("width", [76, 75, 10**9])
def test_both_ends_of_a_large_part_are_read(width):
    letters = base64.b64encode(b"first " + b"." * 3 * limits.PART_BYTES + b" last")
    lines = b"\r\n".join([letters[at : at + width] for at in range(0, len(letters), width)])
    words = read(None, part("Content-Transfer-Encoding: base64", lines)).text.split()
    assert (words[0], words[-1]) == ("first", "last")


def test_large_parts_leave_room_for_the_others():
    blank = b"\n" + b" " * limits.TEXT_BYTES_PER_MAIL
    assert SPAM in read(None, multipart(blank, blank, blank, ENCODED_SPAM, blank)).text


@pytest.mark.parametrize("blank", [" ", "\r\n", "\u200b", "\u2800", "\u3164", "\u034f\u200c\xa0", "\U000e0020", "\0"])
@pytest.mark.parametrize("amount", [limits.TEXT_CHARACTERS, limits.BLANK_CHARACTERS // 4])
def test_blank_padding_on_both_sides_hides_nothing(blank, amount):
    assert SPAM in read(f"Hello {blank * amount} {SPAM} {blank * amount} Bye").text


def test_a_long_text_is_read_at_both_ends():
    text = read("first " + "word " * limits.BLANK_CHARACTERS + "last").text
    assert (text[:5], text[-4:], len(text)) == ("first", "last", limits.TEXT_CHARACTERS)


def test_a_large_mails_identity_survives_a_mailbox():
    mail = b"Subject: a\r\n\r\n" + b"From here\r\n" * 300_000
    stored = mail.replace(b"\r\n", b"\n").replace(b"From", b">From") + b"\n"
    assert content_id(Message(mail=mail)) == content_id(Message(mail=stored))


@pytest.mark.parametrize("kind", ["lines", "jsonl", "mbox"])
def test_an_endless_line_in_a_small_file_is_refused(cli, tmp_path, kind):
    (path := tmp_path / "line.gz").write_bytes(gzip.compress(b"a" * MB) * 2000)
    assert "line 1: This line is past" in cli("train", path, "--format", kind, "--label", "spam", code=65).stderr
