"""The milter on the wire. tests/mail_servers.py has it behind a real Postfix."""

import random
import re
import socket
import struct
from contextlib import suppress

import pytest

from spamd import Message, Verdict, limits
from spamd.errors import InputError
from spamd.listeners.milter_protocol import Conversation, packet
from spamd.settings import Milter, Settings
from tests.rig import MESSAGES, VERDICTS, Server, free_port, wait_for
from tests.test_spamc import NORMAL, SPAM, UNSURE

OFFER = packet(b"O", struct.pack("!III", 6, 0x1FF, 0x1FFFFF))
OLD_OFFER = packet(b"O", struct.pack("!III", 2, 0x3F, 0x7F))


def packets(mail, to=(b"<b@mail.test>",), login=b"", space=b" "):
    head, _, body = mail.partition(b"\n\n")
    body = body.replace(b"\n", b"\r\n")
    fields = [field.partition(b": ") for field in re.split(rb"\n(?![ \t])", head)]
    return b"".join(
        [
            packet(b"D", b"Mi\0001\0{auth_authen}\0%s\0" % login) + packet(b"M", b"<a@example.org>\0"),
            *(packet(b"R", each + b"\0NOTIFY=NEVER\0") for each in to),
            *(packet(b"L", b"%s\0%s%s\0" % (name, space, value)) for name, _, value in fields),
            packet(b"N"),
            *(packet(b"B", body[at : at + 65535]) for at in range(0, len(body), 65535)),
            packet(b"E"),
        ]
    )


class MailServer:
    def __init__(self, stack, port):
        self.socket = stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))
        self.file = stack.enter_context(self.socket.makefile("rb"))

    def ask(self, data):
        """The replies up to the last, which is empty if the connection is closed."""
        replies = []
        with suppress(ConnectionError):
            self.socket.sendall(data)
            while (reply := self.file.read(int.from_bytes(self.file.read(4)))).startswith((b"i", b"m", b"q")):
                replies.append(reply)
            return [*replies, reply]
        return [b""]

    def score(self, *arguments, **more):
        return float(re.search(rb"log_odds=(\S+)", b"".join(self.ask(packets(*arguments, **more))))[1])


@pytest.fixture
def connect(taught, start, stack):
    taught.learn_many([(SPAM.replace(b"500", b"900"), "spam"), (NORMAL.replace(b"lunch", b"tea"), "normal")])

    def connect(config="", **more):
        start(config, "--milter", f"127.0.0.1:{(port := free_port())}", **more)
        (client := MailServer(stack, port)).port = port
        assert client.ask(OFFER)[0].startswith(b"O\0\0\0\6")
        return client

    return connect


def test_a_session_of_many_mails(server, connect, taught):
    client = connect('[mail]\naliases = {"sales@mail.test" = "ann@mail.test"}')
    for mail in (SPAM, NORMAL, UNSURE, b"Received: from a\n\tby b; today\n" + SPAM + b"prize\n" * 20_000):
        assert client.score(mail) == float(server.ask(MESSAGES, mail=mail)["score"])
    assert server.entries(VERDICTS)[0]["via"] == "milter"

    replies = client.ask(packets(b"X-Spam-Flag: NO\nX-Spam-Score: 25\nx-spam-flag: NO\n" + SPAM))
    removed = [(2, b"x-spam-flag"), (1, b"x-spam-flag"), (1, b"x-spam-score")]
    assert replies[:3] == [b"m%s%s\0\0" % (place.to_bytes(4), name) for place, name in removed]
    assert replies[-2:] == [b"i\0\0\0\0X-Spam-Flag\0 YES\0", b"c"]
    assert client.ask(packets(b"X-Spam-Flag: NO\n" * 2000 + SPAM))[0].startswith(b"y550 5.6.0")

    assert client.ask(packets(SPAM, login=b"ann")) == [b"a"]
    shared = client.score(UNSURE)
    client.socket.sendall(packets(SPAM)[:-5] + packet(b"A"))
    assert client.score(UNSURE) == shared

    taught.learn(Message(mail=UNSURE, recipient="ann@mail.test"), "spam")
    own = taught.classify(Message(mail=UNSURE, recipient="ann@mail.test")).score
    assert client.score(UNSURE, [b"<Ann+shop@mail.test>", b"<sales@mail.test>"]) == own != shared
    assert client.score(UNSURE, [b"<ann@mail.test>", b"<bob@mail.test>"]) == shared
    assert client.score(UNSURE, [b"<%s@mail.test>" % (b"\xff" * 900)]) == shared


