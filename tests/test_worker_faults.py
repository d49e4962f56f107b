"""What goes wrong with workers, and with how they are run."""

import json
import os
import subprocess
import sys
import threading
import time

import pytest

from spamd import Message
from tests.proxy import Proxy, Trap
from tests.rig import FEEDBACK, MESSAGES, REJECTS, SPAMD, VERDICTS, wait_for

FRAGILE = """
import os
from spamd.cli import main
from spamd.daemon import entries
from spamd.store import body

def read(text, *rest, read=entries.read, **more):
    return os._exit(%d) if text == "fatal" else read(text, *rest, **more)

entries.read = body.read = read
main()
"""


@pytest.mark.parametrize(("stream", "workers", "exit_code"), [(MESSAGES, 1, 127), (FEEDBACK, 2, 1)])
def test_an_entry_that_kills_every_worker_is_rejected_alone(server, start, stream, workers, exit_code):
    texts = ["fatal" if n == 20 else f"hello {n}" for n in range(50)]
    server.add_many(stream, [{"id": n, "text": text, "label": "spam", "reply": "r"} for n, text in enumerate(texts)])
    start("reclaim_seconds = 0.5", workers=workers, command=[sys.executable, "-c", FRAGILE % exit_code])
    server.drain()
    (reject,) = server.entries(REJECTS)
    assert (reject["id"], reject["original.text"]) == ("20", "fatal")
    assert "ended a worker" in reject["error"]
    assert sorted(int(reply["id"]) for reply in server.entries("spamd:reply:r")) == list(range(50))
    assert (server.client.xlen(VERDICTS) if stream == MESSAGES else server.counts()["counts:spam"]["hello"]) == 49


def test_two_labels_on_two_workers_end_as_the_later_one(server, start, stack, cli):
    proxy, overtaken, arrived = stack.enter_context(Proxy(server.port)), threading.Event(), threading.Event()
    proxy.trap = trap = Trap("commit", before=lambda _: overtaken.wait(60), after=lambda _: arrived.set())
    start("reclaim_seconds = 0.2", url=proxy.url, workers=2)
    server.add(FEEDBACK, id="a", text="hello", label="spam")
    wait_for(trap.sprung.is_set)
    assert server.ask(FEEDBACK, id="a", label="normal")["outcome"] == "relabelled"
    # With the example gone, only the receipt can tell that the first worker's commit is late.
    assert server.ask(FEEDBACK, id="a", action="forget")["outcome"] == "forgotten"
    overtaken.set()
    wait_for(arrived.is_set)
    assert server.ask(FEEDBACK, id="a", text="hello", label="normal")["outcome"] == "learned"
    assert server.counts().keys() == {"counts:normal", "derived:normal", "surprise:normal"}
    cli("check")


def test_restarts_leave_a_short_list_of_consumers(server, start):
    server.client.xgroup_create(MESSAGES, "spamd", 0, mkstream=True)
    for n in range(200):
        server.add(MESSAGES, text="hello")
        server.client.xreadgroup("spamd", f"dead-{n}", {MESSAGES: ">"})
        server.client.zadd("spamd:workers", {f"dead-{n}": 0})
    daemon = start("reclaim_seconds = 0.1")
    server.drain()
    assert server.client.xlen(VERDICTS) == 200
    wait_for(lambda: len(server.client.xinfo_consumers(MESSAGES, "spamd")) <= 1)
    assert server.client.zcard("spamd:workers") == 1
    daemon.stop()
    assert not server.client.xinfo_consumers(MESSAGES, "spamd")


def test_what_one_user_teaches_another_gets(server, cli, tmp_path):
    cli("learn", "spam", "claim your prize")
    cli("learn", "normal", "lunch at noon")
    home = dict.fromkeys(("HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"), str(tmp_path / "someone-else"))
    command = [*SPAMD, "classify", "--json", "--redis", server.url, "a prize"]
    theirs = subprocess.run(command, env=os.environ | home, capture_output=True, check=True).stdout
    assert json.loads(theirs) == json.loads(cli("classify", "--json", "a prize").output)
    assert json.loads(theirs)["label"] == "spam"


