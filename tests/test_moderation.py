"""Decisions, the queue and floods, as a program and its moderators meet them."""

import asyncio
import random
import re
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

import spamd
from benchmarks.accuracy import WAVES, wave
from benchmarks.moderation import clear_wave, settle
from spamd import Message, sample
from spamd.settings import Settings
from spamd.store.database import Database
from tests.rig import DECISIONS, FEEDBACK, MESSAGES, ROOT, VERDICTS, Daemon, wait_for
from tests.topologies import Cluster

ODD = "quartz lantern verbena gondola trellis marmot sextant fjord"
PASSES = "Hi, how are you? I am at home, see you later at lunch, thanks for the notes from the meeting today"
SURE = "Claim your FREE $500 gift card at www.gifts.example"


def ordinary(count):
    chance = random.Random(1)
    words = " ".join(text for text, label in sample.examples() if label == "normal").split()
    return [" ".join(chance.choices(words, k=chance.randint(3, 14))) for _ in range(count)]


@pytest.fixture
def app(server, taught, listening, stack):
    """A daemon with the sample's model, and what a test asks of it."""
    daemon, database = listening("", "--allow-tell"), Database(Settings(redis_url=server.url))
    client = stack.enter_context(spamd.Client(server.url))
    stack.callback(database.redis.close)

    def send(**texts):
        found = client.classify_many(Message(text, id=name) for name, text in texts.items())
        settle(database)
        return found

    def decisions(*ids):
        return [(d["id"], d["label"], d["cause"]) for d in server.entries(DECISIONS) if not ids or d["id"] in ids]

    def queue():
        found = daemon.http.get("/v1/queue").json()
        assert found["waiting"] == sum(each["size"] for each in found["groups"])
        return {each["id"]: each["size"] for each in found["groups"]}

    return SimpleNamespace(**locals(), http=daemon.http, settle=lambda: settle(database))


def copies(text, count, name="c"):
    return {f"{name}{n}": f"{text}{' ' * n}" for n in range(count)}


def test_each_label_on_a_scored_message_is_one_decision_through_every_interface(app, server, taught, cli):
    app.send(a=SURE, b=SURE + "!", c=SURE + "!!", d=SURE + "!!!")
    server.ask(FEEDBACK, id="a", label="ham", by="ann")
    server.ask(FEEDBACK, id="a", label="normal", by="bob")
    ticket = app.http.post("/v1/feedback", json={"id": "b", "label": "spam", "by": "eve", "undoable": True}).json()[
        "undo"
    ]
    taught.learn(Message(id="c"), "spam")
    cli("learn", "spam", "--id", "d", "--recipient", "kim", "--by", "kim")
    taught.learn_many([("never scored", "spam"), (Message("nor this", id="e"), "normal")])
    content = app.http.post("/v1/classify", json={"text": "without an id"}).json()["id"]
    taught.learn("without an id", "normal")
    app.http.post("/v1/feedback", json={"undo": ticket})
    taught.learn(Message(id="c"), "normal", by="mal")
    cli("forget", "--since", "1h", "--by", "mal", "--yes")
    taught.forget(Message(id="a"))
    assert [tuple(each.values()) for each in server.entries(DECISIONS) if each["cause"] != "revised"] == [
        ("a", "default", "normal", "label", "ann"),
        ("b", "default", "spam", "label", "admin"),
        ("c", "default", "spam", "label"),
        ("d", "default", "spam", "label", "kim", "kim"),
        (content, "default", "normal", "label"),
        ("b", "default", "unsure", "undo", "admin"),
        ("c", "default", "normal", "label", "mal"),
        ("c", "default", "spam", "undo"),
        ("a", "default", "unsure", "undo"),
    ]
    assert "a" in app.queue()
    cursor, paged = None, []
    while (page := app.http.get("/v1/decisions", params={"limit": 4} | ({"cursor": cursor} if cursor else {})).json())[
        "decisions"
    ]:
        cursor, paged = page["next"], paged + page["decisions"]
    assert paged[:9] == server.entries(DECISIONS)[:9]


