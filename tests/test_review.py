"""The endpoints behind the page, and `spamd why`."""

import json
import re

import pytest

from spamd import Message
from tests.rig import MESSAGES, wait_for
from tests.test_moderation import ODD, PASSES, SURE, app, copies  # noqa: F401

DECEPTIVE = (
    b"From: help@bank.example <x@evil.example>\nSubject: Your prize\nContent-Type: multipart/mixed; boundary=b\n\n--b\n"
    b'Content-Type: text/html\n\n<p>Claim it</p><p>at <a href="http://a.evil.example/x">bank.example</a>\n--b\n'
    b"Content-Type: a/b; name=invoice.pdf.exe\n\nx\n--b--\n"
)


def test_sessions_get_different_cards_and_see_what_is_stored(app):  # noqa: F811
    def review(session, more=0, *ids):
        return app.http.post("/v1/review", json={"session": session, "more": more, "ids": ids}).json()

    app.send(**copies(ODD, 4), one="zither plinth okapi tundra", two="yurt fennel obelisk cobalt")
    first, second = review("a", 2), review("b", 5)
    assert [[each["id"] for each in answer["cards"]] for answer in (first, second)] in (
        [["c0", "one"], ["two"]],
        [["c0", "two"], ["one"]],
    )
    assert (first["waiting"], first["groups"], first["cards"][0]["group"]["size"]) == (6, 3, 4)
    assert review("b", 0, "c0")["taken"] == ["c0"]
    app.client.learn(Message(id="c0"), "spam", by="kim")
    states = [
        (each["state"], each["label"], each["by"], each["decider"]) for each in review("b", 0, "c0", "c2")["stored"]
    ]
    assert states == [("labelled", "spam", "kim", None), ("grouped", "spam", "kim", "c0")]
    (label,) = app.http.get("/v1/labels", params={"by": "kim"}).json()["labels"]
    assert (label["id"], label["text"]) == ("c0", ODD)

    app.send(sure=PASSES)
    app.client.learn(Message(id="sure"), "spam")
    assert "sure" in [each["id"] for each in app.http.get("/v1/labels?doubtful=true").json()["labels"]]
    wait_for(lambda: app.http.get("/v1/days").json()[-1]["overruled"] == 1)
    today = app.http.get("/v1/days").json()[-1]
    assert (today["verdicts"], today["sure"], today["decided"]) == (7, 1, 4)
    listed, query = [], {"limit": 25}
    while query.get("cursor", True):
        answer = app.http.get("/v1/labels", params=query).json()
        listed, query["cursor"] = listed + [each["id"] for each in answer["labels"]], answer["next"]
    assert len(listed) == len(set(listed)) == 62


def test_search_cards_and_why(app, server, cli):  # noqa: F811
    server.ask(MESSAGES, id="mail-1", mail=DECEPTIVE)
    server.ask(MESSAGES, id="note", text=f"{SURE}\nsecond line", author="bot", features='{"new": true}')

    def found(search):
        return [each["id"] for each in app.http.get("/v1/messages", params={"search": search}).json()["messages"]]

    assert [found(each) for each in (" mail-1", "example  SECOND ", "note", "nothing")] == [
        ["mail-1"],
        ["note"],
        ["note"],
        [],
    ]
    card = app.http.post("/v1/explain", json={"id": "mail-1"}).json()
    assert card["links"] == [{"target": "http://a.evil.example/x", "domain": "evil.example"}]
    assert (card["attachments"], card["may_allow"], card["record"]) == (
        ["invoice.pdf.exe"],
        False,
        {"spam": 0, "normal": 0},
    )
    assert "".join(text for text, _ in card["text"]) == "Claim it\nat bank.example"
    assert app.http.get("/v1/top").json() == json.loads(cli("top", "--json").stdout)
    for identity in "mail-1", "note":
        told, verdict = (
            json.loads(cli("why", identity, "--json").stdout),
            app.http.post("/v1/explain", json={"id": identity}).json()["verdict"],
        )
        assert sum(each["score"] for each in told["parts"]) == pytest.approx(told["score"])
        assert told["score"] == round(verdict["score"], 1)
        assert not re.search(r"\w:\w", told["text"])
    assert "A link shows one address" in cli("why", "mail-1").stdout
    cli("block", "--author", "bot")
    assert "a rule blocks the author bot" in cli("why", "note").stdout
    assert "has the id" in cli("why", "unknown", code=65).stderr
