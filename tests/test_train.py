import json
import os
import signal
import subprocess

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spamd
from spamd import limits, sample
from spamd.store.model.store import LockedError
from tests.rig import SPAMD, wait_for

LI_HANG = zip("111112222233333", "SMMSSSMMLLLMMLL", "-1 -1 1 1 -1 -1 -1 1 1 1 1 1 1 1 -1".split(), strict=True)
TABLE = "x1,x2,y\n" + "".join(",".join(row) + "\n" for row in LI_HANG)
NEWS = "".join(f"{label}\t{label} story {n}\n" for n in range(20) for label in ("sport", "tech", "art"))


def tsv(pairs):
    return "label\ttext\n" + "".join(f"{label}\t{text}\n" for text, label in pairs)


@pytest.fixture
def ask(cli):
    return lambda *arguments, **more: json.loads(cli(*arguments, "--json", **more).stdout)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


def test_train_one_maildir_twice_gives_the_same_counts(server, cli, ask, write, tmp_path):
    mail = write("Maildir/new/1", "Subject: lunch\n\nsee you")
    write("Maildir/cur/2:2,S", "Subject: notes\n\nattached")
    write("Maildir/.Junk/cur/3", "Subject: prize\n\nfree cash")
    assert server.url in cli("train", tmp_path / "Maildir", "--label", "ham").output
    assert ask("train", tmp_path / "Maildir/.Junk")["labels"] == {"spam": 1, "normal": 0}
    before = server.counts()
    mail.rename(tmp_path / "Maildir/cur/1:2,S")
    assert ask("train", tmp_path / "Maildir", "--label", "ham")["unchanged"] == 3
    assert server.counts() == before


rows = st.tuples(st.sampled_from(["a b", "b c", "c d", "d a", "e"]), st.sampled_from(["1", "FALSE", "Spam", "ham"]))


@settings(max_examples=15)
@given(st.lists(rows, min_size=1), st.integers(1, 5))
def test_training_again_changes_nothing(server, cli, ask, pairs, cut):
    server.client.flushall()
    cli("train", "-", input=tsv(pairs[:cut]))
    assert ask("train", "-", input=tsv(pairs))["relabelled"] == 0
    before = server.counts()
    assert ask("train", "-", input=tsv(pairs))["unchanged"] == len(dict(pairs))
    assert server.counts() == before


def test_ids_of_two_files_do_not_collide(ask, write):
    for text in ("one", "two"):
        assert ask("train", write(f"{text}.csv", f"id,label,text\n1,spam,{text}\n"))["learned"] == 1


def test_a_bad_row_stops_it_before_anything_is_learnt(server, cli, write):
    path = write("a.tsv", tsv([("a", "spam"), ("b", "abuse")]))
    assert "a.tsv, line 3: The label 'abuse'" in cli("train", path, code=65).output
    assert not server.counts()
    cli("train", path, "--map", "abuse=spam")


