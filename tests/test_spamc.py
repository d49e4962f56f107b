"""SpamAssassin's protocol, with real clients and on the wire."""

import asyncio
import json
import re
import socket
import subprocess
import tempfile
import zlib

import aiospamc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spamd
from spamd import Message, Verdict
from spamd.listeners import marking
from spamd.listeners.guard import is_allowed
from spamd.message.document import read
from tests.rig import FEEDBACK, MESSAGES, VERDICTS, Server, program, wait_for

SPAM = b"From: a@example.org\nSubject: Prize\n\nClaim your FREE $500 gift card prize now at www.gifts.example\n"
NORMAL = b"From: b@example.org\nSubject: Lunch\n\nCan we move lunch to tomorrow? I have a meeting\n\xff\n"
UNSURE = b"Subject: x\n\nzorp, a free prize at lunch\n"


@pytest.fixture
def daemon(taught, listening):
    taught.learn_many([(SPAM.replace(b"500", b"900"), "spam"), (NORMAL.replace(b"lunch", b"tea"), "normal")])
    return listening("", "--allow-tell")


def spamc(daemon, *options, mail=b"", name="spamc"):
    command = [program(name), "-x", "-d", "127.0.0.1", "-p", str(daemon.spamc_port), *options]
    done = subprocess.run(command, input=mail, capture_output=True, timeout=60)
    return done.returncode, done.stdout


def wire(daemon, *pieces, half_close=True):
    with socket.create_connection(("127.0.0.1", daemon.spamc_port), 60) as connection:
        for piece in pieces:
            connection.sendall(piece)
        if half_close:
            connection.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: connection.recv(2**20), b""))


def test_debians_spamc(daemon, taught):
    points = b"%.1f" % taught.classify(SPAM).score
    assert float(points) > 5
    assert spamc(daemon, "-c", mail=SPAM) == (1, points + b"/5.0\n")
    assert spamc(daemon, "-c", mail=NORMAL) == (0, b"%.1f/5.0\n" % taught.classify(NORMAL).score)
    assert spamc(daemon, "-y", mail=UNSURE) == (0, b"SPAMD_UNSURE")
    assert spamc(daemon, "-R", mail=SPAM)[1].startswith(points + b"/5.0\nSPAMD_SPAM log_odds=")
    assert spamc(daemon, "-r", mail=NORMAL) == (0, b"")
    assert spamc(daemon, "-K") == (0, b"SPAMD/1.5 0\n")
    code, filtered = spamc(daemon, mail=b"X-Spam-Flag: NO\nx-spam-status: No,\n\tfine\n" + SPAM)
    assert (code, filtered) == spamc(daemon, "--headers", mail=SPAM)
    assert filtered.startswith(b"X-Spam-Flag: YES\n")
    assert b"\nX-Spam-Status: Yes, score=" + points + b" required=5.0" in filtered
    assert filtered.endswith(b"\n" + SPAM)
    assert b"X-Spam-Flag" not in spamc(daemon, mail=b"X-Spam-Flag: YES\n" + NORMAL)[1]


def test_spamc_with_compression(daemon):
    """Debian builds spamc without zlib, so `make test` builds the same source with it."""
    assert spamc(daemon, "-z", mail=SPAM, name="spamc-zlib") == spamc(daemon, mail=SPAM)


def test_spamc_teaches(server, daemon):
    before, marked = server.counts(), spamc(daemon, mail=UNSURE)[1]
    done, already = (0, b"Message successfully un/learned\n"), (0, b"Message was already un/learned\n")
    steps = [("spam", UNSURE), ("spam", marked), ("ham", marked), ("forget", UNSURE), ("forget", UNSURE)]
    assert [spamc(daemon, "-L", kind, mail=mail) for kind, mail in steps] == [done, already, done, done, already]
    assert server.counts() == before