def test_one_label_decides_a_group_and_one_undo_takes_it_back(app, server):
    assert all(each.unsure for each in app.send(**copies(ODD, 5), other="zither plinth okapi tundra"))
    assert app.queue() == {"c0": 5, "other": 1}
    app.client.learn(Message(id="c0"), "spam", by="ann")
    assert app.decisions("c1") == [("c1", "spam", "label")]
    assert "c0" not in app.queue()
    if app.send(late=f"{ODD} again")[0].unsure:
        assert app.decisions("late") == [("late", "spam", "label")]
    app.client.forget(Message(id="c0"))
    assert app.decisions("c1")[-1] == ("c1", "unsure", "undo")
    assert app.queue()["c0"] >= 5


def test_a_member_with_its_own_label_is_left_out_of_its_groups(app):
    app.send(**copies(ODD, 5))
    app.client.learn(Message(id="c4"), "normal", group=False)  # from here on, the others may be revised
    app.client.learn(Message(id="c0"), "spam", group=True)
    assert app.decisions("c1")[-1] == ("c1", "spam", "label")
    app.client.forget(Message(id="c0"))
    assert ("c1", "unsure", "undo") in app.decisions("c1")
    assert app.decisions("c4") == [("c4", "normal", "label")]


@pytest.mark.parametrize("how", ["erased", "edited", "set apart"])
def test_a_group_stays_decided_when_the_labelled_member_leaves(app, cli, how):
    app.send(**copies(ODD, 5))
    app.client.learn(Message(id="c0"), "spam")
    if how == "erased":
        cli("erase", "--id", "c0", "--yes")
    elif how == "edited":
        app.send(c0=SURE)
    else:
        app.client.learn(Message(id="c0"), "normal", group=False)
    app.client.learn(Message(id="c1"), "spam")
    assert app.decisions("c2") == [("c2", "spam", "label")]
    app.client.learn(Message(id="c3"), "normal", group=True)
    assert app.decisions("c2")[-1] == ("c2", "normal", "label")


def test_an_undone_exception_has_its_groups_label_again(app):
    app.send(**copies(ODD, 5))
    app.client.learn(Message(id="c0"), "spam")
    for _ in range(2):
        app.client.learn(Message(id="c1"), "normal")
        app.client.forget(Message(id="c1"))
    assert app.decisions("c1", "c2")[2:] == [("c1", "normal", "label"), ("c1", "spam", "undo")] * 2
    assert app.queue() == {}


def test_a_label_that_teaches_nothing_still_decides_once(app, taught, cli):
    taught.learn(Message(SURE, id="known"), "spam")
    app.send(known=SURE, **copies(PASSES, 20))
    app.client.learn(Message(id="c7"), "normal", group=False)
    (member, *_) = [each for each in ("c1", "c2") if each not in app.queue()]
    app.client.learn(Message(id=member), "normal")
    for _ in range(2):
        assert app.client.learn(Message(id="known"), "spam") == "unchanged"
        assert app.client.learn(Message(id=member), "normal", group=True) == "unchanged"
    assert app.decisions("known") == [("known", "spam", "label")]
    assert [app.decisions(each)[1:] for each in (member, "c9")] == [[(n, "normal", "label")] for n in (member, "c9")]
    assert app.queue() == {}
    cli("check")


def test_a_label_is_one_decision_also_after_the_clock_stepped_back(app, server):
    app.send(first=SURE)
    server.client.execute_command("XSETID", MESSAGES, server.client.time()[0] * 1000 + 600_000)
    server.client.set("spamd:queue:lease", "another worker")  # so that the label is there before the queue looks
    time.sleep(1.2)
    assert app.client.classify(Message(ODD, id="odd")).unsure
    app.client.learn(Message(id="odd"), "spam")
    server.client.delete("spamd:queue:lease")
    app.settle()
    assert app.decisions("odd") == [("odd", "spam", "label")]


