"""What goes wrong with Redis."""

import json
import time
from itertools import count

import pytest
from structlog.testing import capture_logs

from spamd.daemon.housekeeping import Housekeeper
from spamd.errors import UnavailableError
from spamd.settings import Retention, Settings
from spamd.store import scripts
from spamd.store.database import Database
from spamd.store.redis.client import RedisClient
from spamd.store.streams import retention
from tests.proxy import Proxy, Trap
from tests.rig import FEEDBACK, MESSAGES, REJECTS, VERDICTS, Daemon, Server, wait_for

HELLOS = [{"id": n, "text": f"hello {n}"} for n in range(100)]
LABELS = [{"id": n, "label": "spam"} for n in range(100)]


def assert_each_took_effect_once(server):
    server.drain()
    assert sorted(int(verdict["id"]) for verdict in server.entries(VERDICTS)) == list(range(100))
    assert server.counts()["counts:spam"]["hello"] == 100
    assert not server.client.exists(REJECTS)


def warnings(daemon):
    return [record["event"].split(";")[0] for record in daemon.logged("") if record["level"] != "info"]


def test_redis_absent_at_start_up_and_then_loading_is_waited_for(stack, tmp_path):
    slowly = "--key-load-delay", "10000", "--loading-process-events-interval-bytes", "1024", "--rdbcompression", "no"
    server = stack.enter_context(Server(tmp_path, *slowly))
    server.add_many(MESSAGES, HELLOS)
    server.add_many(FEEDBACK, LABELS)
    server.client.mset({f"other:{n}": "x" * 1024 for n in range(150)})
    server.client.save()
    server.kill()
    daemon = stack.enter_context(Daemon(server.url, tmp_path)).ready()
    server.start()
    wait_for(server.is_loaded)
    assert_each_took_effect_once(server)
    wait_for(lambda: daemon.logged("resumed"))
    assert warnings(daemon) == ["waiting"]


@pytest.mark.parametrize("outage", ["short_of_replicas", "demoted"])
def test_entries_wait_out_a_redis_that_takes_no_writes(server, start, outage):
    daemon = start()
    (worker,) = daemon.children()
    wait_for(lambda: server.client.info()["blocked_clients"] == 2)
    worker.suspend()
    server.add_many(MESSAGES, HELLOS)
    server.add_many(FEEDBACK, [hello | {"label": "spam"} for hello in HELLOS])
    with getattr(server, outage)():
        worker.resume()
        wait_for(lambda: daemon.logged("waiting"))
        time.sleep(0.3)  # several more tries
        assert not server.counts()
        assert not server.client.exists(VERDICTS, "spamd:model:{default}:examples")
    assert_each_took_effect_once(server)
    assert warnings(daemon) == ["waiting"]


def test_a_demotion_is_not_mistaken_for_a_deleted_stream(server, start):
    daemon = start()
    wait_for(lambda: server.client.info()["blocked_clients"] == 2)
    with server.demoted():
        wait_for(lambda: daemon.logged("waiting"))
    assert warnings(daemon) == ["waiting"]


def test_a_full_redis_learns_nothing_by_halves_and_can_still_forget(server, spam_filter, cli):
    spam_filter.learn("keep this", "normal")
    before = server.counts()
    spam_filter.learn("drop this", "spam")
    with server.full():
        with pytest.raises(UnavailableError, match="maxmemory"):
            spam_filter.learn("one more", "spam")
        cli("forget", "drop this")
        assert server.counts() == before
        cli("check")
        cli("reset", "--yes")
        assert not server.counts()


def test_a_full_redis_is_trimmed_even_if_a_group_cannot_be_created(server, start):
    server.add_many(VERDICTS, HELLOS)
    with server.full():
        start("[retention]\nverdicts_entries = 10")
        wait_for(lambda: server.client.xlen(VERDICTS) == 10)


def test_a_rebuild_that_finds_no_room_is_put_off_so_that_other_work_goes_on(server, taught):
    server.client.hset("spamd:model:{default}:meta", "tokenizer", "0")
    housekeeper = Housekeeper(taught._engine, Settings(), "worker")
    with server.full(), capture_logs() as logs:
        housekeeper.free_memory()
        housekeeper.free_memory()
    assert [record["log_level"] for record in logs].count("warning") == 1
    assert not server.client.keys("*:next:*")


def test_a_stall_while_measuring_does_not_put_off_trimming_for_long(server, monkeypatch):
    clock = count(step=100)
    monkeypatch.setattr(retention, "time", type("Stalling", (), {"monotonic": lambda: next(clock)}))
    streams = Database(Settings(redis_url=server.url)).partitions.current[0]
    trimmer = retention.Trimmer(
        streams.redis, "rejects", retention.policies(streams, Retention(rejects_mb=0.1))["rejects"]
    )
    for _ in range(2):
        server.add_many(REJECTS, [{"error": "x" * 10_000}] * 100)
        trimmer.trim(time.time())
        assert server.client.xlen(REJECTS) <= 10
    streams.redis.close()