def test_repeats_are_found_across_batches(server, ask, write, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ENTRIES", 1)
    pairs = [(f"text {n % 21}", "spam" if n % 21 % 3 == 0 or n > 57 else "normal") for n in range(60)]
    found = ask("train", write("a.tsv", tsv(pairs)))
    assert (found["learned"], found["repeats"], found["conflicts"]) == (21, 37, 2)
    assert found["first_conflict"].endswith("a.tsv, line 60")
    assert {each["label"]: (each["learnt"], each["skipped"]) for each in found["folders"]} == {
        "normal": (14, {"repeated": 24}),
        "spam": (7, {"repeated": 13, "labelled otherwise before": 2}),
    }


@pytest.mark.parametrize(
    ("error", "code", "said"),
    [
        (LockedError("a"), 69, "Error: The model 'a' is being rebuilt"),
        (OSError(28, "No space"), 74, "Error: [Errno 28] No space"),
        (KeyError("a"), 70, "in fail"),
        (None, 70, "Error: The process that learns has ended (Killed"),
    ],
)
def test_what_stops_the_learner_stops_the_command(cli, monkeypatch, error, code, said):
    def fail(*_):
        raise error or os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(limits, "BATCH_ENTRIES", 1)
    monkeypatch.setattr(spamd.Filter, "_learn", fail)
    assert said in cli("train", "-", input=tsv((n, "spam") for n in range(30)), code=code).output


@pytest.mark.parametrize(("number", "code", "said"), [(signal.SIGINT, 130, b"Interrupted."), (signal.SIGKILL, -9, b"")])
def test_the_learner_ends_with_the_command(server, number, code, said):
    command, pipe = [*SPAMD, "train", "-", "--redis", server.url], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stderr=pipe, process_group=0) as train:
        own = psutil.Process(train.pid)
        wait_for(
            lambda: any(os.getpgid(each.pid) == each.pid for each in own.children()) and own.status() == "sleeping"
        )
        os.killpg(train.pid, number)
        # The learner has this pipe too, so it ends only when both have.
        assert (train.stderr.read().strip(), train.wait()) == (said, code)


def test_a_table_trains_a_categorical_model(cli, ask, write):
    assert "--model textbook" in cli("train", write("textbook.csv", TABLE)).output
    assert ask("train", "-", "--model", "textbook", input=TABLE)["unchanged"] == 15
    verdict = ask("classify", "--model", "textbook", "--file", write("new.csv", "x1,x2\n2.0,S\n"))
    assert (verdict["label"], verdict["probability"]) == ("-1", pytest.approx(28 / 43))
    assert ask("top", "--model", "textbook")["labels"]["-1"][0]["name"] == "x2=S"
    assert ask("train", write("more.csv", "x1,x2,y\n3,L,1\n"), "--model", "textbook")["learned"] == 1


def test_a_configured_model_with_other_labels(ask, write):
    write("config/spamd/spamd.toml", '[models.news]\nlabels = ["sport", "tech", "art"]')
    assert ask("train", write("a.tsv", NEWS), "--model", "news")["learned"] == 60
    assert ask("classify", "--model", "news", "tech story")["label"] == "tech"


def test_classify_a_file(taught, cli, write):
    path = write("a.txt", "".join(f"{text}\n" for text, _ in sample.traffic()))
    verdicts = list(map(json.loads, cli("classify", "--file", path, "--json").stdout.splitlines()))
    assert [each["score"] for each in verdicts] == [taught.classify(text).score for text, _ in sample.traffic()]
    assert verdicts[1]["id"] == f"{path}:2"
    assert "\x1b" not in cli("classify", "--file", "-", input="\x1b]0;title\x07").output


def test_top_ranks_words_within_its_bound(taught, ask):
    found = ask("top", "-n", 3)
    assert found["complete"]
    assert all(each["examples"]["spam"] > each["examples"]["normal"] for each in found["labels"]["spam"])
    assert ask("top", "--scan", 10)["scanned"] <= 10


def test_eval_mixes_sorted_files_and_leaves_the_model_alone(server, ask, write, tmp_path):
    path = write("a.tsv", tsv(sorted(sample.examples(), key=lambda pair: pair[1])))
    report = ask("eval", path, "--plot", tmp_path / "a.png", "--false-positives", 10)
    assert report["interleaved"]
    assert report["two_labels"]["threshold"]["false_positive_rate"] <= 0.1
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert not server.client.keys()


def test_eval_of_other_labels(ask, write):
    assert ask("eval", write("a.tsv", "label\ttext\n" + NEWS))["accuracy"] > 0.8
    assert ask("eval", write("a.csv", TABLE))["two_labels"]["positive"] == "1"


def test_the_demo_uses_a_file(write):
    output = subprocess.run([*SPAMD, "demo", write("a.csv", TABLE)], capture_output=True, text=True, check=True).stdout
    assert "of your 15 messages" in output