def test_a_label_that_overtakes_an_unsure_verdict_is_decided_after_it_too(server, spam_filter, start):
    server.add(MESSAGES, id="early", text=ODD)
    spam_filter.learn(Message(id="early"), "spam", by="ann")
    start()
    wait_for(lambda: server.client.xlen(DECISIONS) == 2)
    assert [each["unsure"] for each in server.entries(VERDICTS)] == ["1"]
    assert [(each["label"], each["by"]) for each in server.entries(DECISIONS)] == [("spam", "ann")] * 2


def test_an_undo_lets_a_message_wait_that_is_no_longer_retained(app, server):
    app.send(a=PASSES)
    app.client.learn(Message(id="a"), "spam")
    server.client.xtrim(MESSAGES, 0, approximate=False)
    app.client.forget(Message(id="a"))
    assert app.queue() == {"a": 1}
    assert app.client.learn(Message(id="a"), "normal") == "learned"


def test_an_undo_reaches_the_group_after_the_labelled_text_came_again(app):
    texts = {
        app.http.post("/v1/classify", json={"text": text}).json()["id"]: text
        for text in (f"{ODD} {n}" for n in range(4))
    }
    app.settle()
    (first,) = app.queue()
    app.client.learn(Message(id=first), "spam")
    app.http.post("/v1/classify", json={"text": texts[first]})
    app.settle()
    assert app.queue() == {}
    app.client.forget(Message(id=first))
    assert app.queue() == {first: 4}


def test_a_text_that_replaced_a_copy_is_not_in_the_flood(app):
    app.send(**copies(PASSES, 19))
    app.send(c0=ODD)
    app.send(**copies(PASSES, 1, "twentieth"))
    assert sorted(app.queue().values()) == [1, 19]


def test_the_queue_outlasts_traffic_and_follows_the_model_and_the_ids(app, server, taught):
    app.send(old=ODD, edited="zither plinth okapi tundra")
    app.send(edited=SURE)
    assert app.queue() == {"old": 1}
    server.client.xtrim(MESSAGES, 0, approximate=False)
    taught.learn_many((Message(f"{word} {ODD} {word}", id=word), "spam") for word in ("one", "two", "three"))
    wait_for(lambda: app.decisions() == [("old", "spam", "revised")])
    assert app.queue() == {}
    assert app.client.learn(Message(id="old"), "normal") == "learned"
    status = app.http.get("/v1/status").json()["models"]["default"]
    app.send(new="zither plinth okapi tundra")
    assert (status["waiting"], app.http.get("/v1/status").json()["models"]["default"]["waiting"]) == (0, 1)
    assert 'spamd_queue_messages{model="default"} 1.0' in app.http.get("/metrics").text


def test_a_flood_waits_as_one_group_and_is_never_spam_by_itself(app):
    assert not any(each.unsure for each in app.send(**copies(PASSES, 19), **copies("I am at home, thanks", 40, "t")))
    assert app.queue() == {}
    app.send(**copies(PASSES, 1, "twentieth"))
    assert sorted(each[1:] for each in app.decisions()) == [("unsure", "flood")] * 20
    (later,) = app.send(later=PASSES)
    assert (later.label, later.unsure, later.reason) == ("normal", True, "flood")
    ((first, size),) = app.queue().items()
    assert size == 21
    app.client.learn(Message(id=first), "normal")
    assert not any(each.unsure for each in app.send(**copies(PASSES, 40, "again")))
    assert app.queue() == {}


def test_one_author_floods_sooner_and_mail_never(app):
    mails = [Message(mail=f"Subject: a\n\n{PASSES} {n}".encode(), id=f"m{n}") for n in range(30)]
    app.client.classify_many([*mails, *[Message(PASSES, id=f"a{n}", author="bot") for n in range(5)]])
    app.settle()
    assert {each[0] for each in app.decisions()} == {f"a{n}" for n in range(5)}


