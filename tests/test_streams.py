"""The contract of the streams, through a running daemon."""

import json
import random
import signal
import socket
import time
from collections import Counter

import pytest

import spamd
from spamd import Message
from tests.rig import FEEDBACK, MESSAGES, REJECTS, VERDICTS, wait_for

MAIL = b"From: a@example.org\r\nSubject: FREE prize\r\n\r\nClaim your cash now at www.prize.example\r\n"


def test_a_verdict_has_the_contracts_fields(server, taught, start):
    start()
    entry = server.add(MESSAGES, id="m1", text="Claim your FREE prize now", ignored="x")
    anonymous = server.add(MESSAGES, mail=MAIL)
    server.drain()
    first, second = server.entries(VERDICTS)
    expected = taught.classify("Claim your FREE prize now")
    assert first == {
        "id": "m1",
        "entry": entry,
        "model": "default",
        "label": "spam",
        "score": repr(expected.score),
        "probability": repr(expected.probability),
        "unsure": str(int(expected.unsure)),
    }
    assert (second["id"], second["label"]) == (anonymous, "spam")


def test_replies_and_explanations(server, taught, start):
    start()
    reply = server.ask(MESSAGES, text="免费领取红包", explain=1)
    assert server.entries(VERDICTS) == [reply]
    assert json.loads(reply["evidence"])["领"] > 0
    assert sum(json.loads(reply["posteriors"]).values()) == pytest.approx(1)
    assert 0 < server.client.ttl(server.client.keys("spamd:reply:*")[0]) <= 60


def test_an_empty_model_gives_an_unsure_tie(server, start):
    start()
    verdict = server.ask(MESSAGES, text="")
    assert (verdict["label"], float(verdict["score"]), verdict["unsure"]) == ("normal", 0, "1")


def test_outcomes_of_feedback(server, start):
    start()
    steps = [
        ({"id": "a", "text": "one", "label": "SPAM"}, "learned"),
        ({"id": "a", "label": "spam"}, "unchanged"),
        ({"id": "a", "label": "Ham"}, "relabelled"),
        ({"id": "a", "text": "two", "label": "normal"}, "relabelled"),
        ({"text": "two", "label": "normal"}, "learned"),
        ({"text": "two", "label": "normal"}, "unchanged"),
        ({"text": "two", "action": "forget"}, "forgotten"),
        ({"id": "a", "action": "forget"}, "forgotten"),
        ({"id": "a", "action": "forget"}, "unchanged"),
    ]
    assert [server.ask(FEEDBACK, **fields)["outcome"] for fields, _ in steps] == [outcome for _, outcome in steps]
    assert server.counts() == {}


def test_feedback_by_id_finds_messages_still_in_the_backlog(server, start):
    server.add_many(MESSAGES, [{"id": f"m{n}", "text": f"word{n}"} for n in range(20_000)])
    anonymous = server.add(MESSAGES, text="nameless")
    server.add_many(FEEDBACK, [{"id": identity, "label": "spam"} for identity in ("m19999", "m0", anonymous)])
    start(workers=2)
    server.drain()
    assert not server.entries(REJECTS)
    assert {"word19999", "word0", "nameless"} <= server.counts()["counts:spam"].keys()


def test_a_reused_id_means_its_newest_message_and_ids_are_per_model(server, start):
    start("[models.second]")
    for model, text in (("default", "older"), ("default", "newer"), ("second", "elsewhere")):
        server.ask(MESSAGES, id=b"\xffx", text=text, model=model)
    server.ask(FEEDBACK, id=b"\xffx", label="spam")
    assert {"older", "newer", "elsewhere"} & server.counts()["counts:spam"].keys() == {"newer"}
    time.sleep(0.002)
    server.ask(MESSAGES, id=b"\xffx", text="newest")
    assert server.ask(FEEDBACK, id=b"\xffx", label="spam")["outcome"] == "relabelled"
    assert {"newer", "newest"} & server.counts()["counts:spam"].keys() == {"newest"}


def test_feedback_never_labels_a_message_that_came_after_it(server, start):
    server.add(MESSAGES, id="x", text="before")
    server.add(FEEDBACK, id="x", label="spam")
    time.sleep(0.002)
    server.add(MESSAGES, id="x", text="after")
    with spamd.Filter(server.url) as early:
        early.learn(Message(id="x"), "normal")  # indexes both
        early.forget(Message(id="x"))
    start()
    server.drain()
    assert {"before", "after"} & server.counts()["counts:spam"].keys() == {"before"}


