"""The manual's install, on a new Debian 12 booted by systemd-nspawn. Run by `make test-service`, as root.

TEST_DEBIAN_ROOT names a root that debootstrap has made, to copy instead of making one.
"""

import os
import re
import shutil
import ssl
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.rig import ROOT, program, wait_for

CLI = "redis-cli -s /var/lib/spamd-redis/redis.sock"
STEPS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/service.md").read_text(), re.S)


@pytest.fixture(scope="module")
def sh():
    """Runs a script as root in the installed system, and gives its output."""
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()), "debian")
        if made := os.environ.get("TEST_DEBIAN_ROOT"):
            subprocess.run(["cp", "-a", made, root], check=True)
        else:
            packages = "--include=systemd,systemd-sysv,dbus,sudo,ca-certificates"
            subprocess.run([program("debootstrap"), "--variant=minbase", packages, "bookworm", root], check=True)
        shutil.copytree(ROOT, root / "clone", ignore=shutil.ignore_patterns(".*", "__pycache__"))
        shutil.copy(ssl.get_default_verify_paths().cafile, root / "trusted.pem")
        nspawn = [program("systemd-nspawn"), "--quiet", "--register=no", "--keep-unit", "--directory", root]
        # Only the downloads have the host's network. What is started has just a loopback of its own.
        *downloads, rest = STEPS[0].split("\n", 2)
        online = ["--setenv=PIP_CERT=/trusted.pem", "--chdir=/clone", "--console=pipe"]
        subprocess.run([*nspawn, *online, "sh", "-ec", "\n".join(["apt-get update", *downloads])], check=True)
        booted = stack.enter_context(subprocess.Popen([*nspawn, "--boot", "--private-network", "--console=read-only"]))
        stack.callback(booted.terminate)

        def init():
            assert booted.poll() is None, "it did not boot"
            return [child.pid for child in psutil.Process(booted.pid).children() if child.name() == "systemd"]

        enter = ["nsenter", "--all", "--target", str(wait_for(init)[0]), "env", "-i", "HOME=/root"]
        enter += ["PATH=/usr/local/bin:/usr/sbin:/usr/bin", "sh", "-ec"]

        def run(script):
            done = subprocess.run([*enter, script], capture_output=True, text=True, timeout=400)
            journal = [*enter, "journalctl -n 40 -u 'spamd-*'"]
            assert done.returncode == 0, done.stdout + done.stderr + subprocess.check_output(journal, text=True)
            return done.stdout.strip()

        wait_for(lambda: run("systemctl is-system-running || true") in ("running", "degraded"), 120)
        run(f"cd /clone\n{rest}")
        yield run


def wait_for_redis(sh):
    wait_for(lambda: sh(f"{CLI} PING || true") == "PONG")


def ask(sh, token, text, user="root"):
    sh(f"sudo -u {user} {CLI} XADD spamd:feedback '*' text '{text}' label spam reply {token}")
    return sh(f"sudo -u {user} {CLI} XREAD BLOCK 60000 STREAMS spamd:reply:{token} 0").split()


def test_a_kill_right_after_an_acknowledged_label_loses_nothing(sh):
    sh("(echo text,label; seq 2000 | sed 's/.*/note & about lunch,normal/') >/tmp/a.csv; sudo spamd train /tmp/a.csv")
    answer = sh(f"""
        pid=$(cat /var/lib/spamd-redis/redis.pid)
        {CLI} XADD spamd:feedback '*' text 'last prize' label spam reply last
        {CLI} XREAD BLOCK 60000 STREAMS spamd:reply:last 0
        kill -9 $pid""")
    assert "learned" in answer.split()
    wait_for_redis(sh)
    assert sh(f"{CLI} HLEN 'spamd:model:{{default}}:examples'") == "2001"
    assert sh("sudo spamd learn spam 'last prize'").startswith("unchanged")
    assert "learned" in ask(sh, "next", "next prize")
    assert sh("find /var/lib/spamd-redis ! -user spamd-redis; find /root -name 'redis.*'") == ""


def test_only_root_and_the_group_can_connect(sh):
    assert "Permission denied" in sh(f"sudo -u nobody {CLI} PING 2>&1 || true")
    assert sh("tail -qn +2 /proc/net/tcp /proc/net/tcp6") == ""
    sh("useradd producer; usermod -aG spamd-redis producer")
    assert "learned" in ask(sh, "member", "a prize from a member", "producer")
    assert sh("sudo -u producer find /var/lib/spamd-redis -type f -readable 2>/dev/null || true") == ""


def test_a_deleted_socket_comes_back(sh):
    sh("sudo spamd learn spam 'before the deletion'; rm /var/lib/spamd-redis/redis.sock")
    wait_for_redis(sh)
    assert "unchanged" in ask(sh, "socket", "before the deletion")


def test_root_starts_no_server_of_its_own(sh):
    sh("systemctl stop spamd-redis")
    assert "systemctl start spamd-redis" in sh("sudo spamd status 2>&1 || true")
    assert sh("cat /proc/[0-9]*/comm | grep redis || true") == ""
    sh("systemctl start spamd-redis")
    assert "learned" in ask(sh, "again", "after a stop")


def test_root_can_have_the_files_rewritten(sh):
    sh(f"{CLI} SET note s3cret; {CLI} SAVE; {CLI} DEL note")
    sh("/opt/spamd/bin/python -c 'from spamd.store.redis.private import *; private_server(Settings()).rewrite_files()'")
    assert sh("grep -rl s3cret /var/lib/spamd-redis || true") == ""


def test_a_token_file_that_only_root_can_read(sh):
    sh("""
        umask 077; echo t0ken >/root/token
        sed -i 's|^\\[http]|&\\nlisten = "8783"\\ntoken_file = "/root/token"|' /etc/spamd/spamd.toml
        systemctl restart spamd-filter""")
    request = "Request('http://127.0.0.1:8783/v1/status', headers={'Authorization': 'Bearer t0ken'})"
    assert sh(f'python3 -c "from urllib.request import *; print(urlopen({request}).status)"') == "200"
    assert sh("sudo -u nobody find /run/spamd-filter -type f -readable") == ""


def test_a_redis_url_wins_and_the_manual_moves_its_models(sh):
    sh("""
        systemd-run --unit=other bash -c 'exec -a redis-server redis-check-rdb --bind 127.0.0.1 --save ""'
        sed -i '1i redis_url = "redis://127.0.0.1:6379/0"' /etc/spamd/spamd.toml
        systemctl stop spamd-redis; rm -r /var/lib/spamd-redis
        systemctl restart spamd-filter""")
    assert "127.0.0.1:6379" in sh("sudo spamd learn spam 'from elsewhere'")
    assert sh("redis-cli ZCARD spamd:workers") != "0"
    sh(f"cd /root\n{STEPS[1]}")
    assert "unchanged" in ask(sh, "moved", "from elsewhere")
