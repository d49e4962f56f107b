"""The operator's commands."""

import gzip
import json
import stat
import threading
from datetime import datetime

import pytest
from msgspec.structs import replace

import spamd
from spamd import Message, sample
from spamd.engine.rebuild import replace_model
from spamd.settings import ModelSettings, Settings
from spamd.store.database import Database
from spamd.store.model.lock import ModelLock
from tests.rig import FEEDBACK, MESSAGES, REJECTS, ROOT, VERDICTS, Daemon, wait_for

META = "spamd:model:{default}:meta"
MAIL = b"From: ann@example.org\nSubject: Offer\n\nfree cash"


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def dump(server):
    return {key: server.client.dump(key) for key in server.client.keys("spamd:model:*")}


@pytest.fixture
def store(server):
    database = Database(Settings(server.url))
    yield database.model("default")
    database.redis.close()


@pytest.mark.parametrize("name", ["backup.jsonl", "backup.jsonl.gz"])
def test_export_and_import_bring_back_every_count(server, taught, cli, tmp_path, name):
    taught.learn_many([(MAIL, "spam"), (Message("\ud800\0", features={"a": 1}, id="\udcff"), "normal")])
    table = Settings(server.url, models={"t": ModelSettings("categorical", ("1", "-1"))})
    with spamd.Filter(table, model="t") as other:
        other.learn({"x": 2}, "-1")
    before, verdict = (server.counts(), server.counts("t")), taught.classify("free lunch")
    cli("export", tmp_path / name)
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    server.client.flushall()
    assert lines(cli("import", tmp_path / name, "--json"))[0]["imported"] == {"default": 62, "t": 1}
    assert (server.counts(), server.counts("t")) == before
    assert taught.classify("free lunch") == verdict
    assert [taught.learn(MAIL, "spam"), taught.forget(Message(id="\udcff"))] == ["unchanged", "forgotten"]
    cli("import", tmp_path / name, input="n\n", code=1)
    cli("import", "-", "--yes", "--model", "default", input=(tmp_path / name).read_bytes())
    assert server.counts() == before[0]
    cli("check")


def test_the_export_of_format_1_still_opens(server, cli):
    cli("import", ROOT / "tests/fixtures/export-1.jsonl")
    assert server.counts()["counts:spam"]["prize"] == 2
    assert [each["id"] for each in lines(cli("examples", "--label", "normal", "--json"))] == ["relabelled", "lunch"]
    cli("check")