def test_tell_is_refused_unless_allowed(server, listening):
    code, output = spamc(listening(), "-L", "spam", mail=SPAM)
    assert (code != 0, output, server.counts()) == (True, b"", {})


def test_aiospamc(daemon):
    async def ask():
        where = {"host": "127.0.0.1", "port": daemon.spamc_port}
        assert (await aiospamc.ping(**where)).message == "PONG"
        assert (await aiospamc.check(SPAM, compress=True, **where)).headers.spam.value
        assert not (await aiospamc.check(NORMAL, **where)).headers.spam.value
        assert (await aiospamc.symbols(SPAM, **where)).body == b"SPAMD_SPAM"
        assert b"log_odds" in (await aiospamc.report(NORMAL, **where)).body
        assert b"log_odds" in (await aiospamc.report_if_spam(SPAM, **where)).body
        assert (await aiospamc.process(NORMAL, **where)).body.endswith(NORMAL)
        assert (await aiospamc.headers(SPAM, **where)).body.endswith(b"Subject: Prize\n\n")
        assert (await aiospamc.tell(UNSURE, "spam", set_action="local", **where)).headers.did_set.local

    asyncio.run(ask())


def test_what_exim_and_haraka_depend_on(daemon):
    head = b"REPORT SPAMC/1.2\r\nUser: \xff\r\nContent-length: %d\r\n\r\n" % len(SPAM)
    exim = wire(daemon, *(bytes([byte]) for byte in head), SPAM, half_close=False)
    assert re.fullmatch(rb"SPAMD/1.1 0 EX_OK\r\nSpam: True ; \d+\.\d / 5\.0\r\n\r\n[ -~\n]{1,120}\n", exim)
    haraka = wire(daemon, b"HEADERS SPAMC/1.4\r\n\r\nX-Envelope-From: a\r\n" + NORMAL.replace(b"\n", b"\r\n"))
    found = re.fullmatch(
        rb"SPAMD/1.1 0 EX_OK\r\nContent-length: (\d+)\r\nSpam: False ; -\d+\.\d / 5\.0\r\n\r\n(.*)", haraka, re.S
    )
    assert int(found[1]) == len(found[2])
    assert found[2].count(b"\n") == found[2].count(b"\r\n")
    assert wire(daemon, b"SKIP SPAMC/1.5\r\n\r\n") == b""