def test_replies_and_authentication(connect, server, cli):
    hosts = '[mail]\nauthentication_hosts = ["mx.test"]'
    client = connect(f"{hosts}\n[milter]\ntrust_authentication = true")
    client.score(b"Message-ID: <theirs@a.test>\n" + NORMAL)
    assert client.ask(packets(b"Subject: a\nMessage-ID: <ours@a.test>\n\nhello", login=b"ann")) == [b"a"]
    wait_for(lambda: server.client.zcard("spamd:sent") == 1)
    for name in b"theirs", b"ours":
        client.score(b"In-Reply-To: <%s@a.test>\n" % name + SPAM)
    cli("allow", "--domain", "bank.test")
    client.score(b"Authentication-Results: mx.test; dkim=pass header.d=bank.test\nFrom: a@bank.test\n\nwin")
    reasons = [each.get("reason") for each in server.entries(VERDICTS)[1:]]
    assert reasons == [None, "reply", "rule"]


def test_rejecting_and_holding_beside_another_filter(connect, taught):
    worse = SPAM + b"Win cash now, urgent winner, click to claim your free reward\n"
    low, high = sorted([SPAM, worse], key=lambda mail: taught.classify(mail).score)
    milter = f"[milter]\nquarantine_score = 5\nreject_score = {taught.classify(high).score:.1f}"
    client = connect(milter + '\n[mail]\nheader_prefix = "X-Spamd-"')
    assert client.ask(packets(high)) == [b"y550 5.7.1 This mail was refused as spam.\0"]
    assert [reply[:1] for reply in client.ask(packets(low))] == [b"i"] * 4 + [b"q", b"c"]
    replies = client.ask(packets(b"X-Spam-Flag: YES\nX-Spamd-Result: a\nX-Spamd-Flag: YES\n" + NORMAL))
    assert [reply[:1] + reply[5:].partition(b"\0")[0] for reply in replies] == [
        *(b"mx-spamd-flag", b"iX-Spamd-Report", b"iX-Spamd-Status", b"iX-Spamd-Level", b"c")
    ]


def test_limits_and_an_outage_close_the_connection(connect, stack, tmp_path):
    with Server(tmp_path) as own:
        client = connect("max_connections = 3\nclient_seconds = 0.3", url=own.url)
        assert MailServer(stack, client.port).ask(b"GET / HTTP/1.1\r\n\r\n") == [b""]
        silent, slow, surplus = (MailServer(stack, client.port) for _ in range(3))
        assert slow.ask(OFFER + packets(SPAM)[:-5]) != surplus.ask(OFFER) == [b""]
        assert silent.ask(b"") == slow.ask(b"") == [b""]
        assert client.score(SPAM) == 0  # it only waited for its own client
    assert client.ask(packets(SPAM)) == [b""]


def converse(data, trusts=True):
    """The mails, and all the replies."""
    conversation, mails = Conversation(Settings(milter=Milter(trust_authentication=trusts))), []
    conversation.unread += data
    replies = conversation.read()
    while conversation.mail.is_whole:
        mails.append(bytes(conversation.mail.content))
        replies += conversation.answer(Verdict("normal", -3.0, 0.1, False, "default", "#1")) + conversation.read()
    return mails, replies


def test_headers_keep_their_order_in_either_version():
    mail = b"Authentication-Results: b;\n\tdkim=pass\nReceived: from a\nAuthentication-Results: a; none\n" + SPAM
    mails, replies = converse(OLD_OFFER + packets(mail, space=b""))
    assert mails == converse(OFFER + packets(mail))[0] == [mail.replace(b"\n", b"\r\n")]
    assert replies.count(packet(b"c")) == 10
    assert b"Authentication-Results" not in converse(OFFER + packets(mail), trusts=False)[0][0]


def test_both_ends_of_a_mail_past_the_limit_are_kept(monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 3 * 2**20)
    ((kept,), _) = converse(OFFER + packets(SPAM + b"a" * 10**7 + b"the end"))
    assert (kept[:19], kept[-7:], len(kept) <= 3 * 2**20) == (SPAM[:19], b"the end", True)


def test_damaged_conversations_raise_only_input_errors():
    chance, sound = random.Random(1), OFFER + packets(b"X-Spam-A: b\n" + SPAM) + packet(b"T") + packets(NORMAL)
    outcomes = set()
    for _ in range(3000):
        data = bytearray(sound)
        for _ in range(chance.randint(1, 4)):
            at, command = chance.randrange(len(data)), bytes([chance.choice(b"ABCDEHKLMNOQRTU\0\xff")])
            data[at : at + 1] = chance.choice([command, chance.randbytes(1), packet(command, chance.randbytes(at % 9))])
        try:
            outcomes.add(len(converse(data)[0]))
        except InputError:
            outcomes.add("refused")
    assert outcomes >= {0, 1, 2, "refused"}
