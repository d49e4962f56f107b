"""Mails a second through our milter, and through spamass-milter in front of the same spamd: python -m benchmarks.milter

First each milter alone, asked as Postfix asks; then behind Postfix, which discards the mail. Needs root, and
scripts/mail-servers.
"""

import smtplib
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import spamd
from spamd.listeners.milter_protocol import packet
from tests import mail_servers
from tests.rig import Daemon, Server, free_port, wait_for
from tests.test_milter import OFFER
from tests.test_spamc import NORMAL, SPAM

CONNECTIONS, SECONDS, TURNS = 8, 1.5, 3
HEADERS = [(b"From", b"a@example.org"), (b"To", b"b@mail.test"), (b"Subject", b"Notes"), (b"MIME-Version", b"1.0")]
HEADERS += [(b"Received", b"from host%d.example.org by relay.example.org; today" % n) for n in range(4)]
BODY = b"".join(b"Item %d of the notes: can we move the meeting to tomorrow?\r\n" % n for n in range(70))
MAIL = b"".join(b"%s: %s\r\n" % each for each in HEADERS) + b"\r\n" + BODY
# Each step, with the options by which a milter declines it, and declines to reply to it.
STEPS = [
    (packet(b"D", b"Cj\0mail.test\0_\0client.test\0") + packet(b"C", b"client.test\0004\0\31127.0.0.1\0"), 1, 0x1000),
    (packet(b"H", b"client.test\0"), 2, 0x2000),
    (packet(b"D", b"Mi\0001\0") + packet(b"M", b"<a@example.org>\0"), 4, 0x4000),
    (packet(b"R", b"<b@mail.test>\0"), 8, 0x8000),
    (packet(b"T"), 0x200, 0x10000),
    *((packet(b"L", b"%s\0 %s\0" % each), 0x20, 0x80) for each in HEADERS),
    (packet(b"N"), 0x40, 0x40000),
    (packet(b"B", BODY), 0x10, 0x80000),
    (packet(b"E"), 0, 0),
]


def ask_milter(family, address):
    with socket.socket(family) as connection, connection.makefile("rb") as file:

        def ask(data):
            connection.sendall(data)
            replies = [file.read(int.from_bytes(file.read(4)))]
            while replies[-1][:1] in (b"h", b"i", b"m", b"b"):
                replies.append(file.read(int.from_bytes(file.read(4))))
            return b"".join(replies)

        connection.connect(address)
        options, unsent = int.from_bytes(ask(OFFER)[9:13]), b""
        for data, declined, unanswered in STEPS:
            if not options & declined:
                unsent += data
                if not options & unanswered:
                    replies, unsent = ask(unsent), b""
        assert b"tests=SPAMD_" in replies, replies
        connection.sendall(packet(b"Q"))


def ask_postfix(port):
    with smtplib.SMTP("127.0.0.1", port, "client.test") as client:
        client.sendmail("a@example.org", "b@mail.test", MAIL)


def rate(ask):
    def client(_):
        count = 0
        while time.monotonic() < start + SECONDS:
            ask()
            count += 1
        return count

    start = time.monotonic()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return sum(pool.map(client, range(CONNECTIONS))) / (time.monotonic() - start)


def compare(name, *asks):
    for ask in asks:
        ask()
    ours, theirs = map(statistics.median, zip(*[[*map(rate, asks)] for _ in range(TURNS)], strict=True))
    print(f"{name}: --milter {ours:,.0f} mails a second, spamass-milter {theirs:,.0f}, {ours / theirs:.1f} times")


def main():
    with ExitStack() as stack:
        folders, ports = [stack.enter_context(mail_servers.unpacked()) for _ in range(2)], [free_port(), free_port()]
        server = stack.enter_context(Server(folders[0]))
        with spamd.Filter(server.url) as spam_filter:
            spam_filter.learn_many([(SPAM, "spam"), (NORMAL, "normal")])
        daemon = stack.enter_context(Daemon(server.url, folders[0], "", "--spamc", "0", "--milter", "0")).ready()
        daemon.spamc_port, daemon.milter_port = (record["address"][1] for record in daemon.logged("listening"))
        more = "virtual_transport = discard\nin_flow_delay = 0\n"
        mail_servers.through_milter(stack, folders[0], daemon, ports[0], more)
        mail_servers.through_spamass_milter(stack, folders[1], daemon, ports[1], more)
        wait_for(lambda: all(map(mail_servers.accepts, ports)))
        ours = partial(ask_milter, socket.AF_INET, ("127.0.0.1", daemon.milter_port))
        compare("alone", ours, partial(ask_milter, socket.AF_UNIX, str(folders[1] / "queue/spamass/spamass.sock")))
        compare("behind Postfix", *(partial(ask_postfix, port) for port in ports))


if __name__ == "__main__":
    main()
