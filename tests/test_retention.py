import json
import time
from contextlib import nullcontext

from spamd import Message
from spamd.settings import Retention, Settings
from spamd.store.database import Database
from spamd.store.streams.retention import Retainer
from tests.rig import FEEDBACK, MESSAGES, REJECTS, VERDICTS, wait_for

MOMENT = 0.3 / 86400
SHORT = "[retention]\n" + "".join(
    f"{name}_days = {MOMENT}\n" for name in ("messages", "feedback", "verdicts", "rejects")
)


def test_finished_entries_and_their_ids_go_by_age_and_examples_stay(server, start):
    server.add_many(MESSAGES, [{"id": n, "text": "hello"} for n in range(25_000)] + [{"bad": 1}])
    server.add(FEEDBACK, id=0, label="spam")
    start(SHORT.replace(str(MOMENT), str(2 / 86400)))
    wait_for(lambda: server.counts())
    wait_for(lambda: not any(map(server.client.xlen, (MESSAGES, FEEDBACK, VERDICTS, REJECTS))))
    wait_for(lambda: not server.client.exists("spamd:ids", "spamd:model:{default}:queue:messages"))
    assert "Send the text" in server.ask(FEEDBACK, id=1, label="spam")["error"]
    assert server.ask(FEEDBACK, id=0, label="normal")["outcome"] == "relabelled"


def test_finished_entries_go_by_size_and_the_newest_stay(server, start):
    server.add_many(MESSAGES, [{"id": n, "text": "x" * (200_000 if n % 100 == 0 else 10)} for n in range(3000)])
    start("[retention]\nmessages_mb = 2\nverdicts_entries = 777")
    server.drain()
    wait_for(lambda: server.client.xlen(VERDICTS) == 777)
    wait_for(lambda: server.client.memory_usage(MESSAGES, samples=0) <= 2e6)
    assert 500 < server.client.xlen(MESSAGES) == server.client.zcard("spamd:ids")
    assert server.ask(FEEDBACK, id=2999, label="spam")["outcome"] == "learned"


def test_what_a_users_group_has_not_finished_stays_and_status_names_it(server, start, cli, monkeypatch):
    server.client.xgroup_create(VERDICTS, "app", 0, mkstream=True)
    server.add_many(MESSAGES, [{"text": "hello"}] * 500)
    start(SHORT + "verdicts_entries = 1")
    wait_for(lambda: not server.client.xlen(MESSAGES))
    read = [entry for entry, _ in server.client.xreadgroup("app", "a", {VERDICTS: ">"}, count=300)[0][1]]
    assert server.client.xlen(VERDICTS) == 500
    server.client.xack(VERDICTS, "app", *read[:150], *read[151:])
    wait_for(lambda: server.client.xlen(VERDICTS) <= 350)
    assert server.client.xrange(VERDICTS, count=1)[0][0] == read[150]
    monkeypatch.setenv("SPAMD_RETENTION_VERDICTS_ENTRIES", "1")
    status = json.loads(cli("status", "--json").output)
    assert status["streams"]["verdicts"]["groups"]["app"]["entries"] == 201
    assert any("'app' keeps verdicts from being trimmed" in problem for problem in status["problems"])
    server.client.xack(VERDICTS, "app", read[150])
    wait_for(lambda: server.client.xlen(VERDICTS) == 200)


def test_an_old_backlog_is_scored_before_it_is_trimmed(server, start):
    server.add_many(MESSAGES, [{"text": "hello"}] * 3000)
    time.sleep(0.4)
    start(f"[retention]\nmessages_days = {MOMENT}\nmessages_mb = 0.001")
    wait_for(lambda: not server.client.xlen(MESSAGES))
    assert server.client.xlen(VERDICTS) == 3000


def test_examples_go_by_age_from_models_and_layers_with_their_counts(server, start, spam_filter, cli):
    spam_filter.learn("old prize", "spam")
    spam_filter.learn(Message("old letter", recipient="ann"), "normal")
    daemon = start(f"[retention]\nexamples_days = {MOMENT}")
    wait_for(
        lambda: not cli("examples", "--json").output and not cli("examples", "--recipient", "ann", "--json").output
    )
    assert not any(server.counts().values())
    daemon.stop()
    spam_filter.learn(Message("new prize", id="new"), "spam")
    start("[retention]\nexamples_days = 1")
    assert server.ask(FEEDBACK, id="new", label="normal")["outcome"] == "relabelled"
    cli("check")


def test_a_message_that_came_with_its_label_during_a_trim_stays(server, stack):
    database = Database(Settings(redis_url=server.url))
    stack.callback(database.redis.close)
    database.partitions.arrange(None)
    database.partitions.all[0].create_groups()

    class Overtaken(Retainer):
        def _wanted(self):
            wanted = super()._wanted()
            entry = server.add(MESSAGES, id="late", text="hello")
            server.add(FEEDBACK, id="late", label="spam")
            server.client.xreadgroup("spamd", "another worker", {MESSAGES: ">"})
            server.client.xack(MESSAGES, "spamd", entry)
            return wanted

    Overtaken(database, Retention(messages_mb=1e-9), nullcontext).trim()
    assert [each["id"] for each in server.entries(MESSAGES)] == ["late"]