BAD = [
    (MESSAGES, {"id": "only"}, "Send text, mail or features"),
    (MESSAGES, {"text": "a", "mail": "b"}, "Both text and mail"),
    (MESSAGES, {"features": "{"}, "not valid JSON"),
    (MESSAGES, {"features": "[" * 100_000}, "not valid JSON"),
    (MESSAGES, {"features": "[1]"}, "JSON object"),
    (MESSAGES, {"features": '{"a": {"b": 1}}'}, "'a' is not a string"),
    (MESSAGES, {"features": '{"a": NaN}'}, "finite"),
    (MESSAGES, {"text": "a", "model": "nope"}, "no model 'nope'"),
    (MESSAGES, {"text": "a", "model": b"{\xff}"}, "no model"),
    (MESSAGES, {"text": "a", "reply": "a b"}, "reply token"),
    (MESSAGES, {"text": "a", "explain": "maybe"}, "explain"),
    (MESSAGES, {"text": "a", "id": "x" * 2000}, "limit is 1,024"),
    (MESSAGES, {"text": "a", "recipient": "x" * 2000}, "The recipient has"),
    (FEEDBACK, {"text": "a"}, "no label"),
    (FEEDBACK, {"text": "a", "label": "eggs"}, "Use spam or normal"),
    (FEEDBACK, {"label": "spam"}, "names no message"),
    (FEEDBACK, {"id": "unheard of", "label": "spam"}, "Send the text"),
    (FEEDBACK, {"text": "a", "action": "unlearn"}, "learn or forget"),
]


def test_bad_entries_are_rejected_whole_and_their_neighbours_are_unharmed(server, start):
    added = {}
    for n, (stream, fields, cause) in enumerate(BAD):
        server.add(stream, text=f"good{n}", label="spam")
        added[stream, server.add(stream, **fields)] = fields, cause
    daemon = start()
    server.drain()
    rejects = server.entries(REJECTS)
    assert len(rejects) == len(BAD)
    for reject in rejects:
        fields, cause = added[reject["stream"], reject["entry"]]
        assert cause in reject["error"]
        assert {name.removeprefix("original.") for name in reject if "." in name} == fields.keys()
    per_stream = Counter(stream for stream, _, _ in BAD)
    assert len(server.entries(VERDICTS)) == per_stream[MESSAGES]
    assert server.client.hlen("spamd:model:{default}:examples") == per_stream[FEEDBACK]
    assert "no label" in server.ask(FEEDBACK, text="confidential")["error"]
    assert "confidential" not in daemon.log_file.read_text()


def test_a_label_counts_at_once_on_every_worker(server, taught, start):
    start(workers=2)
    for n in range(30):
        server.ask(FEEDBACK, text=f"novel{n}", label="spam")
        assert float(server.ask(MESSAGES, text=f"novel{n}")["score"]) == taught.classify(f"novel{n}").score


def test_a_label_or_rule_from_another_process_counts_for_the_next_message_of_any_model(server, taught, start, cli):
    start("[models.second]")
    for n in range(6):
        assert server.ask(MESSAGES, text="hello", model="second" if n % 3 == 2 else "")["model"]
        taught.learn(f"zebra crossing {n}", "spam")
        assert float(server.ask(MESSAGES, text="zebra")["score"]) == taught.classify("zebra").score
    cli("allow", "--phrase", "zebra")
    assert server.ask(MESSAGES, text="zebra")["reason"] == "rule"


def test_the_entries_of_one_batch_keep_their_own_fields(server, taught, start):
    chance, sent = random.Random(0), {}
    for n in range(300):
        optional = {"id": b"\xff \0%d" % n, "explain": 1, "features": '{"a": 1}', "reply": "r", f"other{n}": "text"}
        body = chance.choice(["", "claim your prize", "lunch at noon", b"Subject: free money\n\nnow"])
        fields = [each for each in optional.items() if chance.random() < 0.3]
        fields.insert(chance.randint(0, len(fields)), ("text" if type(body) is str else "mail", body))
        sent[server.add(MESSAGES, **dict(fields))] = dict(fields)
    start()
    server.drain()
    verdicts = {each["entry"]: each for each in server.entries(VERDICTS)}
    assert list(verdicts) == list(sent)
    assert server.entries("spamd:reply:r") == [verdicts[entry] for entry, own in sent.items() if "reply" in own]
    for entry, own in sent.items():
        message = Message(own.get("text"), own.get("mail"), json.loads(own.get("features", "null")))
        assert verdicts[entry]["id"].encode(errors="surrogateescape") == own.get("id", entry.encode())
        assert float(verdicts[entry]["score"]) == pytest.approx(taught.classify(message).score)
        assert ("evidence" in verdicts[entry]) == ("explain" in own)


def test_neither_stream_starves_the_other(server, start):
    server.add_many(MESSAGES, [{"text": "m"}] * 20_000)
    server.add(FEEDBACK, text="a", label="spam")
    server.add_many(FEEDBACK, [{"text": f"b{n}", "label": "normal"} for n in range(24_000)])
    server.add(FEEDBACK, text="m", label="spam")
    start()
    server.drain()
    scores = {verdict["score"] for verdict in server.entries(VERDICTS)}
    assert len(scores) >= 5  # the model kept changing while messages were scored


