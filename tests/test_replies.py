"""Replies to mail that our users sent."""

from spamd.settings import Settings
from spamd.store import sent
from spamd.store.database import Database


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
