"""Partitions, Cluster and Sentinel."""

import json
import zlib

import psutil
import pytest

import spamd
from spamd import Message, sample
from spamd.settings import Settings
from tests.rig import FEEDBACK, MESSAGES, Daemon, free_port, has_finished, wait_for
from tests.test_properties import assert_copy_equals_redis
from tests.test_servers import certificate
from tests.topologies import Sentinel


def base(identity, partitions):
    return f"spamd:{{{zlib.crc32(identity.encode()) % partitions}}}"


def test_partitions_on_one_server(server, taught, start, cli):
    start("partitions = 4", workers=2)
    with spamd.Client(server.url) as client:
        verdicts = client.classify_many([Message(f"free prize {n}", id=f"m{n}") for n in range(200)] + ["no id"])
        assert [each.score for each in verdicts[:200]] == [taught.classify(f"free prize {n}").score for n in range(200)]
        assert client.learn_many((Message(id=each.id), "spam") for each in verdicts) == ["learned"] * 201
        assert [client.learn("by content", "spam"), taught.forget("by content")] == ["learned", "forgotten"]
    for n in range(200):
        assert f"m{n}" in [each["id"] for each in server.entries(f"{base(f'm{n}', 4)}:verdicts")]
    assert not server.client.exists(MESSAGES)
    server.add(MESSAGES, text="astray")
    assert "No worker reads spamd:messages" in cli("status").output


def test_partitions_change_only_with_drained_streams(server, taught, start, tmp_path):
    server.add(MESSAGES, id="old", text="oldword")
    with Daemon(server.url, tmp_path, "partitions = 2") as refused:
        assert refused.process.wait(60) == 78
    assert "not finished 1 entries of spamd:messages" in refused.logged("cannot run")[0]["cause"]
    follower = start()
    server.drain()
    with spamd.Client(server.url) as client:
        client.classify("before")
        start("partitions = 2").stop()
        assert client.learn(Message(id="old"), "spam") == "learned"  # by the daemon that never had the setting
    assert server.client.xlen(f"{base('old', 2)}:feedback") == 1
    server.client.delete("spamd:layout")
    wait_for(lambda: server.client.exists("spamd:layout"))
    server.client.flushall()
    wait_for(lambda: server.client.exists("spamd:layout", "spamd:{1}:messages") == 2)
    assert not follower.logged("a worker died")


def test_an_id_means_its_newest_message_across_layouts(server, start, spam_filter):
    identity = next(str(n) for n in range(99) if base(str(n), 2) != base(str(n), 4))
    for partitions, text in ((2, "older"), (4, "newer"), (2, None)):
        with start(f"partitions = {partitions}"), spamd.Client(server.url) as client:
            client.classify(Message(text, id=identity)) if text else client.learn(Message(id=identity), "spam")
    assert {"older", "newer"} & server.counts()["counts:spam"].keys() == {"newer"}


def test_an_entry_id_that_two_partitions_have_labels_only_its_own(server, start, spam_filter):
    for number in range(2):
        server.client.xadd(f"spamd:{{{number}}}:messages", {"text": f"word{number}"}, id="9999999999999-0")
    start("partitions = 2")
    wait_for(lambda: all(has_finished(server.client, f"spamd:{{{number}}}:messages") for number in range(2)))
    with pytest.raises(spamd.InputError, match="Send the text"):
        spam_filter.learn(Message(id="9999999999999-0"), "spam")
    server.add("spamd:{1}:feedback", id="9999999999999-0", label="spam")
    assert {"word0", "word1"} & wait_for(server.counts)["counts:spam"].keys() == {"word1"}


def test_one_partition_on_a_cluster_has_its_tag(cluster, start):
    start(url=cluster.url.replace("//", f"//127.0.0.1:{free_port()},"))  # the first node named is down
    cluster.client.xadd("spamd:{0}:messages", {"text": "hello", "reply": "r"})
    assert cluster.client.xread({"spamd:{0}:reply:r": 0}, block=4000)[0][1][0][1][b"label"] == b"normal"


