"""The listeners under slips, heavy neighbours, reloads and faults of their own."""

import gzip
import json
import re
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import httpx
import pytest

from tests.rig import ROOT, VERDICTS, program, wait_for
from tests.test_spamc import SPAM, wire

TABLE = '[models.table]\nestimator = "categorical"\n[models.other]'
# While a file is there, the function of its name stops in the listener. Some words set off a fault.
RIGGED = """
import time
from pathlib import Path
from spamd.cli import main
from spamd.engine import engine, model
from spamd.store import body
from spamd.listeners import marking
from spamd.listeners.web import cards

def rig(owner, name, applies=lambda *_: True):
    plain, gate = getattr(owner, name), Path(%r, name)
    def rigged(*given, **more):
        while gate.exists() and applies(*given):
            gate.with_suffix(".reached").touch()
            time.sleep(0.01)
        for word, fault in (("hungry", MemoryError), ("buggy", KeyError)):
            if f"{word}-{name}" in repr(given)[:10_000]:
                raise fault
        return plain(*given, **more)
    setattr(owner, name, rigged)

rig(body, "read", lambda text, mail, *_: len(text or mail or "") > 10_000)
rig(cards, "weighed_pieces")
rig(marking, "marked")
rig(engine, "classify")
rig(engine.Engine, "learn")
rig(model.Model, "_load", lambda self: self._wants_copy and self.store.name != "other")
main()
"""


@pytest.fixture
def daemon(taught, listening, tmp_path):
    daemon = listening(TABLE, "--allow-tell", command=[sys.executable, "-c", RIGGED % str(tmp_path)])
    daemon.http.timeout = 20
    return daemon


@pytest.fixture
def pool():
    with ThreadPoolExecutor(30) as pool:
        yield pool


def packed(value):
    return {"content": gzip.compress(json.dumps(value).encode()), "headers": {"content-encoding": "gzip"}}


def test_a_misspelt_field_is_named_and_changes_nothing(server, daemon):
    before, label = server.counts(), {"text": "free prize", "label": "normal"}
    for path, name in [
        ("feedback", "recipent"),
        ("feedback", "user"),
        ("classify", "Recipient"),
        ("classify", "modle"),
        ("explain", "recipent"),
    ]:
        for request in ({"json": label | {name: "ann"}}, {"json": label, "params": {name: "ann"}}):
            response = daemon.http.post(f"/v1/{path}", **request)
            assert (response.status_code, repr(name) in response.text) == (400, True)
    assert [daemon.http.get(f"/v1/{path}?modle=a").status_code for path in ("messages", "top", "history")] == [400] * 3
    assert "as recipient" in daemon.http.post("/v1/feedback", json=[label | {"recipent": "ann"}]).json()[0]["error"]
    assert server.counts() == before
    verdict = daemon.http.post("/v1/classify?explain=1", json={"text": "zorp", "email": "a", "thread": 1}).json()
    assert daemon.http.post("/v1/feedback", json=verdict | {"reply": "r"}).json()["outcome"] == "learned"


def test_metrics_always_need_the_token(daemon, tmp_path):
    assert httpx.get(f"{daemon.url}/metrics", trust_env=False).status_code == 401
    assert daemon.http.get("/metrics").status_code == 200
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.S)
    (tmp_path / "scrape.yml").write_text(example)
    subprocess.run([program("promtool"), "check", "config", "--syntax-only", tmp_path / "scrape.yml"], check=True)


def test_a_dead_daemon_alerts_under_any_job_name(tmp_path):
    series = {'up{job="mail"}': "1x9 0x600", 'spamd_workers{job="mail"}': "2x9 stale"}
    firing = 'count(ALERTS{alertname="SpamdDown", alertstate="firing"}) or vector(0)'
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": firing, "eval_time": time, "exp_samples": [{"labels": "{}", "value": count}]}
            for time, count in (("9m", 0), ("13m", 1), ("10h", 1))
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ROOT / "config/alerts.yml")], "tests": [test]}))
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "test.yml"], check=True)


@pytest.mark.parametrize("path", ["classify", "feedback"])
def test_a_neighbour_is_served_in_the_middle_of_a_long_list(server, daemon, pool, path):
    def done():
        return server.client.xlen(VERDICTS) + server.client.hlen("spamd:model:{other}:examples")

    items = [{"id": n, "text": "a b c d " * 500} for n in range(2000)]
    long = pool.submit(daemon.http.post, f"/v1/{path}?explain=1&label=spam&model=other", **packed(items))
    wait_for(done)
    assert daemon.http.post(f"/v1/{path}", json={"text": "zorp", "label": "spam"}).status_code == 200
    assert done() < len(items)
    assert [each["id"] for each in long.result().json()] == list(map(str, range(len(items))))


