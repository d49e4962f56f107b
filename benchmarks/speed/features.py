"""Each feature through each of its interfaces, on a small site and on one ten times as large.

A feature prepares the site, and gives each row's name, work, and any arguments. All that the site stores grows tenfold.
A job grows too where its name says "all", so a ratio of 10 is right there, and 1 elsewhere.
"""

import json
import random
import socket
import time
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from click.testing import CliRunner

import spamd
from benchmarks import milter, reports
from benchmarks.moderation import settle
from benchmarks.speed import corpus
from spamd import cli, logs
from spamd.follow.follower import Follower
from spamd.follow.maildir import maildirs
from spamd.settings import Follow, Settings
from spamd.store.database import Database
from tests.rig import Daemon, Server

SMALL = 2000
"""Examples, retained messages and votes. Other things go by it, such as a mailbox for every 200."""
CONFIG = '[mail]\nauthentication_hosts = ["mx.test"]\n'


class Site:
    def __init__(self, stack, folder, size):
        folder.mkdir()
        self.folder, self.size, self.server = folder, size, stack.enter_context(Server(folder))
        self.settings = Settings(redis_url=self.server.url)
        self.database, self.filter = Database(self.settings), stack.enter_context(spamd.Filter(self.server.url))
        self.client = stack.enter_context(spamd.Client(self.server.url))
        self.filter.learn_many(self.posts("taught", size))
        listeners, token = ("--http", "127.0.0.1:0", "--milter", "0"), {"SPAMD_HTTP_TOKEN": "t"}
        self.daemon = stack.enter_context(Daemon(self.server.url, folder, CONFIG, *listeners, env=token)).ready()
        self.ports = {each["protocol"]: each["address"][1] for each in self.daemon.logged("listening")}
        self.processes = [self.server.process, *self.daemon.children()]
        self.by_stream([post for post, _ in self.posts("m", size)])

    def posts(self, name, count, **more):
        """With their labels."""
        pairs = enumerate(corpus.generated("text", count, seed=name))
        return [
            (spamd.Message(text, id=f"{name}{n}", author=f"a{n // 10}", **more), label) for n, (text, label) in pairs
        ]

    def command(self, *arguments, text=None):
        """In this process, so without its start-up."""
        result = CliRunner().invoke(cli.main, [*map(str, arguments), "--redis", self.server.url], text)
        assert result.exit_code == 0, result.output
        return result.stdout

    def http(self, path, body=None, token="t"):
        connection = HTTPConnection("127.0.0.1", self.ports["http"])
        kind, sent = ("message/rfc822", body) if isinstance(body, bytes) else ("application/json", json.dumps(body))
        headers = {"Authorization": f"Bearer {token}", "Content-Type": kind}
        connection.request("POST" if body else "GET", f"/v1/{path}", body and sent, headers)
        with closing(connection), connection.getresponse() as answer:
            assert answer.status == 200, answer.read()
            return json.load(answer)

    def pages(self, path):
        page = self.http(path)
        while page["next"] and page.get("decisions", True):
            page = self.http(f"{path}&cursor={page['next']}")

    def by_stream(self, messages):
        self.client.classify_many(messages)
        settle(self.database)

    def by_http(self, messages):
        self.http("classify", [{"id": each.id, "text": each.text, "author": each.author} for each in messages])
        settle(self.database)

    def scoring(self, name):
        for way, classify in ("Filter", self.filter.classify_many), ("stream", self.by_stream), ("HTTP", self.by_http):
            yield f"{name}, {way}", classify, [post for post, _ in self.posts(name + way, 1000)]

    def cpu_ms(self, work, *arguments):
        """Of this process, Redis, the worker and the listener."""

        def used():
            threads = [each for process in self.processes for each in Path(f"/proc/{process.pid}/task").iterdir()]
            return sum(int((each / "schedstat").read_text().split()[0]) for each in threads) / 1e9 + time.process_time()

        before = used()
        work(*arguments)
        return 1000 * (used() - before)


def _times(count, work, *arguments):
    for _ in range(count):
        work(*arguments)