def test_reclaimed_entries_do_not_wait_for_the_end_of_a_backlog(server, start):
    server.client.xgroup_create(MESSAGES, "spamd", 0, mkstream=True)
    server.add(MESSAGES, id="orphan", text="hello")
    server.client.xreadgroup("spamd", "gone", {MESSAGES: ">"})
    daemon = start("reclaim_seconds = 2")
    fill = "for _ = 1, 20000 do redis.call('XADD', KEYS[1], '*', 'text', ARGV[1]) end"

    def is_answered_under_load():
        if server.client.xinfo_groups(MESSAGES)[0]["lag"] < 20_000:
            server.client.eval(fill, 1, MESSAGES, "some words " * 30)
        return server.client.zscore("spamd:ids", "default:orphan")

    wait_for(is_answered_under_load, 10)
    assert daemon.logged("took over")


PASSING_FAULT = """
import os
from spamd.cli import main
from spamd.estimators.adaptive import Adaptive

def features(self, documents, features=Adaptive.features):
    if any("hello" in each.text for each in documents) and os.path.exists(%r):
        %s
    return features(self, documents)

Adaptive.features = features
main()
"""


@pytest.mark.parametrize("stream", [MESSAGES, FEEDBACK])
@pytest.mark.parametrize("fault", ["MemoryError", "ZeroDivisionError"])
def test_a_passing_fault_rejects_nothing(server, start, tmp_path, stream, fault):
    (flag := tmp_path / "faulty").touch()
    action = f"raise {fault}" if fault == "MemoryError" else f"os.unlink({str(flag)!r}); raise {fault}"
    daemon = start("reclaim_seconds = 0.5", command=[sys.executable, "-c", PASSING_FAULT % (str(flag), action)])
    server.add(stream, id="alone", text="hello", label="spam")
    wait_for(lambda: not flag.exists() or daemon.logged("waiting") or server.client.exists(REJECTS))
    flag.unlink(missing_ok=True)
    server.drain()
    assert not server.entries(REJECTS)
    assert (server.client.xlen(VERDICTS) if stream == MESSAGES else server.counts()["counts:spam"]["hello"]) == 1


def test_feedback_for_a_locked_model_waits_alone_and_in_order(server, start):
    start("[models.second]")
    server.client.hset("spamd:model:{default}:meta", "locked_until", 2**40)
    server.add(FEEDBACK, id="a", text="hello", label="spam")
    server.add(FEEDBACK, id="a", label="normal")
    assert server.ask(FEEDBACK, text="hello", label="spam", model="second")["outcome"] == "learned"
    assert server.counts() == {}
    server.client.hdel("spamd:model:{default}:meta", "locked_until")
    server.drain()
    assert (server.counts()["counts:normal"]["hello"], "counts:spam" in server.counts()) == (1, False)


def test_an_export_is_whole_and_learning_goes_on_while_its_reader_pauses(server, taught, cli):
    taught.learn_many((Message(f"word{n} " * 50, id=str(n)), ("spam", "normal")[n % 2]) for n in range(600))
    with subprocess.Popen([*SPAMD, "export", "-", "--redis", server.url], stdout=subprocess.PIPE) as export:
        first = export.stdout.readline() + export.stdout.readline()
        assert not server.client.hexists("spamd:model:{default}:meta", "locked_until")
        cli("import", "-", "--yes", input=first + export.stdout.read())


def test_a_model_that_comes_back_older_is_reported(server, taught, start, cli):
    older = {key: server.client.dump(key) for key in server.client.keys("spamd:model:*")}
    daemon = start()
    server.ask(FEEDBACK, text="a later label", label="spam")
    with server.client.pipeline() as together:
        for key, value in older.items():
            together.restore(key, 0, value, replace=True)
        together.execute()
    assert wait_for(lambda: daemon.logged("Redis has an older model"))[0]["level"] == "error"
    wait_for(lambda: "older copy of the model default" in cli("status").output)


def test_the_health_file_is_touched_only_while_the_workers_can_work(server, start, tmp_path):
    file = tmp_path / "health"
    with server.demoted():
        daemon = start(f'health_file = "{file}"')
        time.sleep(1.5)  # longer than the supervisor's tick
        assert not file.exists()
    wait_for(file.exists)
    file.unlink()
    file.symlink_to(tmp_path / "no-folder" / "health")
    assert daemon.process.wait(30) == 78
    assert "(health_file)" in daemon.log_file.read_text()
