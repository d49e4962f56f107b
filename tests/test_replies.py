"""Replies to mail that our users sent."""

from spamd.settings import Settings
from spamd.store import sent
from spamd.store.database import Database
from tests.test_moderation import PASSES, SURE


def test_sent_ids_are_hashed_and_bounded(server, monkeypatch):
    own = Database(Settings(redis_url=server.url)).sent
    own.add([b" <one@a.example> (comment)", "two@a.example", "", b"<>"])
    assert own.among(["one@a.example", "<two@a.example>", "One@a.example", ""]) == {"one@a.example", "<two@a.example>"}
    assert [len(each) for each in server.client.zrange("spamd:sent", 0, -1)] == [12, 12]
    server.client.zadd("spamd:sent", {sent.digest_of("one@a.example"): 1})
    assert not own.among(["one@a.example"])
    monkeypatch.setattr(sent, "MOST", 3)
    own.add(f"{n}@a.example" for n in range(2500))
    assert server.client.zcard("spamd:sent") == 3


def reply(header):
    return f"From: bob@b.example\n{header}\n\n{SURE}".encode()


def test_a_reply_to_our_mail_is_never_sure_spam(taught, server, cli):
    Database(Settings(redis_url=server.url)).sent.add(["<ours@a.example>"])
    headers = (
        "In-Reply-To: <ours@a.example>",
        "References: <ours@a.example>\n <b@b.example>",
        "References: <x@a.example>",
    )
    verdicts = taught.classify_many(map(reply, (*headers, "Message-ID: <ours@a.example>")))
    assert [(each.is_sure_spam, each.reason) for each in verdicts] == [(False, "reply")] * 2 + [(True, None)] * 2
    cli("block", "--author", "bob@b.example")
    blocked = taught.classify(reply(headers[0]))
    assert (blocked.is_sure_spam, blocked.reason) == (True, "rule")


def test_only_a_sure_spam_reply_is_looked_up(taught, server):
    server.client.config_resetstat()
    taught.classify_many([reply("Subject: a"), f"In-Reply-To: <a@a.example>\n\n{PASSES}".encode()])
    assert "cmdstat_zscore" not in server.client.info("commandstats")
    taught.classify(reply("In-Reply-To: <a@a.example>"))
    assert "cmdstat_zscore" in server.client.info("commandstats")