def test_work_goes_on_after_scripts_streams_or_everything_is_flushed(server, start):
    daemon = start("[models.second]")
    for flush in (server.client.script_flush, lambda: server.client.delete(MESSAGES, FEEDBACK), server.client.flushall):
        for label in ("spam", "normal"):
            assert "outcome" in server.ask(FEEDBACK, text=f"so {label}", label=label, model="second")
        assert server.ask(MESSAGES, text="spam", model="second")["label"] == "spam"
        flush()
    assert server.ask(MESSAGES, text="spam", model="second")["score"] == "0.0"
    assert not daemon.logged("a worker died")


def test_an_unusable_model_does_not_keep_the_others_from_resuming(server, start):
    start("[models.second]")
    server.client.hset("spamd:model:{second}:meta", "format", 99)
    server.client.delete(MESSAGES)
    assert server.ask(MESSAGES, text="hello")["label"] == "normal"


def test_pending_entries_that_someone_trims_are_logged_and_counted(server, start, cli):
    for stream, consumer in ((MESSAGES, "gone"), (FEEDBACK, "learner")):
        server.client.xgroup_create(stream, "spamd", 0, mkstream=True)
        server.add_many(stream, [hello | {"label": "spam"} for hello in HELLOS])
        server.client.xreadgroup("spamd", consumer, {stream: ">"})
        server.client.xtrim(stream, 30, approximate=False)
    daemon = start("reclaim_seconds = 0.1")
    server.drain()
    assert server.client.xlen(VERDICTS) == server.counts()["counts:spam"]["hello"] == 30
    wait_for(lambda: json.loads(cli("status", "--json").output)["lost"] == 140)
    assert sum(record["count"] for record in daemon.logged("entries were deleted")) == 140


def test_idling_past_every_timeout_is_no_error(server, start):
    with server.configured("timeout", 1):
        daemon = start("reclaim_seconds = 0.5", url=f"{server.url}?socket_timeout=1")
        time.sleep(2.5)
        assert server.ask(MESSAGES, text="hello")["label"] == "normal"
    assert not warnings(daemon)


def test_a_repeated_batch_with_bad_entries_gives_the_same_answers(server, start, stack):
    def lose(_):
        raise ConnectionError

    proxy = stack.enter_context(Proxy(server.port))
    proxy.trap = trap = Trap("settle", before=lose)
    row = {"id": "a", "features": '{"x": 1}'}
    batch = [
        (row | {"label": "spam"}, "learned"),
        (row | {"label": "eggs"}, "The label 'eggs'"),
        ({"text": "no columns", "label": "spam"}, "This model's estimator"),
        ({"id": "b", "label": "spam"}, "No retained message"),
        (row | {"label": "normal"}, "relabelled"),
        (row | {"id": "b", "label": "spam"}, "learned"),
    ]
    server.add_many(FEEDBACK, [fields | {"reply": "r"} for fields, _ in batch])
    start('[models.default]\nestimator = "categorical"', url=proxy.url)
    server.drain()
    assert trap.sprung.is_set()
    for reply, (_, answer) in zip(server.entries("spamd:reply:r"), batch, strict=True):
        assert reply.get("outcome", reply.get("error")).startswith(answer)


def test_a_train_that_is_cut_short_can_be_run_again(server, cli, stack, tmp_path):
    file, proxy = tmp_path / "rows.tsv", stack.enter_context(Proxy(server.port))
    file.write_text("label\ttext\n" + "".join(f"{['spam', 'normal'][n % 2]}\tall say w{n}\n" for n in range(400)))
    commits = count(1)

    def cut_the_twentieth(_):
        proxy.trap = Trap("commit", drop_reply=True) if next(commits) == 19 else Trap("commit", after=cut_the_twentieth)

    cut_the_twentieth(None)
    cli("train", file, url=proxy.url, code=UnavailableError.exit_code)
    again = json.loads(cli("train", file, "--json").output)
    assert 0 < again["unchanged"] == 400 - again["learned"] < 400
    assert [server.counts()[f"counts:{label}"]["all"] for label in ("spam", "normal")] == [200, 200]
    cli("check")


def test_dropping_many_features_takes_only_short_scripts(server, spam_filter, cli, monkeypatch):
    texts = [" ".join(f"w{n}x{word}" for word in range(500)) for n in range(200)]
    spam_filter.learn_many((text, ["spam", "normal"][n % 2]) for n, text in enumerate(texts))
    sizes, pipeline = [], RedisClient.send

    def measuring(link, commands):
        sizes.extend(len(each[4 + each[2]]) for each in commands if each[:2] == scripts.COMMIT_FREEING([])[:2])
        return pipeline(link, commands)

    monkeypatch.setattr(RedisClient, "send", measuring)
    cli("forget", "--since", "1h", "--label", "spam", "--yes")
    assert max(sizes) < 200_000 < sum(sizes) / 2  # bytes of names and changes, about 10 a field
    server.client.config_resetstat()
    cli("reset", "--yes")
    assert "cmdstat_del" not in server.client.info("commandstats")  # UNLINK frees in the background
    assert spam_filter.classify(texts[-1]).score == 0
