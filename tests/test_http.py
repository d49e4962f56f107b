"""The HTTP API and the metrics."""

import gzip
import re
import socket
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.rig import MESSAGES, ROOT, Daemon, Server, program, wait_for

MAIL = {"content": b"Subject: caf\xe9\n\nfree prize", "headers": {"content-type": "message/rfc822"}}


@pytest.fixture
def daemon(taught, listening):
    return listening('[models.table]\nestimator = "categorical"')


def test_classify_one_or_a_list(daemon, taught):
    one = daemon.http.post("/v1/classify", json={"text": "free prize", "id": 7, "explain": 1, "other": 1}).json()
    expected = taught.classify("free prize", explain=True)
    assert (one["id"], one["label"], one["score"], one["evidence"]) == ("7", "spam", expected.score, expected.evidence)
    asked = [
        {"text": "lunch"},
        {},
        {"features": {"a": 1}, "model": "table"},
        {"text": "a", "model": "table"},
        {"text": "a", "model": "x"},
    ]
    many = daemon.http.post("/v1/classify", json=asked).json()
    assert [each.get("model") for each in many] == ["default", None, "table", None, None]
    assert "Send features" in many[3]["error"]
    assert daemon.http.post("/v1/classify", json=[]).json() == []
    assert daemon.http.post("/v1/classify", content=rb'{"text": "cut \ud83d"}').status_code == 200
    packed = daemon.http.post(
        "/v1/classify", content=gzip.compress(b'{"text": "free prize"}'), headers={"content-encoding": "gzip"}
    )
    assert packed.json()["score"] == expected.score


def test_a_bad_item_fails_alone_and_the_query_holds_for_all(daemon):
    answers = daemon.http.post(
        "/v1/classify?explain=1", json=[{"text": "a"}, {"text": 5}, 7, {"text": "b", "explain": 0}]
    ).json()
    assert [("evidence" in each, "error" in each) for each in answers] == [
        (True, False),
        (False, True),
        (False, True),
        (False, False),
    ]
    assert daemon.http.post("/v1/classify", params={"features": '{"a": 1}'}, **MAIL).status_code == 200
    assert daemon.http.post("/v1/classify?model=nope", json={"text": "a"}).status_code == 400