def queue(site):
    yield "list 25, command", site.command, "queue", "--limit", 25
    yield "list 25, HTTP", site.http, "queue?limit=25"
    yield "list all, command", site.command, "queue", "--limit", 0
    site.http("review", {"session": "s", "more": 1})
    yield "10 cards, HTTP", site.http, "review", {"session": "s", "more": 10}
    ways = {
        "command": (lambda name: site.command("learn", "spam", "--id", name), partial(site.command, "forget", "--id")),
        "HTTP": (
            lambda name: site.http("feedback", {"id": name, "label": "spam"}),
            lambda name: site.http("feedback", {"id": name, "action": "forget"}),
        ),
        "stream": (
            lambda name: site.client.learn(spamd.Message(id=name), "spam"),
            lambda name: site.client.forget(spamd.Message(id=name)),
        ),
    }
    for way, (label, undo) in ways.items():
        text = " ".join(f"{way}{letter}" for letter in "abcdefghijkl")
        wave = [spamd.Message(f"{text} {n}", id=f"{way}{n}", author=f"w{n}") for n in range(site.size // 4)]
        if way == "command":  # which publishes no verdicts
            site.by_stream(wave)
        else:
            yield f"all of a flood, {way}", site.by_http if way == "HTTP" else site.by_stream, wave
        group = next(each for each in site.http("queue?limit=9")["groups"] if each["id"].startswith(way))
        assert group["size"] == len(wave)
        yield f"label all of a group, {way}", label, group["id"]
        yield f"undo for all of it, {way}", undo, group["id"]
    yield "all decisions, HTTP", site.pages, "decisions?limit=1000"
    yield "all results, stream", list, site.client.results("bench", idle_seconds=0.1)


def review(site):
    yield "why, command", site.command, "why", "m7"
    yield "why, HTTP", site.http, "explain", {"id": "m7"}
    yield "an id, HTTP", site.http, "messages?search=m7"
    yield "search all messages, HTTP", site.pages, "messages?search=xylophone"
    yield "search all labels, HTTP", site.pages, "labels?search=xylophone"
    yield "doubts of all, command", site.command, "doubts"
    yield "doubts of all, HTTP", site.http, "labels?doubtful=true"
    yield "30 days, HTTP", site.http, "days"


def authors(site):
    yield "1,000 labels, Filter", site.filter.learn_many, site.posts("known", 1000)
    yield from site.scoring("1,000 texts")


def rules(site):
    words = [text.split()[0] + f"q{n}" for n, (text, _) in enumerate(corpus.generated("text", site.size // 2))]
    for kind, form in ("author", "{}"), ("domain", "{}.example"), ("phrase", "buy {} now"):
        lines = "\n".join(form.format("".join(filter(str.isalnum, each))) for each in words)
        yield f"add all {kind}s, command", partial(site.command, "block", f"--{kind}", "-", text=lines)
    yield "list all, command", site.command, "rules"
    yield "list all, HTTP", site.http, "rules"
    yield "load all, in three processes", lambda: [work(*rest) for _, work, *rest in site.scoring("first")]
    yield from site.scoring("1,000 texts with rules")
    yield "add one, command", site.command, "block", "--author", "eve"
    yield "add one, HTTP", site.http, "rules", {"action": "block", "kind": "phrase", "value": "free followers"}
    yield "the next verdict, stream", site.by_stream, ["hello"]


def tokens(site):
    for n in range(site.size // 200):
        site.command("token", "add", f"user{n}", "--role", "moderator")
    token = site.command("token", "add", "kim", "--role", "moderator").strip()
    yield "add one, command", site.command, "token", "add", "lee", "--role", "producer"
    yield "list all, command", site.command, "token", "list"
    yield "100 requests, HTTP", _times, 100, site.http, "me", None, token


def undo(site):
    site.filter.learn_many(site.posts("few", 100), by="kim")
    yield "100 labels of one person, command", site.command, "forget", "--since", "1d", "--by", "kim", "--yes"
    site.filter.learn_many(site.posts("many", site.size // 2), by="lee")
    yield "all of one person, command", site.command, "forget", "--since", "1d", "--by", "lee", "--yes"


def layers(site):
    for way, interface in ("Filter", site.filter), ("stream", site.client):
        pairs = [each for n in range(site.size // 40) for each in site.posts(f"{way}{n}-", 10, recipient=f"{way}{n}")]
        yield f"ten labels for all people, {way}", interface.learn_many, pairs
    rows = [{"text": post.text, "label": label, "recipient": f"h{post.recipient}"} for post, label in pairs]
    yield "ten labels for all people, HTTP", site.http, "feedback", rows
    yield "erase an id among all, command", site.command, "erase", "--id", "m7", "--yes"
    yield "erase an author among all, command", site.command, "erase", "--author", "a9", "--yes"
    yield "erase a person among all, command", site.command, "erase", "stream3", "--yes"


def _deliver(root, people, mails, folder):
    paths = []
    for n, mail in enumerate(mails):
        for part in ("cur", "new", ".Junk/cur", ".Junk/new") if n < people else ():
            (root / f"user{n}" / part).mkdir(parents=True, exist_ok=True)
        paths.append(root / f"user{n % people}" / folder(n) / "cur" / f"{time.time_ns()}.{n}.host:2,S")
        paths[-1].write_bytes(mail)
    return paths


def folders(site):
    root, people, pairs = site.folder / "mail", site.size // 200, corpus.generated("mail", site.size // 4)
    _deliver(root, people, [mail for mail, _ in pairs], lambda n: ".Junk" * (pairs[n][1] == "spam"))
    yield "train on all, command", site.command, "train", *root.iterdir()
    time.sleep(1)  # mail is old if it is from before the first look's second
    follower = Follower(site.settings, site.database, lambda: [*maildirs(Follow(maildir=f"{root}/{{user}}"))])

    def look():
        assert not follower.look()

    def junk(name, count, among):
        texts = corpus.generated("text", count, seed=name)
        mails = [f"Message-ID: <{name}{n}>\nSubject: {name}\n\n{text}".encode() for n, (text, _) in enumerate(texts)]
        _deliver(root, among, mails, lambda _: ".Junk")

    yield "first look at all, follow", look
    junk("many", site.size, people)
    yield "all votes, follow", look
    time.sleep(2)  # until the directories' times are trusted
    look()
    yield "idle look at all, follow", look
    junk("few", 10, 10)
    yield "10 people move a mail, follow", look


def _newsletter(chance, stories):
    """As templates have it: resets, rules for narrow screens, a hidden preview, and a block for phones alone."""
    sheet = "body{margin:0}table,td{border-collapse:collapse}img{border:0}.preview,.phone{display:none;max-height:0}"
    sheet += "".join(
        f".c{n} td{{color:#{chance.randrange(99):03};font-size:{12 + n}px;padding:4px}}" for n in range(20)
    )
    sheet += "@media (max-width:600px){.wide{display:none!important}.phone{display:block!important}}"
    rows = "".join(
        f'<tr><td class="wide"><table class="c{n % 20}" bgcolor="#ffffff"><tr><td style="padding:8px;color:#333333">'
        f'<p>{text}</p><a href="https://shop.example/{n}" style="color:#1155cc">More</a></td></tr></table></td></tr>'
        for n, (text, _) in enumerate(corpus.generated("text", stories, seed=chance.random()))
    )
    body = f'<div class="preview">This week</div><table>{rows}</table><div class="phone">Get the app</div>'
    return f"Content-Type: text/html\n\n<html><head><style>{sheet}</style></head><body>{body}</body></html>".encode()


def mail(site):
    chance, plain = random.Random(1), [each for each, _ in corpus.generated("mail", 200, seed=7)]
    site.database.sent.add(b"<%d@sent.test>" % n for n in range(5 * site.size))
    passed = b"Authentication-Results: mx.test; dkim=pass header.d=example.org; spf=pass; dmarc=pass\n"
    kinds = {
        "200 plain": plain,
        "200 authenticated": [passed + each for each in plain],
        "200 replies": [b"In-Reply-To: <%d@sent.test>\n" % n + each for n, each in enumerate(plain)],
        "all stories of 10 newsletters": [_newsletter(chance, site.size // 100) for _ in range(10)],
    }
    first = [*plain, _newsletter(chance, 1)]  # it loads the CSS libraries
    site.filter.classify_many(first), site.by_stream(first), site.http("classify", first[-1])
    for name, mails in kinds.items():
        yield f"{name}, Filter", site.filter.classify_many, mails
        yield f"{name}, stream", site.by_stream, mails
        yield f"{name}, HTTP", list, (site.http("classify", each) for each in mails)
    ask = partial(milter.ask_milter, socket.AF_INET, ("127.0.0.1", site.ports["milter"]))
    ask()
    yield "200 plain, milter", _times, 200, ask
    for n, (way, interface) in enumerate([("Filter", site.filter), ("stream", site.client)]):
        attached = [(reports.attached([each]), "spam") for each in plain[n:100:2]]
        inline = [(reports.inline(each, reports.INLINE["gmail"]), "spam") for each in plain[100 + n :: 2]]
        large = reports.attached([each for each, _ in corpus.generated("mail", site.size // 200, seed=way)])
        yield f"50 attached reports, {way}", interface.learn_many, attached
        yield f"50 inline reports, {way}", interface.learn_many, inline
        yield f"all mails of one report, {way}", interface.learn, large, "spam"


ALL = {each.__name__: each for each in (review, queue, authors, tokens, undo, mail, layers, folders, rules)}


def features(folder, only):
    logs.configure("error")
    print(f"{'CPU time in ms':<58}{'1x':>8}{'10x':>8}{'ratio':>7}")
    with ExitStack() as stack:
        sites = [Site(stack, Path(folder, str(size)), size) for size in (SMALL, 10 * SMALL)]
        for name in only or ALL:
            for rows in zip(*map(ALL[name], sites), strict=True):
                small, large = (site.cpu_ms(*row[1:]) for site, row in zip(sites, rows, strict=True))
                print(f"{name:<8} {rows[0][0]:<49}{small:>8,.0f}{large:>8,.0f}{large / small:>7.1f}", flush=True)