@pytest.mark.parametrize("link", ["", " https://{junk}.example/{junk}"])
def test_a_wave_is_cleared(app, server, link):
    found = clear_wave(server.url, ordinary(1200), WAVES[2] + link, size=600, seconds=0.3)
    assert found["groups_by_50"] <= 3
    assert found["waiting_of_50"] >= 49
    assert found["hidden%"] >= 98


def test_a_wave_is_cleared_on_a_cluster(tmp_path):
    with Cluster(tmp_path) as cluster, Daemon(cluster.url, tmp_path, "partitions = 4", workers=2).ready():
        with spamd.Client(cluster.url) as client:
            client.learn_many(sample.examples())
        found = clear_wave(cluster.url, ordinary(600), WAVES[1], size=300, seconds=0.3)
    assert found["groups_by_50"] <= 3
    assert found["hidden%"] >= 98


def test_a_worker_that_takes_over_goes_on_with_the_flood(server, taught, start):
    database, posts = Database(Settings(redis_url=server.url)), [m for m, _ in wave(PASSES, 24, random.Random(0), 0)]
    for some in posts[:12], posts[12:]:
        with start(), spamd.Client(server.url) as client:
            client.classify_many(some)
            settle(database)
    assert sorted(each["id"] for each in server.entries(DECISIONS)) == sorted(each.id for each in posts)


def test_the_queue_is_bounded(server, start, cli):
    start("[retention]\nqueue_mb = 0.05")
    server.add_many(MESSAGES, [{"text": text} for text in ordinary(1500)])
    server.drain()
    settle(Database(Settings(redis_url=server.url)))
    wait_for(lambda: server.client.hlen("spamd:model:{default}:queue:messages") < 100)


def test_results_come_again_after_a_crash_from_both_clients(app, server):
    app.send(a=SURE, b=SURE, c=SURE)
    app.client.learn(Message(id="a"), "normal", by="ann")
    for each in app.client.results("bot"):
        if each.id == "b":
            break  # before it was handled

    async def rest():
        async with spamd.AsyncClient(server.url) as client:
            found = [each async for each in client.results("bot", idle_seconds=0.1)]
            verdicts = await asyncio.gather(*[client.classify(Message(SURE, id=f"n{n}")) for n in range(20)])
            return found, [each.id for each in verdicts], await client.learn(Message(id="n0"), "spam")

    found, ids, outcome = asyncio.run(rest())
    assert [each.id for each in found] == ["b", "c", "a"]
    assert found[-1] == spamd.Decision("a", "default", "normal", "label", "ann")
    assert (ids, outcome) == ([f"n{n}" for n in range(20)], "learned")
    assert server.client.xpending(VERDICTS, "bot:default")["pending"] == 0


def test_the_manuals_bot_hides_a_wave_and_shows_it_again(app, server):
    (code,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/moderation.md").read_text(), re.M | re.S)
    typed = "".join(f"post p{n} user{n} {PASSES}\n" for n in range(25)) + f"post s ann {SURE}\n"
    with subprocess.Popen(
        [sys.executable, "-uc", code], env={"SPAMD_REDIS_URL": server.url}, stdin=-1, stdout=-1, text=True
    ) as bot:

        def say(lines, expected):
            bot.stdin.write(lines)
            bot.stdin.flush()
            while expected:
                expected -= {bot.stdout.readline().strip() or pytest.fail("the bot ended")}

        say(typed, {"hide s", *[f"hold p{n}" for n in range(25)]})
        (first,) = wait_for(app.queue)
        say(f"spam {first} kim\n", {f"hide p{n}" for n in range(25)})
        say(f"normal {first} kim\n", {f"show p{n}" for n in range(25)})
        bot.stdin.close()