def test_sigterm_finishes_the_batch_in_hand(server, start):
    daemon = start(workers=2)
    server.add_many(MESSAGES, [{"text": "word " * 300}] * 10_000)
    assert daemon.stop() == 0
    (group,) = server.client.xinfo_groups(MESSAGES)
    assert (group["pending"], group["consumers"]) == (0, 0)
    assert server.client.xlen(VERDICTS) == group["entries-read"] > 0


def test_a_dead_worker_is_replaced_and_its_entries_get_one_verdict(server, start):
    daemon = start()
    (worker,), (name,) = daemon.children(), wait_for(lambda: server.client.zrange("spamd:workers", 0, -1))
    worker.suspend()
    server.add_many(MESSAGES, [{"id": n, "text": "hello"} for n in range(50)])
    server.client.xreadgroup("spamd", name, {MESSAGES: ">"})  # as the worker would have, a moment later
    worker.send_signal(signal.SIGKILL)
    server.drain()
    assert sorted(int(verdict["id"]) for verdict in server.entries(VERDICTS)) == list(range(50))
    assert len(daemon.logged("a worker died")) == 1


def test_entries_of_a_lost_machine_are_reclaimed(server, start):
    server.client.xgroup_create(MESSAGES, "spamd", 0, mkstream=True)
    server.add_many(MESSAGES, [{"text": "hello"}] * 5)
    server.client.xreadgroup("spamd", "gone", {MESSAGES: ">"})
    start("reclaim_seconds = 0.2")
    server.drain()
    assert len(server.entries(VERDICTS)) == 5
    wait_for(lambda: b"gone" not in [each["name"] for each in server.client.xinfo_consumers(MESSAGES, "spamd")])


def test_systemd_is_told(start, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path.name}")
        systemd.settimeout(30)
        daemon, heard = start(env={"NOTIFY_SOCKET": f"@{tmp_path.name}"}), []
        daemon.stop()
        while b"STOPPING=1" not in heard:
            heard.append(systemd.recv(100))
    assert set(heard) == {b"READY=1", b"WATCHDOG=1", b"STOPPING=1"}


def test_the_client_does_what_the_filter_does(server, taught, start):
    start(workers=2)
    messages = ["free prize", MAIL, {"a": 1}, Message("hi", features={"a": 1}, id="x")] * 1100
    with spamd.Client(server.url) as client:
        assert [v.score for v in client.classify_many(messages)] == [v.score for v in taught.classify_many(messages)]
        assert client.classify(MAIL, explain=True).evidence == taught.classify(MAIL, explain=True).evidence
        assert client.learn(Message(id=client.submit("new words")), "spam") == "learned"
        assert client.learn_many([(MAIL, "spam"), (MAIL, "ham")]) == ["learned", "relabelled"]
        assert client.forget(MAIL) == "forgotten"
        with pytest.raises(spamd.InputError, match="eggs"):
            client.learn("a", "eggs")


def test_a_client_without_a_daemon_says_so(server):
    with spamd.Client(server.url, timeout=0.05) as client, pytest.raises(spamd.UnavailableError, match="spamd run"):
        client.classify("hello")


def test_lagging_feedback_on_a_reused_id_labels_each_body_in_turn(server, start):
    for text, label in (("pills", "spam"), ("lunch", "normal")):
        server.add(MESSAGES, id="x", text=text)
        server.add(FEEDBACK, id="x", label=label)
        time.sleep(0.003)
    start()
    server.drain()
    assert server.counts().keys() == {"counts:normal", "derived:normal", "surprise:normal"}
    assert {"pills", "lunch"} & server.counts()["counts:normal"].keys() == {"lunch"}


def test_a_message_with_an_id_has_no_second_identity(server, start):
    start()
    assert "error" in server.ask(FEEDBACK, id=server.ask(MESSAGES, id="x", text="a")["entry"], label="spam")


def test_a_feedback_stream_that_begins_again_with_lower_ids_is_applied(server, start):
    server.client.xadd(FEEDBACK, {"text": "a", "label": "spam"}, id="9999999999999-0")
    start()
    server.drain()
    server.client.delete(FEEDBACK)
    assert server.ask(FEEDBACK, text="b", label="spam")["outcome"] == "learned"


def test_an_unusable_model_holds_up_only_its_own_messages(server, start):
    start("[models.other]")
    server.client.hset("spamd:model:{other}:meta", mapping={"tokenizer": "999/1", "head": "9-9"})
    server.add(MESSAGES, id="held", text="a", model="other")
    server.add(FEEDBACK, text="a", label="spam", model="other")
    assert server.ask(MESSAGES, text="b")["model"] == "default"
    server.client.hdel("spamd:model:{other}:meta", "tokenizer")
    server.drain()
    assert [verdict["id"] for verdict in server.entries(VERDICTS)].count("held") == 1
    assert server.counts("other")["counts:spam"]["a"] == 1
    assert not server.entries(REJECTS)
