"""What released code wrote still opens. Nothing here may depend on the tokenizer, the weights or the model's keys."""

import json
import shutil

import pytest
import redis

import spamd
from spamd import Message
from tests.rig import FEEDBACK, MESSAGES, REJECTS, ROOT, VERDICTS, has_finished, wait_for

RELEASED = ROOT / "tests/fixtures/released"
KEEP_ALL = "[retention]\n" + "".join(
    f"{name}_days = 36500\n" for name in ("messages", "feedback", "verdicts", "rejects")
)
BEFORE_THE_RELABEL = "2027-01-02T20:23:27+00:00"
EXAMPLES = {
    "prize": ("spam", "Claim your golden teapot prize at www.teapots.example"),
    "loan": ("spam", "Instant loans, no questions asked"),
    "lunch": ("normal", "午饭 at the café by the bridge?"),
    "#c853395c00b308f7e8621896": ("normal", "The ladder is back in the shed"),
    "offer": ("spam", "Cheap watches for you"),
    "minutes": ("normal", "We agreed to paint the fence."),
    "relabelled": ("normal", "Free tickets for the choir on Sunday"),
}
UNFINISHED = {
    "pending": ("normal", "Is the library open late?"),
    "pending-body": ("spam", "Double your coins overnight"),
    "waiting": ("spam", "Send the fee to release your fortune."),
    "waiting-body": ("normal", "Soup is on the stove"),
}
RETAINED = {
    "kept-text": ("spam", "Win a silver kettle today"),
    "kept-mail": ("normal", "Your bicycle is mended."),
    "kept-http": ("spam", "Miracle pills by post"),
}


def listed(cli, url, *arguments):
    return {row["id"]: row for row in map(json.loads, cli(*arguments, "--json", url=url).stdout.splitlines())}


def examples(cli, url, *options):
    return {name: (row["label"], row["text"]) for name, row in listed(cli, url, "examples", *options).items()}


def check_models(cli, url, expected):
    assert examples(cli, url) == expected
    rows = listed(cli, url, "examples")
    assert (rows["offer"]["subject"], rows["loan"]["features"]) == ("Last chance", {"new_account": "true"})
    assert examples(cli, url, "--recipient", "ann") == {"newsletter": ("spam", "Garden club weekly digest")}
    cli("check", url=url)
    with spamd.Filter(url, model="textbook") as textbook:
        verdict = textbook.classify({"x1": 2, "x2": "S"})
        assert (verdict.label, verdict.probability) == ("-1", pytest.approx(28 / 43))
    with spamd.Filter(url) as spam_filter:
        shared, own = (
            spam_filter.classify(Message("Garden club weekly digest", recipient=who)) for who in (None, "ann")
        )
        assert own.score > shared.score
        assert spam_filter.learn("The ladder is back in the shed", "normal") == "unchanged"
    cli("forget", "--since", BEFORE_THE_RELABEL, "--yes", url=url)
    assert examples(cli, url).items() >= (EXAMPLES | {"relabelled": ("spam", EXAMPLES["relabelled"][1])}).items()
    cli("check", url=url)


def test_the_released_export_opens(cli, server):
    cli("import", RELEASED / "export.jsonl")
    check_models(cli, server.url, EXAMPLES)


def test_the_released_data_folder_opens(cli, start, stack, tmp_path):
    shutil.copytree(RELEASED / "state", tmp_path / "state/spamd")
    start("reclaim_seconds = 0.5\n" + KEEP_ALL, url=None)
    url = cli("redis", url=None).stdout.split()[0]
    client = stack.enter_context(redis.Redis.from_url(url, protocol=2))
    wait_for(lambda: has_finished(client, MESSAGES) and has_finished(client, FEEDBACK))

    assert sorted(fields[b"id"].decode() for _, fields in client.xrange(VERDICTS)) == sorted(
        [*RETAINED, "pending", "waiting"]
    )
    assert list(listed(cli, url, "rejects")) == ["refused"]
    assert client.xrange(REJECTS)[0][1][b"original.text"] == b"A message for no model"
    with spamd.Client(url) as producer:
        assert {producer.learn(Message(id=name), label) for name, (label, _) in RETAINED.items()} == {"learned"}
    check_models(cli, url, EXAMPLES | UNFINISHED | RETAINED)
