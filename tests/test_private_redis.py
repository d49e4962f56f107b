"""The private server: one for a folder, whatever happens to its socket and its files."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import redis

import spamd
from spamd.store.redis.private import PrivateRedis, state_folder
from tests.rig import FEEDBACK, Daemon, has_finished, program, wait_for


def servers(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name().endswith("-server") and Path(process.cwd()).is_relative_to(folder):
                found.append(process)
    return found


def crash(folder):
    for process in servers(folder):
        process.kill()
    wait_for(lambda: not servers(folder))


def client_of(private):
    return redis.Redis(unix_socket_path=str(private.socket), protocol=2)


def start_without_a_lock(private):
    """As the first release did."""
    private.folder.mkdir(parents=True)
    options = ["--port", "0", "--unixsocket", private.socket, "--dir", private.folder, "--save", ""]
    subprocess.run([program("redis-server"), *options, "--appendonly", "yes", "--daemonize", "yes"], check=True)
    wait_for(private.is_running)


@pytest.fixture(autouse=True)
def private(tmp_path):
    yield PrivateRedis(state_folder())
    crash(tmp_path)


@pytest.fixture
def learn(cli):
    return lambda text: cli("learn", "spam", text, url=None).stdout.partition(":")[0]


def test_a_long_folder_and_a_link_to_it_share_one_server(learn, tmp_path, monkeypatch):
    names = [tmp_path / ("x" * 100), tmp_path / "link"]
    names[0].mkdir()
    names[1].symlink_to(names[0])
    for number in range(3):
        monkeypatch.setenv("XDG_STATE_HOME", str(names[number % 2]))
        assert learn(f"prize {number}") == "learned"
    assert len(servers(tmp_path)) == 1
    crash(tmp_path)
    assert [learn(f"prize {number}") for number in range(3)] == ["unchanged"] * 3


@pytest.mark.parametrize("older", [False, True])
def test_a_deleted_socket_comes_back_with_one_server(learn, private, tmp_path, older):
    if older:
        start_without_a_lock(private)
    learn("prize 0")
    for path in private.folder.glob("redis.*"):
        path.unlink()
    learn("prize 1")
    assert len(servers(tmp_path)) == 1
    crash(tmp_path)
    assert learn("prize 0") == learn("prize 1") == "unchanged"


def test_a_daemon_brings_back_a_deleted_socket(learn, private, tmp_path):
    with Daemon(None, tmp_path).ready(), spamd.Client() as client:
        client.learn("prize 0", "spam")
        private.socket.unlink()
        wait_for(private.is_running)
        private.start()  # waits until it has loaded
        client_of(private).xadd(FEEDBACK, {"text": "prize 1", "label": "spam"})
        wait_for(lambda: has_finished(client_of(private), FEEDBACK))
    assert len(servers(tmp_path)) == 1
    assert learn("prize 0") == learn("prize 1") == "unchanged"


def test_it_starts_under_a_locale_that_is_not_installed(learn, tmp_path, monkeypatch):
    real = os.environ.get("TEST_REDIS_SERVER") or program("redis-server")
    # Redis 8 refuses such a locale. The script makes any version do so.
    (tmp_path / "redis-server").write_text(f'#!/bin/sh\n[ -z "$(locale 2>&1 >/dev/null)" ] && exec {real} "$@"\n')
    (tmp_path / "redis-server").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("LC_ALL", raising=False)
    monkeypatch.setenv("LANG", "xx_XX.UTF-8")
    assert learn("prize") == "learned"


def test_it_starts_in_a_folder_that_is_not_utf_8(learn, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / os.fsdecode(b"caf\xe9")))
    assert [learn("prize"), learn("prize")] == ["learned", "unchanged"]


@pytest.mark.parametrize("torn", [b"", b"*3\r\n$3\r\nSE"])
def test_zeros_after_a_power_cut_lose_nothing(learn, private, tmp_path, torn):
    learn("prize")
    crash(tmp_path)
    with next(private.folder.glob("*/*.incr.aof")).open("ab") as file:
        file.write(torn + bytes(100_000))
    assert learn("prize") == "unchanged"


def test_other_damage_is_named_with_its_mend_and_left_as_it_is(cli, learn, private, tmp_path):
    learn("prize")
    crash(tmp_path)
    path = next(private.folder.glob("*/*.incr.aof"))
    path.write_bytes(damaged := b"?" + path.read_bytes())
    assert "-check-aof --fix" in cli("status", url=None, code=69).output
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("older", [False, True])
def test_rewritten_files_lose_what_was_deleted_and_keep_the_streams(private, tmp_path, older):
    if older:
        start_without_a_lock(private)
    private.start()
    client = client_of(private)
    client.config_set("rdbcompression", "no")
    ids = [client.xadd("s", {"text": text}) for text in ("done", "pending", "s3cret", "unread", "s3cret")]
    client.xgroup_create("s", "g", 0)
    client.xreadgroup("g", "c", {"s": ">"}, count=3)
    client.xack("s", "g", ids[0])
    client.xgroup_create("empty", "g", 0, mkstream=True)
    client.save()
    shutil.copy(private.folder / "dump.rdb", private.folder / "temp-1.rdb")
    client.bgrewriteaof()
    client.xdel("s", ids[2], ids[4])
    private.rewrite_files()
    assert [path for path in private.folder.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()] == []
    crash(tmp_path)
    private.start()
    client = client_of(private)
    assert client.xinfo_stream("s")["last-generated-id"] == ids[4]
    assert client.xinfo_groups("s")[0]["last-delivered-id"] == ids[2]
    assert client.xreadgroup("g", "c", {"s": 0})[0][1] == [(ids[1], {b"text": b"pending"})]
    assert client.xreadgroup("g", "c", {"s": ">"})[0][1] == [(ids[3], {b"text": b"unread"})]
    assert len(client.xinfo_groups("empty")) == 1


def test_a_rewrite_that_fails_says_so(private):
    private.start()
    (private.folder / "appendonlydir/appendonly.aof.2.base.aof").mkdir()
    with pytest.raises(spamd.UnavailableError, match="still hold"):
        private.rewrite_files()


def test_the_services_server_is_used_and_never_started_by_a_client(cli, learn, tmp_path, monkeypatch):
    monkeypatch.setenv("SPAMD_PRIVATE_REDIS", "false")  # as the unit does
    service = PrivateRedis(tmp_path / "service", for_group=True)
    service.start()
    assert learn("prize") == "learned"
    assert client_of(service).hlen("spamd:model:{default}:examples") == 1
    assert service.socket.stat().st_mode & 0o777 == 0o660
    assert cli("learn", "spam", "prize").stdout.startswith("learned")  # a named server wins
    crash(tmp_path)
    assert "systemctl start spamd-redis" in cli("status", url=None, code=69).output
    assert servers(tmp_path) == []