def test_an_offered_upgrade_does_not_lose_the_body(daemon, taught):
    headers = MAIL["headers"] | {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c"}
    for _ in range(2):
        answer = daemon.http.post("/v1/classify", content=MAIL["content"], headers=headers).json()
        assert answer["score"] == taught.classify(MAIL["content"]).score


def test_a_refused_body_takes_no_room_from_others(daemon):
    with socket.create_connection(("127.0.0.1", daemon.http_port), 60) as connection:
        connection.sendall(b"POST /v1/classify HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n")
        assert connection.recv(1000).startswith(b"HTTP/1.1 401")
        for _ in range(530):
            connection.sendall(bytes(2**20))
        assert daemon.http.post("/v1/classify", json={"text": "a"}).status_code == 200


def test_undo_restores_a_replaced_body_and_a_changed_id_is_not_labelled(server, daemon):
    daemon.http.post("/v1/feedback", json={"id": "x", "text": "oldword", "label": "normal"})
    before = server.counts()["counts:normal"]
    server.ask(MESSAGES, id="x", text="newword")
    (seen,) = daemon.http.get("/v1/messages").json()["messages"]
    label = {"id": "x", "label": "spam", "content": seen["content"], "undoable": True}
    ticket = daemon.http.post("/v1/feedback", json=label).json()["undo"]
    assert (seen["learnt"], "oldword" in server.counts()["counts:normal"]) == (None, False)
    assert daemon.http.post("/v1/feedback", json={"undo": ticket[:-8]}).status_code == 400
    daemon.http.post("/v1/feedback", json={"undo": ticket})
    assert server.counts()["counts:normal"] == before
    time.sleep(0.002)
    server.ask(MESSAGES, id="x", text="unseenword")
    assert "another message" in daemon.http.post("/v1/feedback", json=label).json()["error"]


def test_a_silent_redis_does_not_silence_the_listener(listening, tmp_path):
    with Server(tmp_path) as own:
        daemon = listening(url=own.url)
        psutil.Process(own.process.pid).suspend()
        assert daemon.http.post("/v1/classify", json={"text": "a"}).status_code == 503
        assert [daemon.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        psutil.Process(own.process.pid).resume()
        wait_for(lambda: daemon.http.get("/readyz").status_code == 200)
        daemon.stop()


def test_a_message_classified_here_is_labelled_by_its_id(server, daemon, taught):
    identity = daemon.http.post("/v1/classify", **MAIL).json()["id"]
    daemon.http.post("/v1/classify", json={"text": "zorp", "id": "m"})
    steps = [
        {"id": identity, "label": "spam"},
        {"id": "m", "label": "HAM"},
        {"id": "?", "label": "spam"},
        {"id": "m", "label": "eggs"},
        {"id": "m", "label": "spam"},
    ]
    answers = daemon.http.post("/v1/feedback", json=steps).json()
    assert [each.get("outcome") for each in answers] == ["learned", "learned", None, None, "relabelled"]
    assert server.counts()["counts:spam"]["zorp"] == 1
    assert daemon.http.post("/v1/feedback?action=forget", **MAIL).json() == {"id": identity, "outcome": "forgotten"}
    server.ask(MESSAGES, id="m", text="newer")
    assert daemon.http.post("/v1/feedback", json={"id": "m", "label": "spam"}).json()["outcome"] == "relabelled"
    assert "zorp" not in server.counts()["counts:spam"]


def test_concurrent_requests_get_their_own_answers(taught, listening):
    daemon, texts = listening(workers=2), [f"free {'prize ' * (n % 7)}lunch {n}" for n in range(300)]
    with ThreadPoolExecutor(16) as pool:
        scores = list(
            pool.map(lambda text: daemon.http.post("/v1/classify", json={"text": text}).json()["score"], texts)
        )
    assert scores == [verdict.score for verdict in taught.classify_many(texts)]


def test_errors_are_json_with_the_cause(daemon):
    bomb = {"content": gzip.compress(bytes(20 * 2**20), 1), "headers": {"content-encoding": "gzip"}}
    for path, request, status, cause in [
        ("/v1/classify", {"content": b"{"}, 400, "not valid JSON"),
        ("/v1/classify", {"json": {"text": 5}}, 400, "$.text"),
        ("/v1/classify", {"json": {"id": "a"}}, 400, "Send text"),
        ("/v1/classify", {"json": [{}] * 10_001}, 400, "limit"),
        ("/v1/classify", {"content": bytes(17 * 2**20)}, 413, "limit"),
        ("/v1/classify", {"content": iter([bytes(2**20)] * 17)}, 413, "limit"),
        ("/v1/classify", bomb, 413, "limit"),
        ("/v1/feedback", {"json": {"text": "a"}}, 400, "no label"),
        ("/v1/status", {}, 405, "Not Allowed"),
        ("/nowhere", {}, 404, "Not Found"),
    ]:
        response = daemon.http.post(path, **request)
        assert (response.status_code, cause in response.json()["error"]) == (status, True), response.text
    with socket.create_connection(("127.0.0.1", daemon.http_port), 60) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nX: " + b"a" * 70_000)
        assert connection.recv(1000).startswith(b"HTTP/1.1 431")


def test_requests_are_told_apart_on_the_wire(daemon):
    last = b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n"
    for sent, statuses in [
        (b"POST /v1/classify HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}" + last, [b"401", b"200"]),
        (b"nonsense\r\n\r\n", [b"400"]),
        (b"GET /\xff HTTP/1.1\r\n\r\n", [b"400"]),
        (b"GET http://a HTTP/1.1\r\n\r\n", [b"400"]),
    ]:
        with socket.create_connection(("127.0.0.1", daemon.http_port), 60) as connection:
            connection.sendall(sent)
            answers = b"".join(iter(lambda: connection.recv(1000), b""))
        assert re.findall(rb"HTTP/1.1 (\d+)", answers) == statuses
        assert answers.count(b"application/json") == len(statuses)


def test_without_the_token_nothing_changes_and_nothing_is_revealed(server, daemon):
    before, answers = server.counts(), set()
    for path, operations in daemon.http.get("/openapi.json").json()["paths"].items():
        for method in operations:
            for given in ("", "Bearer", "Bearer t0ke", "Basic t0ken", b"Bearer \xff"):
                response = daemon.http.request(
                    method, path, json={"text": "a", "label": "spam"}, headers={"authorization": given}
                )
                answers.add((response.status_code, response.text))
    assert [status for status, _ in answers] == [401]
    assert server.counts() == before
    assert not server.client.exists("spamd:scored")
    assert "t0ken" not in daemon.log_file.read_text()


def test_a_token_is_made_once_and_kept_from_others(start):
    tokens = []
    for _ in range(2):
        daemon = start("", "--http", "0")
        path = Path(daemon.logged("the HTTP token")[0]["path"])
        tokens.append(path.read_text().strip())
        url = "http://{}:{}/v1/status".format(*daemon.logged("listening")[0]["address"])
        assert httpx.get(url, headers={"authorization": f"Bearer {tokens[0]}"}, trust_env=False).status_code == 200
    assert (stat.S_IMODE(path.stat().st_mode), len(set(tokens)), len(tokens[0]) >= 32) == (0o600, 1, True)


def test_listeners_are_closed_unless_asked_for(start):
    daemon = start()
    processes = [psutil.Process(daemon.process.pid), *daemon.children()]
    assert not [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]


def test_a_port_in_use_stops_start_up(server, tmp_path):
    with Daemon(server.url, tmp_path, "", "--http", f"127.0.0.1:{server.port}") as daemon:
        assert daemon.process.wait(60) == 78
    assert "http.listen" in daemon.log_file.read_text()


def test_a_dead_listener_is_replaced(daemon):
    for child in daemon.children():
        child.kill()
    wait_for(lambda: len(daemon.logged("a worker died")) == 2)
    assert daemon.http.get("/readyz").status_code == 200


def test_metrics_are_summed_over_processes_and_pass_promtool(server, taught, listening):
    daemon = listening(workers=2)
    server.add_many(MESSAGES, [{"text": "see you at lunch"}] * 5000 + [{"bad": 1}])
    daemon.http.post("/v1/classify", json=[{"text": "see you at lunch"}] * 7)
    daemon.http.post(
        "/v1/feedback",
        json=[{"text": "Would you be free to talk", "label": "spam"}, {"text": "free prize", "label": "spam"}],
    )

    def total(name, **labels):
        families = text_string_to_metric_families(daemon.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == f"spamd_{name}"]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    wait_for(lambda: total("verdicts_total", label="normal") == total("latency_seconds_count") == 5007)
    wait_for(lambda: total("rejects_total") == 1)
    assert [total(name) for name in ("labels_total", "disagreements_total", "backlog_entries", "workers")] == [
        2,
        1,
        0,
        2,
    ]
    assert total("model_examples", label="spam") == 32
    promtool = program("promtool")
    subprocess.run([promtool, "check", "metrics"], input=daemon.http.get("/metrics").content, check=True)
    subprocess.run([promtool, "check", "rules", ROOT / "config/alerts.yml"], check=True)


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(daemon, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{daemon.url}/openapi.json",
        "--seed",
        "1",
        "-n",
        "25",
    ]
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    done = subprocess.run(
        [*command, "-H", "Authorization: Bearer t0ken", "--checks", checks],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert not daemon.logged("unexpected error")