DAMAGE = {
    "ends before": lambda data: data[: data.rindex(b'{"sha256')],
    "line 2": lambda data: data[:40],
    "checksum": lambda data: data.replace(b"lunch", b"munch"),
    "format 99": lambda data: data.replace(b'"spamd_export": 2', b'"spamd_export": 99'),
    "not written by": lambda data: b'{"text": "a", "label": "spam"}\n',
    "end-of-stream": lambda data: gzip.compress(data)[:-20],
    "weight": lambda data: data.replace(b'"weight": 1', b'"weight": 1000'),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_export_is_refused_before_anything_changes(server, taught, cli, cause):
    damaged, before = DAMAGE[cause](cli("export", "-").stdout_bytes), dump(server)
    assert cause in cli("import", "-", "--yes", input=damaged, code=65).output
    assert dump(server) == before


def test_an_export_is_of_one_moment_while_others_learn(server, taught, cli):
    def teach():
        for n in range(60):
            taught.learn_many((Message(f"w{n}x{k}", id=f"{n * 50 + k}"), ("spam", "normal")[k % 2]) for k in range(50))

    (thread := threading.Thread(target=teach)).start()
    wait_for(lambda: server.client.hlen("spamd:model:{default}:examples") > 1200)
    exported = sorted(int(each["id"]) for each in lines(cli("export", "-")) if each.get("id", "").isdigit())
    thread.join()
    assert exported == list(range(len(exported)))
    assert server.client.hlen("spamd:model:{default}:examples") == 3060


def test_wrong_labels_can_be_listed_and_undone(server, taught, cli):
    taught.learn(Message("see you soon", id="kept"), "normal")
    before = {name: each for name, each in server.counts().items() if name.startswith("counts")}
    bad_hour = datetime.now().isoformat()
    taught.learn_many([(f"Honest message {n}", "spam") for n in range(300)] + [(Message(id="kept"), "spam")])
    assert len(lines(cli("examples", "--since", bad_hour, "--limit", 0, "--json"))) == 301
    assert len(lines(cli("examples", "--until", bad_hour, "--label", "HAM", "--json"))) == 30
    assert "Honest message 299" in cli("examples", "--search", "HONEST", "--limit", 1).output
    cli("forget", "--since", bad_hour, input="n\n", code=1)
    done = lines(cli("forget", "--since", bad_hour, "--yes", "--json"))[0]
    assert (done["forgotten"], done["restored"]) == (300, 1)
    assert {name: server.counts()[name] for name in before} == before
    cli("check")
    cli("examples", "--since", "yesterday", code=2)


def test_reset_asks_and_empties_one_model(server, taught, cli):
    with spamd.Filter(Settings(server.url, models={"other": ModelSettings()}), model="other") as other:
        other.learn("a", "spam")
    cli("reset", input="", code=1)
    assert taught.classify("free prize").score > 0
    cli("reset", input="y\n")
    assert (server.counts(), taught.classify("free prize").score) == ({}, 0)
    assert server.counts("other")
    cli("reset", "--model", "typo", "--yes", code=65)


@pytest.mark.parametrize(
    "damage",
    [
        ("HINCRBY", "counts:spam", "free", 1),
        ("HDEL", "packed", "0", "r1"),
        ("HSET", "packed", "0", "spoilt", "r1", "spoilt"),
        ("DEL", "packed"),
        ("HSET", "counts:normal", "stray", 0),
        ("HINCRBY", "meta", "counts:spam", 1),
        ("ZPOPMIN", "order:spam"),
    ],
)
def test_check_finds_damage_and_rebuild_mends_it(server, taught, cli, damage):
    before = server.counts()
    server.client.execute_command(damage[0], f"spamd:model:{{default}}:{damage[1]}", *damage[2:])
    assert "rebuild" in cli("check", code=1).output
    cli("rebuild")
    cli("check")
    assert server.counts() == before
    assert not server.client.keys("*:next:*")


def test_run_rebuilds_an_older_model_while_entries_wait(server, taught, start, cli):
    expected = taught.classify("free prize").score
    server.client.hset(META, mapping={"tokenizer": "0/9.0.0", "head": "999-1"})
    server.client.hset("spamd:model:{default}:counts:normal", "free", 1000)
    assert "tokenizer" in cli("learn", "spam", "a", code=76).output
    assert "spamd rebuild" in cli("status").output
    server.add(MESSAGES, text="free prize")
    start(workers=2)
    server.drain()
    assert [float(verdict["score"]) for verdict in server.entries(VERDICTS)] == [expected]


def test_a_rebuild_that_fails_during_a_commit_leaves_nothing(server, taught, store):
    before, keys = server.counts(), set(server.client.keys())
    with ModelLock(store) as lock:
        example = next(lock.examples())[0][1]
        pages = [[(b"%d" % n, example) for n in range(100)], [(b"last", replace(example, label="other"))]]
        with pytest.raises(ValueError, match="not in"):
            replace_model(lock, ModelSettings(), pages)
    assert (server.counts(), set(server.client.keys())) == (before, keys)


def test_a_rebuild_that_is_killed_changes_nothing_and_is_tidied_up(server, taught, store, start):
    before = server.counts()
    hold = ModelLock(store).__enter__()

    def dying():
        yield next(hold.examples())
        raise SystemExit

    with pytest.raises(SystemExit):
        replace_model(hold, ModelSettings(), dying())
    daemon = start()
    server.add(FEEDBACK, text="waits", label="spam")
    assert server.ask(MESSAGES, text="free prize")["label"] == "spam"
    wait_for(lambda: daemon.logged("waiting"))
    assert server.counts() == before
    server.client.hset(META, "locked_until", 1)
    server.drain()
    wait_for(lambda: not server.client.keys("*:next:*"))
    with pytest.raises(spamd.UnavailableError, match="lapsed"):
        hold.swap(ModelSettings())
    assert server.counts()["counts:spam"]["waits"] == 1


def test_a_newer_format_is_refused_and_untouched(server, taught, cli, tmp_path):
    export = cli("export", "-").stdout_bytes
    server.client.hset(META, "format", 99)
    before = dump(server)
    for command in ("classify a", "learn spam a", "rebuild", "reset -y", "check", "export -", "import - -y"):
        assert "format 99" in cli(*command.split(), input=export, code=76).output
    with Daemon(server.url, tmp_path) as daemon:
        assert daemon.process.wait(60) == 76
    assert dump(server) == before


def test_rejects_are_listed_and_sent_again(server, start, cli):
    daemon = start()
    server.ask(FEEDBACK, id="a", mail=MAIL, label="spam", model="later")
    server.ask(MESSAGES, id="b\x1b", text="hello", model="later")
    server.ask(MESSAGES, id="c")
    assert "id b\\x1b: There is no model 'later'" in cli("rejects").output
    listed = lines(cli("rejects", "--json"))
    assert {each["id"]: each["original"].get("text") for each in listed} == {"a": None, "b\x1b": "hello", "c": None}
    daemon.stop()
    start("[models.later]")
    cli("rejects", "--delete", "--yes", listed[0]["reject"])
    assert lines(cli("rejects", "--resend", "--json"))[0]["resent"] == 2
    server.drain()
    assert (server.client.xlen(REJECTS), server.client.xlen(VERDICTS)) == (0, 1)
    assert server.counts("later")["counts:spam"]["cash"] == 1


def test_an_example_limit_subtracts_the_oldest_exactly(server, start, cli):
    with spamd.Filter(Settings(server.url, models={"default": ModelSettings(max_examples=10)})) as limited:
        limited.learn_many(sample.examples())
    newest = [text for text, _ in sample.examples()][::-1]
    assert [each["text"] for each in lines(cli("examples", "--json"))] == newest[:20]
    start("[models.default]\nmax_examples = 2")
    wait_for(lambda: [each["text"] for each in lines(cli("examples", "--json"))] == newest[:4])
    cli("check")


def test_status_names_a_server_that_could_lose_the_model(server, cli):
    server.client.config_set("maxmemory-policy", "allkeys-lru")
    try:
        output = cli("status").output
    finally:
        server.client.config_set("maxmemory-policy", "noeviction")
    assert "saves nothing to disk" in output
    assert "allkeys-lru can delete the models" in output
    assert lines(cli("status", "--json"))[0]["servers"][0]["used_bytes"] > 0
