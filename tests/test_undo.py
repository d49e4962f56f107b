"""Taking labels back."""

import json
import random
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd import Message, sample


def now():
    return datetime.now().astimezone().isoformat()


def examples(cli):
    return [json.loads(line) for line in cli("examples", "--json").stdout.splitlines()]


@pytest.mark.parametrize(
    "changes",
    [
        [("an edited body", "spam")],
        [(None, label) for label in ("spam", "normal") * 20 + ("spam",)],
        [("one body", "normal"), (None, "spam"), ("another body", "spam"), ("see you on monday", "spam")],
    ],
    ids=["edited", "flipped", "both"],
)
@pytest.mark.parametrize("through_an_export", [False, True])
def test_forget_since_puts_an_example_back_as_it_was(server, taught, cli, changes, through_an_export):
    taught.learn(Message("see you on monday", id="x"), "normal")
    before, since = (server.counts(), examples(cli)), now()
    for text, label in changes:
        taught.learn(Message(text, id="x"), label)
    if through_an_export:
        cli("import", "-", "--yes", input=cli("export", "-").stdout_bytes)
    cli("forget", "--since", since, "--yes")
    assert (server.counts(), examples(cli)) == before


def test_each_row_beside_a_bad_one_has_its_true_outcome_and_can_be_undone(server, listening):
    daemon = listening('[models.default]\nestimator = "categorical"')
    rows = [{"id": f"r{n}", "features": {"a": n}, "label": "spam", "undoable": True} for n in range(40)]
    *good, bad = daemon.http.post("/v1/feedback", json=[*rows, {"text": "a", "label": "spam"}]).json()
    assert ([each["outcome"] for each in good], "Send features" in bad["error"]) == (["learned"] * 40, True)
    daemon.http.post("/v1/feedback", json=[{"undo": each["undo"]} for each in good])
    assert server.counts() == {}


def test_an_undo_is_refused_after_a_later_label(server, taught, listening):
    daemon, label = listening(), {"id": "x", "text": "zorp", "label": "spam", "undoable": True}
    ticket = daemon.http.post("/v1/feedback", json=label).json()["undo"]
    taught.learn(Message(id="x"), "normal")
    answer = daemon.http.post("/v1/feedback", json={"undo": ticket})
    assert (answer.status_code, "labelled again" in answer.json()["error"]) == (400, True)
    assert server.counts()["counts:normal"]["zorp"] == 1


WORDS = st.lists(st.sampled_from([f"w{letter}" for letter in "abcdefghijkl"]), min_size=1, max_size=9).map(" ".join)
LABELS = st.sampled_from(["spam", "normal"])
CALLS = st.lists(st.tuples(st.integers(0, 40), st.none() | WORDS, LABELS), min_size=1, max_size=12)


@given(
    st.lists(st.tuples(WORDS, LABELS), max_size=30),
    st.lists(CALLS, max_size=6),
    st.integers(0, 70),
    st.randoms(use_true_random=False),
)
def test_after_forget_since_every_score_is_what_it_was(server, spam_filter, cli, first, later, run, chance):
    server.client.flushall()
    for n, (text, label) in enumerate(first):
        spam_filter.learn(Message(text, id=str(n)), label)
    probes = [text for text, _ in first] + [text for calls in later for _, text, _ in calls if text] + ["wa wb wc"]
    before, since = (spam_filter.classify_many(probes), server.counts()), now()
    for calls in later:
        spam_filter.learn_many((Message(text, id=str(n)), label) for n, text, label in calls if text or n < len(first))
    spam_filter.learn_many((f"wa wb w{chance.random()}", "spam") for _ in range(run))
    if chance.random() < 0.3:
        cli("import", "-", "--yes", input=cli("export", "-").stdout_bytes)
    cli("forget", "--since", since, "--yes")
    assert (spam_filter.classify_many(probes), server.counts()) == before


def test_forgetting_labels_in_any_order_undoes_what_they_rehearsed(server, taught):
    before, texts = server.counts(), [text for text, _ in sample.examples()]
    added = [
        Message(f"{text} {other}", id=str(n)) for n, (text, other) in enumerate(zip(texts, texts[7:], strict=False))
    ]
    for n, message in enumerate(added):
        taught.learn(message, ("spam", "normal")[n % 2])
    for message in random.Random(1).sample(added, len(added)):
        taught.forget(message)
    assert server.counts() == before


def test_an_undone_relabel_brings_back_no_rehearsal_whose_cause_is_gone(server, spam_filter, listening):
    pairs, http = (
        [(Message(text, id=str(n)), label) for n, (text, label) in enumerate(sample.examples())],
        listening().http,
    )
    random.Random(1).shuffle(pairs)
    for pair in pairs[:20]:
        spam_filter.learn(*pair)
    before = server.counts()
    for pair in pairs[20:]:
        spam_filter.learn(*pair)
    flips = [
        {"id": each.id, "label": {"spam": "ham"}.get(label, "spam"), "undoable": True} for each, label in pairs[:20]
    ]
    tickets = [{"undo": each["undo"]} for each in http.post("/v1/feedback", json=flips).json()]
    for message, _ in pairs[20:]:
        spam_filter.forget(message)
    http.post("/v1/feedback", json=tickets)
    assert server.counts() == before
