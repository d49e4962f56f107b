"""A server with a limit on its memory, or without some commands."""

import contextlib
import json

import pytest
import redis

from tests.rig import FEEDBACK, MESSAGES, REJECTS, VERDICTS, Server, wait_for
from tests.topologies import Cluster

TEXT = "some words to score " * 50
NO_MEMORY, NO_INFO, NO_CONFIG = (("--rename-command", name, "") for name in ("MEMORY", "INFO", "CONFIG"))


def fill(server, stream, entry):
    """Gives how many entries were taken before the first refusal."""
    before = server.client.xlen(stream)
    with contextlib.suppress(redis.OutOfMemoryError):
        for first in range(0, 200_000, 100):
            server.add_many(stream, [entry(n) for n in range(first, first + 100)])
    return server.client.xlen(stream) - before


def takes_writes(server):
    try:
        return server.add(MESSAGES, text="one more")
    except redis.OutOfMemoryError:
        return False


def drained(server, stream):
    groups = server.client.xinfo_groups(stream)
    last = server.client.xinfo_stream(stream)["last-generated-id"]
    return groups and groups[0]["last-delivered-id"] == last and not groups[0]["pending"]


@pytest.mark.parametrize("options", [(), NO_MEMORY + NO_INFO], ids=["plain", "bare"])
def test_a_backlog_that_filled_redis_before_the_first_worker_drains_with_nothing_lost(tmp_path, start, options):
    with Server(tmp_path, "--maxmemory", "20mb", *options) as own:
        sent = fill(own, MESSAGES, lambda n: {"id": n, "text": TEXT})
        if not options:
            own.client.config_set("maxmemory", "19mb")
        daemon = start(url=own.url)
        wait_for(lambda: drained(own, MESSAGES))
        assert len({each["id"] for each in own.entries(VERDICTS)}) == own.client.xlen(VERDICTS) == sent
        wait_for(lambda: takes_writes(own))
        daemon.stop()


def test_feedback_that_filled_redis_is_learnt_and_finds_its_messages(tmp_path, start):
    with Server(tmp_path, "--maxmemory", "8mb") as own:
        own.add_many(MESSAGES, [{"id": f"m{n}", "text": f"word{n} {TEXT}"} for n in range(2000)])
        fill(own, FEEDBACK, lambda n: {"id": f"m{n % 2000}", "label": "spam", "padding": TEXT})
        own.client.config_set("maxmemory", "7mb")
        daemon = start(url=own.url)
        wait_for(lambda: drained(own, FEEDBACK) and drained(own, MESSAGES))
        assert own.client.hlen("spamd:model:{default}:examples") == own.client.xlen(VERDICTS) == 2000
        assert not own.entries(REJECTS)
        wait_for(lambda: takes_writes(own))
        daemon.stop()


def test_a_group_that_does_not_read_loses_nothing_and_memory_stays_near_the_limit(tmp_path, start, cli):
    with Server(tmp_path, "--maxmemory", "4mb") as own:
        own.client.xgroup_create(VERDICTS, "app", 0, mkstream=True)
        sent = fill(own, MESSAGES, lambda _: {"text": "hello there, how are you today"})
        daemon = start(url=own.url)
        wait_for(lambda: daemon.logged("waiting"))
        assert own.client.info()["used_memory"] < 7e6
        assert "'app' keeps verdicts" in cli("status", url=own.url).output
        read = set()

        def has_read_all():
            for _, entries in own.client.xreadgroup("app", "a", {VERDICTS: ">"}, count=5000, noack=True):
                read.update(fields[b"id"] for _, fields in entries)
            return len(read) == sent

        wait_for(has_read_all)
        daemon.stop()


def test_retention_yields_to_the_limit_before_a_write_is_refused(tmp_path, start):
    with Server(tmp_path, "--maxmemory", "30mb") as own:
        for stream in ("spamd:scored", "spamd:{stats}:history"):
            own.add_many(stream, [{'[""]': "0" * 1000}] * 8000)
        daemon = start(url=own.url)
        for batch in range(7):
            own.add_many(MESSAGES, [{"id": f"{batch}.{n}", "text": "a", "padding": TEXT * 10} for n in range(200)])
            wait_for(lambda: drained(own, MESSAGES) and own.client.info()["used_memory"] < 27e6)
        assert own.client.xlen(VERDICTS) == 1400
        assert own.client.xlen("spamd:scored") < 8000
        assert own.ask(FEEDBACK, id="6.199", label="spam")["outcome"] == "learned"
        own.client.config_set("maxmemory", "6mb")
        wait_for(lambda: own.client.xlen("spamd:{stats}:history") < 8000 and takes_writes(own))
        assert own.client.xlen(VERDICTS) >= 1400
        daemon.stop()


@pytest.mark.parametrize("limit", ["messages_mb = 0.1", "messages_days = 0.000000001"])
def test_trimming_spares_the_message_that_a_waiting_label_names(server, start, limit):
    daemon = start()
    server.add_many(MESSAGES, [{"id": n, "text": f"word{n} {TEXT}"} for n in range(500)])
    server.drain()
    daemon.stop()
    server.add(FEEDBACK, id=7, label="spam")
    start(f"[retention]\n{limit}")
    wait_for(lambda: server.client.xlen(MESSAGES) < 100 and server.finished(FEEDBACK))
    assert not server.entries(REJECTS)
    assert "word7" in server.counts()["counts:spam"]


def test_without_memory_info_and_config_verdicts_come_and_size_retention_holds(tmp_path, start, cli):
    with Server(tmp_path, *NO_MEMORY, *NO_INFO, *NO_CONFIG) as own:
        daemon = start("[retention]\nmessages_mb = 2", url=own.url)
        own.add_many(MESSAGES, [{"id": n, "text": "x" * (200_000 if n % 100 == 0 else 10)} for n in range(3000)])
        wait_for(lambda: own.client.xlen(VERDICTS) == 3000 and own.client.xlen(MESSAGES) < 1000)
        assert own.ask(FEEDBACK, id=2500, label="spam")["outcome"] == "learned"
        assert json.loads(cli("status", "--json", url=own.url).output)["servers"][0]["persistence"] == "unknown"
        daemon.stop()


def test_a_refused_step_of_housekeeping_stops_no_verdict(tmp_path, start):
    with Server(tmp_path, "--rename-command", "XTRIM", "") as own:
        daemon = start(url=own.url)
        assert [own.ask(MESSAGES, text="a")["label"] for _ in range(3)] == ["normal"] * 3
        assert len(daemon.logged("Redis refuses")) == 1
        daemon.stop()


def test_each_server_of_a_cluster_drains_and_yields_to_its_own_limit(tmp_path, start):
    with Cluster(tmp_path, 2) as cluster:
        streams = [f"spamd:{{{n}}}:messages" for n in (0, 2)]
        small, roomy = (cluster.owner(cluster.tell(cluster.shards[0], "KEYSLOT", each)) for each in streams)
        small.client.config_set("maxmemory", "6mb")
        sent = fill(small, streams[0], lambda n: {"id": n, "text": TEXT})
        roomy.add_many(streams[1], [{"text": TEXT}] * 6000)
        daemon = start("partitions = 3", url=cluster.url)
        wait_for(lambda: drained(small, streams[0]) and drained(roomy, streams[1]))
        wait_for(lambda: small.client.xlen(streams[0]) < sent)
        assert (small.client.xlen("spamd:{0}:verdicts"), roomy.client.xlen(streams[1])) == (sent, 6000)
        daemon.stop()