def test_bad_requests_get_one_line(daemon):
    bomb = zlib.compress(bytes(70 * 2**20), 1)
    for request, cause in [
        (b"GET / HTTP/1.1\r\n\r\n", b"not a spamc request"),
        (b"x" * 100_000, b"not a spamc request"),
        (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", b"not a number"),
        (b"CHECK SPAMC/1.5\r\nContent-length: 99\r\n\r\nshort", b"shorter"),
        (b"CHECK SPAMC/1.5\r\nContent-length: 999999999\r\n\r\n", b"limit"),
        (b"CHECK SPAMC/1.5\r\n\r\n" + bytes(70 * 2**20), b"limit"),
        (b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\n" + bomb, b"limit"),
        (b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\nplain", b"damaged"),
        (b"TELL SPAMC/1.5\r\nSet: local\r\n\r\n", b"Message-class"),
    ]:
        assert re.fullmatch(rb"SPAMD/1.0 76 [ -~]*%s[ -~]*\r\n" % cause, wire(daemon, request))


def test_slow_clients_and_crowds_are_turned_away(listening, stack):
    daemon = listening("max_connections = 2\nclient_seconds = 1")
    ports = [daemon.spamc_port] * 3 + [daemon.http_port] * 3
    idle = [stack.enter_context(socket.create_connection(("127.0.0.1", port), 60)) for port in ports]
    answers = [connection.recv(1000)[:12] for connection in idle]
    assert answers == [b"SPAMD/1.0 79", b"SPAMD/1.0 79", b"SPAMD/1.0 69", b"", b"", b"HTTP/1.1 503"]
    wait_for(lambda: b"PONG" in wire(daemon, b"PING SPAMC/1.5\r\n\r\n"))


def test_only_loopback_and_listed_networks_are_accepted():
    assert [is_allowed(host) for host in ("127.0.0.2", "::1", "::ffff:127.0.0.1", "192.0.2.1")] == [
        True,
        True,
        True,
        False,
    ]
    assert [is_allowed(host, ("192.0.2.0/25",)) for host in ("192.0.2.1", "192.0.2.200", "2001:db8::1")] == [
        True,
        False,
        False,
    ]


def test_a_unix_socket(taught, start):
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            daemon = start("", "--spamc", f"{folder}/s")
            assert (
                subprocess.run([program("spamc"), "-x", "-U", f"{folder}/s", "-K"], capture_output=True).returncode == 0
            )
            daemon.stop()


def test_without_redis_the_failure_is_temporary_and_a_full_redis_fails_no_mail(listening, tmp_path):
    with Server(tmp_path) as own:
        daemon = listening(url=own.url)
        own.client.config_set("maxmemory", 1)
        assert spamc(daemon, "-c", mail=SPAM) == (0, b"0.0/5.0\n")
        assert daemon.http.post("/v1/classify", json={"text": "a"}).status_code == 200
        assert len(daemon.logged("verdicts are given but not retained")) == 1
    assert wire(daemon, b"CHECK SPAMC/1.5\r\n\r\n" + SPAM).startswith(b"SPAMD/1.0 69 ")
    assert [daemon.http.get(path).status_code for path in ("/healthz", "/readyz", "/v1/status")] == [200, 503, 503]
    assert daemon.http.post("/v1/classify", json=[{"text": "a"}]).status_code == 503


def test_a_scored_mail_is_retained_and_can_be_labelled_by_its_id(server, daemon, taught):
    identity = re.search(r"id=(\S+)", spamc(daemon, "-R", mail=UNSURE)[1].decode())[1]
    assert [(each["id"], each["via"]) for each in server.entries(VERDICTS)] == [(identity, "spamc")]
    assert server.ask(FEEDBACK, id=identity, label="spam")["outcome"] == "learned"
    assert taught.learn(UNSURE, "spam") == "unchanged"


def test_one_message_gets_one_score_by_every_interface(server, daemon, taught, cli):
    with spamd.Client(server.url) as client:
        scores = {
            taught.classify(NORMAL).score,
            client.classify(Message(mail=NORMAL)).score,
            float(server.ask(MESSAGES, mail=NORMAL)["score"]),
            float(re.search(rb"log_odds=(\S+)", spamc(daemon, "-R", mail=NORMAL)[1])[1]),
            daemon.http.post("/v1/classify", content=NORMAL, headers={"content-type": "message/rfc822"}).json()[
                "score"
            ],
            json.loads(cli("classify", "--mail", "-", "--json", input=NORMAL).output)["score"],
        }
    assert len(scores) == 1


@given(st.floats(-50, 50), st.booleans())
def test_only_sure_spam_reaches_five(score, unsure):
    verdict = Verdict("spam" if score > 0 else "normal", score, 0.5, unsure, "default")
    assert (float(marking.points(verdict)) >= 5) == verdict.is_sure_spam
    assert re.fullmatch(r"(?!-0\.0)-?\d+\.\d", marking.points(verdict))


lines = st.lists(
    st.sampled_from([b"A: b", b"X-Spam-Flag: YES", b"x-spam-x : y", b" more", b"From x", b"stray", b"\r", b""]),
    max_size=6,
)


@given(lines, lines, st.sampled_from([b"\n", b"\r\n"]))
def test_marking_keeps_the_body_and_lets_no_mark_through(head, body, newline):
    mail = newline.join([*head, b"", *body])
    headers, start = marking.marked(mail, Verdict("normal", -3.0, 0.1, False, "default", "#1"))
    assert re.findall(rb"^x-spam-\w+(?= *:)", headers, re.I | re.M) == [
        b"X-Spam-Level",
        b"X-Spam-Status",
        b"X-Spam-Report",
    ]
    assert not re.search(rb"id=#1\r?\n[ \t]", headers)
    assert mail[start:].endswith(newline.join(body))


def test_a_line_of_text_that_starts_like_a_mark_stays():
    mail = b"Subject: a\nHello,\nX-Spam-Flag is what you filter on.\n  Really.\n"
    assert marking.marked(mail, Verdict("normal", -3.0, 0.1, False, "default", "#1"))[0].endswith(mail)


def test_scanned_mail_need_not_be_retained(server, taught, listening, cli):
    daemon = listening("[retention]\nscanned_mail = false", "--allow-tell")
    assert spamc(daemon, "-y", mail=UNSURE) == (0, b"SPAMD_UNSURE")
    (verdict,) = server.entries(VERDICTS)
    assert "Send the text" in server.ask(FEEDBACK, id=verdict["id"], label="spam")["error"]
    assert not server.entries("spamd:scored")
    assert not any(b"zorp" in server.client.dump(key) for key in server.client.scan_iter("*queue*"))
    assert spamc(daemon, "-L", "spam", mail=UNSURE)[1].startswith(b"Message successfully")
    assert "zorp" in cli("examples", "--json").output


def test_what_postal_rspamd_and_old_clients_depend_on(daemon, taught):
    for mail in (SPAM, NORMAL):
        rows = re.split(rb"(?m)^---.*\r?\n", wire(daemon, b"REPORT SPAMC/1.2\r\n\r\n" + mail))[-1].splitlines()
        points = [float(re.match(rb"([- ]?[\d.]+)\s+\w+\s+.*", row)[1]) for row in rows]
        assert sum(points) == round(taught.classify(mail).score, 1)
    answer = wire(daemon, b"PROCESS SPAMC/1.0\r\n" + SPAM)
    assert answer.endswith(b"\n" + SPAM)
    assert re.search(rb"\nX-Spam-Status: Yes, .* tests=SPAMD_SPAM autolearn=no version=\d+\.\d+\.\d+", answer)
    assert wire(daemon, b"SYMBOLS SPAMC/1.2\r\n\r\n" + SPAM).endswith(b"\r\n\r\nSPAMD_SPAM\r\n")
    assert marking.points(Verdict("spam", 250.0, 1.0, False, "default")) == "99.9"
    assert marking.points(Verdict("normal", -250.0, 0.0, False, "default")) == "-99.9"

    large = UNSURE + b"word\n" * 120_000
    assert spamc(daemon, "-s", "67108864", "-L", "spam", mail=large) == (0, b"Message successfully un/learned\n")
    for kind, label in [("report", "spam"), ("report", "spam"), ("revoke", "normal")]:
        assert spamc(daemon, "-C", kind, mail=UNSURE) == (0, b"Message successfully reported/revoked\n")
        assert taught.learn(UNSURE, label) == "unchanged"


def test_a_user_is_a_person_and_another_prefix_leaves_other_filters_alone(taught, listening):
    daemon = listening('[spamc]\nuser_is_recipient = true\n[mail]\nheader_prefix = "X-Spamd-"', "--allow-tell")
    theirs = b"X-Spam-Flag: YES\nX-Spamd-Result: default: True\n" + UNSURE
    marked = spamc(daemon, mail=b"X-Spamd-Flag: YES\n" + theirs)[1]
    assert re.fullmatch(rb"X-Spamd-Level: .*\nX-Spamd-Status: .*\nX-Spamd-Report: .*\n", marked.removesuffix(theirs))
    assert read(None, marked) == read(None, UNSURE)
    assert spamc(daemon, "-u", "Ann+shop@Mail.test", "-L", "spam", mail=marked)[0] == 0
    assert taught.learn(Message(mail=UNSURE, recipient="ann@mail.test"), "spam") == "unchanged"
