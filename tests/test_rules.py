"""Authors, rules and tokens."""

import json

import pytest

import spamd
from benchmarks.moderation import settle
from spamd import Message
from spamd.settings import Settings
from spamd.store.database import Database
from tests.rig import DECISIONS, FEEDBACK, MESSAGES, wait_for
from tests.test_moderation import ODD, PASSES, SURE, ordinary


def mail(sender, text):
    return Message(mail=f"From: Someone <{sender}>\nContent-Type: text/html\n\n{text}".encode())


def test_an_authors_labels_count_and_are_undone_exactly(taught):
    before = taught.classify(Message(PASSES, author="bot"))
    taught.learn_many((Message(ODD, id=f"x{n}"), "spam") for n in range(3))  # so that the author's are repeats
    for n in range(3):
        assert not taught.classify(Message(PASSES, author="bot")).unsure
        taught.learn(Message(ODD, id=f"b{n}", author="bot"), "spam")
    own, other = taught.classify_many([Message(PASSES, author="bot"), Message(PASSES, author="ann")])
    assert (own.unsure, other.unsure, own.score > other.score) == (True, False, True)
    for name in "b2 b1 b0 x2 x1 x0".split():
        taught.forget(Message(id=name))
    assert taught.classify(Message(PASSES, author="bot")) == before


def test_a_good_record_helps_a_text_but_no_mail(taught):
    taught.learn_many((Message(text, author="Ann@a.example"), "normal") for text in ordinary(12))
    text, other, forged = taught.classify_many(
        [Message(SURE, author="ann@a.example"), Message(SURE), mail("ann@a.example", SURE)], explain=True
    )
    assert (text.is_sure_spam, other.is_sure_spam) == (False, True)
    assert forged.score == taught.classify(Message(mail=mail("ann@a.example", SURE).mail, author="new")).score


@pytest.mark.parametrize(
    ("rule", "message", "label"),
    [
        ("block --author bot", Message(PASSES, author="bot"), "spam"),
        ("block --author bot", Message(PASSES, author="Bot"), None),
        ("block --author Bot@A.example", mail("bot@a.EXAMPLE", PASSES), "spam"),
        ("allow --author ann", Message(SURE, author="ann"), "normal"),
        ("allow --author ann@a.example", mail("ann@a.example", SURE), None),
        ("allow --phrase gift", mail("ann@a.example", SURE), None),
        ("allow --domain gifts.example", mail("ann@gifts.example", SURE), None),
        ("allow --domain gifts.example", Message(SURE), "normal"),
        ("allow --domain gifts.example", Message(SURE + " http://other.example"), None),
        ("allow --domain gifts.example", Message(SURE + " or other.com"), None),
        ("block --domain https://Evil.example/x", Message("see http://a.b.EVIL.example:80/c"), "spam"),
        ("block --domain evil.com", Message("see evil.com, today"), "spam"),
        ("block --domain evil.com", Message("see http://%65vil.com"), "spam"),
        ("block --domain evil.com", Message("see ｅｖｉｌ.ｃ\u200bｏｍ today"), "spam"),
        ("block --domain evil.com", Message("not-evil.com evil.com.au notevil.com, evil com"), None),
        ("block --domain bücher.example", Message("see bücher.example"), "spam"),
        ("block --domain evil.com", mail("a@b.example", '<a href="//www.evil.com">here</a>'), "spam"),
        ("block --domain evil.com", mail("a@news.evil.com", PASSES), "spam"),
        *[
            ("block --phrase Free_Followers", Message(f"get {text} now"), "spam")
            for text in ("FREE, followers", "ｆｒｅｅ 𝐟𝐨𝐥𝐥𝐨𝐰𝐞𝐫𝐬", "f r e e f o l l o w e r s", "frее fol\u200blowers")
        ],
        ("block --phrase free_followers", Message("carefree followers, free the followers"), None),
        ("block --phrase free_followers", Message("word " * 900 + "free followers" + " word" * 900), "spam"),
        ("block --phrase 发票", Message("代开发票请联系"), "spam"),
    ],
)
def test_a_rule_decides_at_once(taught, cli, rule, message, label):
    taught.classify(message)
    cli(*[each.replace("_", " ") for each in rule.split()])
    verdict = taught.classify(message)
    assert (verdict.reason, label and (verdict.label, verdict.unsure)) == (label and "rule", label and (label, False))


