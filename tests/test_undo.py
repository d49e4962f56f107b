"""Taking labels back."""

import json
from datetime import datetime

import pytest

from spamd import Message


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
