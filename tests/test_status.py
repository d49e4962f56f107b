"""What `status` and the operations page say is true."""

import json
import os
import re
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest

from spamd.estimators.table import Table
from spamd.features.keys import keys_of
from tests.rig import MESSAGES, ROOT, VERDICTS, Server, wait_for


def status(cli, **more):
    return json.loads(cli("status", "--json", **more).output)


def test_a_stuck_group_is_named_and_the_manuals_consumer_recovers(server, taught, start, cli):
    start()
    server.client.xgroup_create(VERDICTS, "app", 0, mkstream=True)
    for consumer in ("gone", "consumer-1"):
        server.ask(MESSAGES, id=consumer, text="Claim your FREE $500 gift card at www.gifts.example")
        ((entry, _),) = server.client.xreadgroup("app", consumer, {VERDICTS: ">"})[0][1]
        if consumer == "gone":
            server.client.xclaim(VERDICTS, "app", consumer, 0, [entry], idle=120_000)
    assert any("'app'" in problem and "XAUTOCLAIM" in problem for problem in status(cli)["problems"])
    code = re.search("```python\n(.*?)```", (ROOT / "docs/streams.md").read_text(), re.S)[1]
    env = os.environ | {"SPAMD_REDIS_URL": server.url}
    output = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert output == "hide consumer-1\nhide gone\nhide comment-17\n"
    assert not server.client.xpending(VERDICTS, "app")["pending"]


def test_the_backlog_is_counted_after_a_restart(tmp_path, start, cli):
    with Server(tmp_path, "--appendonly", "yes", "--appendfsync", "always") as own:
        own.add_many(MESSAGES, [{"text": "hello"}] * 2000)
        daemon = start(url=own.url)
        own.drain()
        daemon.stop()
        own.kill()
        own.start()
        wait_for(own.is_loaded)
        own.add(MESSAGES, text="one")
        assert status(cli, url=own.url)["backlog"]["messages"]["entries"] == 1
        own.add_many(MESSAGES, [{"text": "hello"}] * 11_000)
        assert status(cli, url=own.url)["backlog"]["messages"]["entries"] == 11_001


def test_listeners_messages_count_as_retained(server, cli):
    for hours in (3, 2):
        server.client.xadd("spamd:scored", {"id": hours}, id=f"{int(time.time() - 3600 * hours)}000-0")
    assert "2 messages; labelling by id reaches back 3.0 h" in cli("status").output


def test_the_advice_on_persistence_loses_nothing(tmp_path, cli):
    (tmp_path / "redis.conf").touch()
    with Server(tmp_path, str(tmp_path / "redis.conf")) as own:
        cli("learn", "spam", "free prize", url=own.url)
        (advice,) = [problem for problem in status(cli, url=own.url)["problems"] if "appendonly" in problem]
        for command in re.findall("`(CONFIG.*?)`", advice):
            own.client.execute_command(*command.split())
            wait_for(lambda: not any(map(own.client.info().get, ("aof_rewrite_scheduled", "aof_rewrite_in_progress"))))
        own.kill()
        own.start()
        wait_for(own.is_loaded)
        assert status(cli, url=own.url)["models"]["default"]["examples"]["spam"] == 1


@pytest.mark.parametrize(("hours", "is_named"), [(23, True), (25, False)])
def test_an_older_model_is_named_for_a_day(server, cli, hours, is_named):
    server.client.xadd("spamd:{stats}:history", {'[""]': 0}, id=f"{int(time.time() - 3600 * hours)}000-1")
    server.client.hset("spamd:{stats}:totals", '["older_model","mail"]', 1)
    assert ("older copy of the model mail" in cli("status").output) == is_named


@pytest.mark.parametrize("labels", [2, 10, 100])
def test_the_manuals_bytes_a_feature(labels):
    formula = re.search(r"(\d+) \+ (\d+)K to (\d+) \+ (\d+)K bytes", (ROOT / "docs/operations.md").read_text())
    least, least_a_label, most, most_a_label = map(int, formula.groups())
    pages = np.split(keys_of([f"word{n}" for n in range(70_000)], ""), 700)
    Table(labels).insert(np.concatenate(pages[:2]))  # compiles
    tracemalloc.start()
    try:
        table, sizes = Table(labels), []
        for page in pages:
            table.insert(page)
            sizes.append(tracemalloc.get_traced_memory()[0] / len(table))
    finally:
        tracemalloc.stop()
    assert least + least_a_label * labels <= min(sizes[200:])
    assert max(sizes[200:]) <= most + most_a_label * labels