def test_block_wins_and_rules_go_with_the_model(taught, cli, server, tmp_path):
    cli("allow", "--author", "ann", "--domain", "a.example")
    cli("block", "--phrase", "-", "--by", "kim", input="\ufeffat home\r\n\r\nsecond\r\n")
    assert "also blocked" in cli("allow", "--phrase", "second").stderr
    assert taught.classify(Message(PASSES, author="ann")).is_sure_spam
    listed = cli("rules", "--json").stdout
    assert len(listed.splitlines()) == 5
    cli("export", tmp_path / "a")
    cli("block", "--remove", "--phrase", "At  Home", "--author", "nobody")
    cli("block", "--author", "new")
    cli("rebuild")
    assert not taught.classify(PASSES).is_sure_spam
    cli("import", tmp_path / "a", "--yes")
    assert (cli("rules", "--json").stdout, taught.classify(PASSES).reason) == (listed, "rule")
    assert "no domain" in cli("block", "--domain", "a b", code=65).stderr
    assert "needs a letter" in cli("block", "--phrase", "!!!", code=65).stderr


def test_rules_reach_the_queue_and_roles_bound_tokens(taught, listening, server, cli):
    http = listening().http
    tokens = {
        role: cli("token", "add", f"a {role}", "--role", role).stdout.strip() for role in ("producer", "moderator")
    }
    producer, moderator = ({"authorization": f"Bearer {each}"} for each in tokens.values())
    assert http.post("/v1/classify", json={"id": "m", "text": ODD, "author": 7}, headers=producer).json()["unsure"]
    settle(Database(Settings(redis_url=server.url)))
    rule = {"action": "block", "kind": "author", "value": "7"}
    for path, body in ("/v1/rules", rule), ("/v1/feedback", {"id": "m", "label": "spam"}):
        assert http.post(path, json=body, headers=producer).status_code == 403
    assert http.get("/v1/rejects", headers=moderator).status_code == 403
    assert http.post("/v1/rules", json=rule, headers=moderator).json() == {"changed": True}
    assert server.ask(MESSAGES, text=PASSES, author="7")["reason"] == "rule"
    wait_for(lambda: server.entries(DECISIONS) == [{"id": "m", "model": "default", "label": "spam", "cause": "rule"}])
    http.post("/v1/rules", json=rule | {"remove": True})
    wait_for(lambda: http.get("/v1/queue").json()["waiting"] == 1)
    http.post("/v1/feedback", json={"id": "m", "text": ODD, "label": "spam"}, headers=moderator)
    (example,) = map(json.loads, cli("examples", "--by", "a moderator", "--json").stdout.splitlines())
    assert (example["id"], example["author"]) == ("m", "7")
    assert not [each for each in tokens.values() if each.encode() in server.client.dump("spamd:tokens")]
    assert "There is a token" in cli("token", "add", "a producer", "--role", "admin", code=65).stderr
    cli("token", "revoke", "a moderator")
    assert http.get("/v1/queue", headers=moderator).status_code == 401
    assert "a producer" in cli("token", "list").stdout


def test_erasing_an_author_leaves_nothing_of_theirs(taught, start, server, cli):
    before = server.counts()
    start()
    with spamd.Client(server.url) as client:
        client.classify_many([Message(f"{ODD} {n}", id=f"m{n}", author="mallory") for n in range(2)], explain=True)
        client.classify_many(
            [Message("zither plinth okapi", id="waits", author="mallory"), Message("okapi yurt", id="kept")]
        )
        settle(Database(Settings(redis_url=server.url)))
        server.ask(FEEDBACK, id="m0", text=f"{ODD} 0", label="spam")
        client.learn(Message(id="m1"), "spam")
        client.learn(Message(id="m1", recipient="kim"), "spam")
    cli("erase", "--author", "mallory", "--yes")
    assert server.counts() == before
    assert [each["id"] for each in json.loads(cli("queue", "--json").stdout)["groups"]] == ["kept"]
    read = {b"hash": server.client.hgetall, b"stream": server.client.xrange}
    stored = str([read[kind](key) for key in server.client.scan_iter() if (kind := server.client.type(key)) in read])
    assert not [word for word in ("mallory", "verbena", "plinth") if word in stored]