def test_every_interface_on_a_cluster(cluster, listening, cli):
    daemon = listening("partitions = 8", url=cluster.shards[1].url, workers=2)
    with spamd.Client(cluster.url) as client, spamd.Filter(cluster.url) as own:
        client.learn_many([*sample.examples(), (Message("zorp", recipient="ann"), "spam")])
        messages = [Message(f"zorp prize {n}", id=str(n), recipient="ann" if n % 2 else None) for n in range(400)]
        assert [each.score for each in client.classify_many(messages)] == [
            each.score for each in own.classify_many(messages)
        ]
        assert own.learn(Message(id="8"), "spam") == "learned"
        with pytest.raises(spamd.InputError):
            client.learn(Message(id="unknown"), "spam")
    daemon.http.post("/v1/classify", json={"text": "by http", "id": "h"})
    assert daemon.http.post("/v1/feedback", json={"id": "h", "label": "spam"}).json()["outcome"] == "learned"
    assert len(daemon.http.get("/v1/messages?limit=200").json()["messages"]) == 200
    servers = daemon.http.get("/v1/status").json()["servers"]
    assert sorted(number for each in servers for number in each["partitions"]) == list(range(8))
    assert (len(servers), sum(each["messages"] for each in servers)) == (3, 401)
    assert all(daemon.http.get(path).is_success for path in ("/metrics", "/v1/history", "/v1/top", "/v1/rejects"))
    export = cli("export", "-", url=cluster.url).stdout_bytes
    for command in (
        "status",
        "examples",
        "rejects --resend",
        "erase ann -y",
        "reset -y",
        "import - -y",
        "rebuild",
        "check",
    ):
        cli(*command.split(), url=cluster.url, input=export)
    assert json.loads(cli("status", "--json", url=cluster.url).output)["models"]["default"]["examples"]["spam"] == 32


def test_a_filter_follows_its_model_to_another_shard(cluster):
    with spamd.Filter(cluster.url) as own, spamd.Filter(cluster.url) as other:
        own.learn_many(sample.examples())
        before = own.classify("free prize")
        cluster.move("{default}", meanwhile=lambda: own._engine.model("default"))
        assert own.classify("free prize") == before
        other.learn("free prize", "normal")
        assert own.classify("free prize") == other.classify("free prize") != before


def test_a_failover_that_loses_writes_leaves_copies_equal_to_the_new_primary(tmp_path, start, monkeypatch):
    monkeypatch.setattr("spamd.api.filter._PATIENCE_SECONDS", 0)
    key, chain = certificate(tmp_path)
    tls = f"tls-port {(port := free_port())}\ntls-cert-file {chain}\ntls-key-file {key}\ntls-auth-clients no"
    with Sentinel(tmp_path, sentinel_config=tls) as sentinel:
        url = f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{port}/main?sentinel_password=watchword"
        url += f"&sentinel_tls=true&sentinel_ssl_ca_certs={chain}"
        daemon = start("wait_for_replicas = 1", url=url, workers=2)
        with spamd.Client(url) as client, spamd.Filter(url) as own:
            client.learn_many(sample.examples())
            replica, before = sentinel.replica, client.classify("zorp blat").score
            psutil.Process(replica.process.pid).suspend()
            sentinel.primary.client.client_kill_filter(_type="slave")
            own.learn("zorp blat", "spam")
            assert client.classify("zorp blat").score > before
            sentinel.primary.add(FEEDBACK, text="unconfirmed", label="spam")
            wait_for(lambda: any("wait_for_replicas" in each["cause"] for each in daemon.logged("waiting")))
            assert not sentinel.primary.finished(FEEDBACK)
            assert client.classify("scoring goes on").model == "default"
            with (
                pytest.raises(spamd.UnavailableError, match="0 replicas"),
                spamd.Filter(Settings(url, wait_for_replicas=1)) as careful,
            ):
                careful.learn("also unconfirmed", "spam")
            psutil.Process(sentinel.primary.process.pid).suspend()
            psutil.Process(replica.process.pid).resume()
            sentinel.fail_over()
            assert {each.score for each in client.classify_many(["zorp blat"] * 3000)} == {before}
            assert_copy_equals_redis(own._engine.model("default"), replica)
        daemon.stop()
    assert "watchword" not in daemon.log_file.read_text()
