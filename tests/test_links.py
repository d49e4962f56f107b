"""Connections that outlive a failover or a fork, and certificates of announced servers."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import spamd
from spamd import sample
from tests.proxy import Proxy, Trap
from tests.rig import VERDICTS, Server, free_port, program, wait_for


def test_everyone_follows_an_address_to_the_new_primary(server, stack, listening, tmp_path):
    old = stack.enter_context(Server(tmp_path))
    address = stack.enter_context(Proxy(old.port))
    daemon = listening(url=address.url)
    reader, writer, client = (stack.enter_context(kind(address.url)) for kind in (*[spamd.Filter] * 2, spamd.Client))
    for each in (reader, writer, client):
        assert each.classify("free prize").score == 0
    assert daemon.http.post("/v1/feedback", json={"text": "old", "label": "spam"}).status_code == 200

    stack.enter_context(old.demoted())
    with pytest.raises(spamd.UnavailableError, match="READONLY"):
        writer.learn("free prize", "spam")
    address.target = ("127.0.0.1", server.port)

    assert writer.learn("free prize", "spam") == "learned"
    assert daemon.http.post("/v1/feedback", json={"text": "lunch", "label": "normal"}).json()["outcome"] == "learned"
    assert client.classify("free prize").label == "spam"
    assert daemon.http.post("/v1/classify", json={"text": "free prize"}).json()["label"] == "spam"
    assert server.entries(VERDICTS)[-1]["via"] == "http"
    wait_for(lambda: reader.classify("free prize").label == "spam")


def succeeds_in_a_child(check):
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not check()))
    child.start()
    child.join(20)
    child.kill()
    return child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("kind", "step"), [(spamd.Filter, "commit"), (spamd.Filter, "HELLO"), (spamd.Client, "HELLO")])
def test_a_child_works_though_another_thread_was_in_a_call(server, stack, start, taught, kind, step):
    if kind is spamd.Client:
        start()
    proxy, forked = stack.enter_context(Proxy(server.port)), threading.Event()
    shared = stack.enter_context(kind(proxy.url))
    proxy.trap = trap = Trap(step, before=lambda _: forked.wait(60))
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(shared.learn_many, [(f"{text} again", label) for text, label in sample.examples()])
        assert trap.sprung.wait(30)
        worked = succeeds_in_a_child(
            lambda: (
                shared.learn("from the child", "spam") == "learned"
                and shared.classify("free child").score == pytest.approx(taught.classify("free child").score, 1e-4)
            )
        )
        forked.set()
        assert worked
        assert set(learning.result()) == {"learned"}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_works_though_another_thread_was_compiling(server):
    script = f"""
import os, signal, threading, time, spamd
from numba.core.compiler_lock import global_compiler_lock
from spamd.compiled import stop_interpreting
stop_interpreting()
shared, compiling = spamd.Filter({server.url!r}, preload=False), threading.Event()
threading.Thread(target=global_compiler_lock(lambda: (compiling.set(), time.sleep(0.3)))).start()
compiling.wait()
if not os.fork():
    signal.alarm(90)
    shared.classify("a")
    os._exit(0)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["DNS:localhost", "IP:127.0.0.1", "DNS:other.example"])
@pytest.mark.parametrize("topology", ["cluster", "sentinel"])
def test_a_certificate_names_the_host_in_the_url_or_the_announced_one(stack, tmp_path, topology, name):
    key, chain, port = tmp_path / "key.pem", tmp_path / "chain.pem", free_port()
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x -addext subjectAltName={name}"
    subprocess.run(
        [program("openssl"), *request.split(), "-keyout", key, "-out", chain], check=True, capture_output=True
    )
    options = f"--tls-port {port} --tls-cert-file {chain} --tls-key-file {key} --tls-ca-cert-file {chain} "
    options += "--tls-auth-clients no "
    if topology == "cluster":
        options += (
            f"--cluster-enabled yes --tls-cluster yes --cluster-port {free_port()} --cluster-announce-ip 127.0.0.1"
        )
    node = stack.enter_context(Server(tmp_path, *options.split()))
    if topology == "cluster":
        node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        url = f"rediss://{'127.0.0.1' if name.startswith('IP') else 'localhost'}:{port}?ssl_ca_certs={chain}"
        wait_for(lambda: b"cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO"))
    else:
        (config := tmp_path / "sentinel.conf").write_text(f"sentinel monitor main 127.0.0.1 {port} 1\n")
        sentinel = stack.enter_context(Server(tmp_path, str(config), "--sentinel"))
        url = f"rediss+sentinel://localhost:{sentinel.port}/main?sentinel_tls=false&ssl_ca_certs={chain}"
    with spamd.Filter(url, preload=False) as spam_filter:
        if "other" in name:
            with pytest.raises(spamd.UnavailableError, match="not valid for 'localhost'"):
                spam_filter.learn("free prize", "spam")
        else:
            assert spam_filter.learn("free prize", "spam") == "learned"
