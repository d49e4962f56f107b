"""A recipient's own labels."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spamd
from spamd import Message
from spamd.settings import ModelSettings, Settings
from tests.rig import FEEDBACK, MESSAGES, REJECTS, corpus
from tests.test_spamc import UNSURE, spamc

TOPICS = ["roses", "tulips", "compost", "pruning", "seeds", "bees"]


def newsletter(topic, recipient=None):
    return Message(
        f"Garden Club weekly: I think you would like our notes on {topic}. See you at the meeting", recipient=recipient
    )


def outdate(server, name):
    base = f"spamd:user:{{default:{name}}}"
    server.client.hset(f"{base}:meta", "tokenizer", "0")
    server.client.hset(f"{base}:packed", mapping={"whole": "3 0 spam\nnormal\n", "r1": bytes(11)})


def layers(server):
    return server.client.keys("spamd:user:*")


def test_five_labels_turn_a_newsletter_into_spam_for_one_user_only(server, taught, start):
    taught.learn(newsletter("lawns"), "normal")
    shared, counts, lunch = taught.classify(newsletter("bees")), server.counts(), "Can we move lunch to tomorrow?"
    start()
    for topic in TOPICS[:5]:
        server.ask(FEEDBACK, text=newsletter(topic).text, label="spam", recipient="ann")
    mine, *others = taught.classify_many([newsletter("bees", each) for each in ("ann", "bob", "Ann", None)])
    assert (shared.label, shared.unsure, mine.is_sure_spam) == ("normal", False, True)
    assert others == [shared] * 3
    assert float(server.ask(MESSAGES, text=newsletter("bees").text, recipient="ann")["score"]) == mine.score
    assert taught.classify(Message(lunch, recipient="ann")).label == "normal"
    assert server.counts() == counts


def test_a_worker_scores_recipients_with_and_without_layers_as_the_library_does(server, taught, start):
    taught.learn_many((newsletter(topic, "ann"), "spam") for topic in TOPICS[:5])
    probes = [newsletter("bees", each) for each in ("bob", "ann", None, "eve", "ann")]
    expected = [each.score for each in taught.classify_many(probes)]
    assert expected[0] == expected[2] != expected[1]
    start()
    with spamd.Client(server.url) as client:
        assert [each.score for each in client.classify_many(probes)] == expected
        assert client.classify(probes[0]).score == expected[0]


def test_five_labels_on_a_real_news_feed(spam_filter):
    pairs = corpus("sa", 3000)
    spam_filter.learn_many(pairs[:1500])
    normal = [mail for mail, label in pairs[1500:] if label == "normal"]
    listed = [mail for mail in normal if b"\nFrom: guardian <rssfeeds" in mail]
    for mail in listed[:5]:
        spam_filter.learn(Message(mail=mail, recipient="ann"), "spam")
    flagged = [
        [
            each.label == "spam"
            for each in spam_filter.classify_many(Message(mail=mail, recipient="ann") for mail in mails)
        ]
        for mails in (listed[5:], [mail for mail in normal if mail not in listed])
    ]
    assert sum(flagged[0]) > 0.8 * len(flagged[0])
    assert sum(flagged[1]) < 0.05 * len(flagged[1])


people = st.sampled_from(["ann", "b}o{b", "\udcff *", None])


@given(st.lists(st.tuples(people, st.sampled_from(TOPICS[:3]), st.sampled_from(["spam", "normal", None])), max_size=8))
def test_layers_are_exact_and_apart(server, taught, steps):
    probes = [newsletter("bees", each) for each in ("ann", "b}o{b", "\udcff *", None)]
    before = taught.classify_many(probes)
    taught._teach([(newsletter(topic, who), label) for who, topic, label in steps])
    assert taught.classify_many(probes) == [taught.classify(each) for each in probes]
    taught._teach([(newsletter(topic, who), None) for who, topic, _ in steps])
    assert taught.classify_many(probes) == before
    assert not [key for key in layers(server) if not key.endswith(b":meta")]


def test_one_users_data_is_exported_and_erased(server, taught, listening, cli):
    daemon = listening()
    for who in ("ann b", "bob"):
        server.ask(MESSAGES, id=who, text=f"private words of {who}", recipient=who)
        server.ask(FEEDBACK, id=who, label="spam", recipient=who)
        server.ask(FEEDBACK, text="private too", label="eggs", recipient=who)
        daemon.http.post("/v1/classify", json={"text": "private", "recipient": who})
    assert "Send the text" in server.ask(FEEDBACK, id="ann b", label="spam", recipient="bob")["error"]
    server.ask(MESSAGES, text="private", recipient="ann b", model="typo")
    scores = [taught.classify(Message("private words", recipient=who)).score for who in ("ann b", "bob", None)]
    own, whole = (cli("export", "-", *options).stdout_bytes for options in (["--recipient", "ann b"], []))
    assert [each["text"] for each in map(json.loads, own.splitlines()) if "text" in each] == ["private words of ann b"]
    assert "private words of ann b" in cli("examples", "--recipient", "ann b").output
    erased = json.loads(cli("erase", "ann b", "--yes", "--json").output)
    assert (erased["examples"], erased["entries"]) == (1, 7)
    assert {
        each["recipient"] for stream in (MESSAGES, FEEDBACK, "spamd:scored") for each in server.entries(stream)
    } == {"bob"}
    assert (server.client.xlen(REJECTS), [key for key in layers(server) if b"ann" in key]) == (2, [])

    def now():
        return [taught.classify(Message("private words", recipient=who)).score for who in ("ann b", "bob", None)]

    assert now() == [scores[2], *scores[1:]]
    cli("import", "-", input=own)
    assert now() == scores
    cli("reset", "--yes")
    assert not layers(server)
    cli("import", "-", input=whole)
    cli("rebuild")
    cli("check")
    assert now() == scores


def test_a_layer_of_an_older_tokenizer_is_rebuilt_when_needed(server, taught):
    taught.learn(newsletter("roses", "ann"), "spam")
    before = taught.classify(newsletter("bees", "ann"))
    outdate(server, "ann")
    assert taught.classify(newsletter("bees", "ann")) == before


def test_the_command_line_takes_a_recipient(server, taught, cli):
    cli("learn", "spam", "zorp", "--recipient", "ann")
    mine, shared = (
        json.loads(cli("classify", "zorp", "--json", *options).output)["score"]
        for options in (["--recipient", "ann"], [])
    )
    assert mine > shared
    assert "Forgot 1 " in cli("forget", "--since", "1h", "--recipient", "ann", "--yes").output
    assert server.client.hlen("spamd:model:{default}:examples") == 60


@pytest.mark.parametrize("personal", [False, True])
def test_spamcs_user_selects_a_layer_only_if_the_settings_say_so(server, taught, listening, personal):
    daemon = listening(f"[spamc]\nallow_tell = true\nuser_is_recipient = {json.dumps(personal)}")
    spamc(daemon, "-u", "ann", "-L", "spam", mail=UNSURE)
    assert (spamc(daemon, "-u", "ann", "-c", mail=UNSURE) != spamc(daemon, "-u", "bob", "-c", mail=UNSURE)) == personal
    assert bool(layers(server)) == personal


def test_a_textbook_model_takes_no_personal_labels(server):
    with spamd.Filter(Settings(server.url, models={"default": ModelSettings("presence")})) as words:
        with pytest.raises(spamd.InputError, match="adaptive"):
            words.learn(Message("a", recipient="ann"), "spam")
        assert words.classify(Message("a", recipient="ann")) == words.classify("a")


def test_a_long_batch_rebuilds_every_layer_that_it_needs(server, taught):
    for name in "abc":
        taught.learn(Message("zorp", recipient=name), "spam")
        outdate(server, name)
    batch = [Message("zorp " * 200, recipient=name) for name in "abc" for _ in range(70)]
    assert len({round(verdict.score, 9) for verdict in taught.classify_many(batch)}) == 1