def test_neighbours_are_served_while_a_large_message_is_read_or_explained(daemon, pool, tmp_path):
    text = "word " * 400_000
    mail = zlib.compress(SPAM + text.encode())
    daemon.http.post("/v1/classify", json={"text": "a"})
    for name, ask in [
        ("read", lambda: daemon.http.post("/v1/classify", **packed({"text": text})).is_success),
        ("read", lambda: daemon.http.post("/v1/explain", **packed({"text": text})).is_success),
        ("read", lambda: daemon.http.post("/v1/feedback?label=spam", **packed({"text": text})).is_success),
        ("read", lambda: wire(daemon, b"PROCESS SPAMC/1.5\r\nCompress: zlib\r\n\r\n", mail).endswith(text.encode())),
        ("weighed_pieces", lambda: daemon.http.post("/v1/explain", json={"text": "a"}).is_success),
        ("weighed_pieces", lambda: daemon.http.get("/v1/messages").is_success),
    ]:
        (gate := tmp_path / name).touch()
        try:
            heavy = pool.submit(ask)
            wait_for(gate.with_suffix(".reached").exists)
            assert daemon.http.post("/v1/feedback", json={"text": "a", "label": "spam"}).is_success
            assert b"EX_OK" in wire(daemon, b"CHECK SPAMC/1.5\r\n\r\n", SPAM)
        finally:
            gate.unlink()
        assert heavy.result()
        gate.with_suffix(".reached").unlink()


def test_small_requests_that_unpack_to_large_ones_do_not_add_up(daemon, stack, tmp_path):
    def peak_megabytes():
        statuses = [Path(f"/proc/{child.pid}/status").read_text() for child in daemon.children()]
        return sum(int(re.search(r"VmHWM:\s*(\d+)", each)[1]) for each in statuses) // 1024

    before, request = peak_megabytes(), packed([{"text": "🎁" + "a" * 15_000, "action": "forget"}] * 150)
    clients = [
        stack.enter_context(closing(HTTPConnection("127.0.0.1", daemon.http_port, timeout=60))) for _ in range(30)
    ]
    (gate := tmp_path / "learn").touch()  # so that they pile up
    try:
        for client in clients:
            client.request("POST", "/v1/feedback", request["content"], request["headers"] | dict(daemon.http.headers))
        wait_for(gate.with_suffix(".reached").exists)
        assert daemon.http.post("/v1/classify", json={"text": "a"}).is_success
    finally:
        gate.unlink()
    assert {client.getresponse().status for client in clients} == {200}
    assert peak_megabytes() - before < 100
    assert "limit" in daemon.http.post("/v1/classify", **packed({"text": "a", "x": [[]] * 3_000_000})).text
    assert daemon.http.post("/v1/classify", **packed({"text": '\\"{[' * 300_000})).status_code == 200


def test_all_is_answered_while_a_model_loads_again(server, daemon, taught, pool, tmp_path):
    def score(**fields):
        return daemon.http.post("/v1/classify", json=fields).json()["score"]

    score(text="zorp")
    daemon.http.post("/v1/feedback", json={"features": {"a": 1}, "label": "spam", "model": "table"})
    (gate := tmp_path / "_load").touch()
    try:
        # In one step, so that no copy can follow the change.
        log, meta = (f"spamd:model:{{default}}:{name}" for name in ("log", "meta"))
        server.client.pipeline().delete(log).hset(meta, "head", "1-1").execute()
        waiting = pool.submit(score, features={"a": 1}, model="table")
        wait_for(gate.with_suffix(".reached").exists)
        taught.learn("zorp", "spam")
        assert score(text="zorp") == taught.classify("zorp").score
        assert score(text="zorp", model="other") == 0
        assert [daemon.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    finally:
        gate.unlink()
    assert waiting.result() == 0
    assert score(text="zorp") == taught.classify("zorp").score


@pytest.mark.parametrize(("word", "status"), [("hungry", 503), ("buggy", 500)])
def test_a_fault_of_ours_is_never_called_bad_input(daemon, pool, word, status):
    for path, step in [("classify", "read"), ("classify", "classify"), ("feedback", "read"), ("feedback", "learn")]:
        item = {"text": f"{word}-{step}", "label": "spam"}
        for body in (item, [item | {"text": "fine"}, item]):
            assert daemon.http.post(f"/v1/{path}", json=body, headers={"connection": "close"}).status_code == status
    for step in ("read", "classify", "marked"):
        mails = [SPAM] * 10 + [f"Subject: a\n\n{word}-{step}".encode()] + [SPAM] * 10
        answers = pool.map(lambda mail: wire(daemon, b"PROCESS SPAMC/1.5\r\n\r\n" + mail).split()[1], mails)
        assert list(answers) == [b"0"] * 10 + [b"69"] + [b"0"] * 10
    tell = b"TELL SPAMC/1.5\r\nSet: local\r\nMessage-class: spam\r\n\r\nSubject: a\n\n%s-learn" % word.encode()
    assert wire(daemon, tell).startswith(b"SPAMD/1.0 69 ")
