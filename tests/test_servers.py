"""The ways to reach Redis."""

import re
import stat
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

import spamd
from spamd import sample
from spamd.store.redis.private import PrivateRedis, state_folder
from spamd.store.redis.topology import without_secrets
from tests.rig import FEEDBACK, ROOT, VERDICTS, Daemon, Server, free_port, program, wait_for


def round_trip(url, tmp_path):
    with Daemon(url, tmp_path).ready() as daemon, spamd.Client(url) as client:
        client.learn_many([("free prize", "spam"), ("lunch today", "normal")])
        assert client.classify("free prize").label == "spam"
    return daemon.log_file.read_text()


def test_a_unix_socket(tmp_path):
    with tempfile.TemporaryDirectory() as folder, Server(tmp_path, "--unixsocket", f"{folder}/s"):
        assert "waiting" not in round_trip(f"unix://{folder}/s", tmp_path)


def certificate(folder):
    key, chain = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run([program("openssl"), *request, "-keyout", key, "-out", chain], check=True, capture_output=True)
    return key, chain


def test_tls(tmp_path):
    (key, chain), port = certificate(tmp_path), free_port()
    options = f"--tls-port {port} --tls-cert-file {chain} --tls-key-file {key} --tls-auth-clients no".split()
    with Server(tmp_path, *options):
        assert "waiting" not in round_trip(f"rediss://127.0.0.1:{port}?ssl_ca_certs={chain}", tmp_path)
        with pytest.raises(spamd.UnavailableError, match="certificate"):
            spamd.Filter(f"rediss://127.0.0.1:{port}").classify("a")


def test_an_acl_user_whose_password_stays_out_of_the_log(tmp_path):
    with Server(tmp_path) as server:
        server.client.execute_command("ACL", "SETUSER", "filter", "on", ">s3cret", "~spamd:*", "+@all")
        assert "s3cret" not in round_trip(f"redis://filter:s3cret@127.0.0.1:{server.port}", tmp_path)
        with Daemon(f"redis://filter:wr0ng@127.0.0.1:{server.port}", tmp_path) as daemon:
            assert daemon.process.wait(60) == 69
        assert "password" in daemon.logged("cannot run")[0]["cause"]
        assert "wr0ng" not in daemon.log_file.read_text()


@pytest.mark.parametrize(
    "url", ["me:pass@localhost:6379", "redis://:pa/ss@host", "redis://:pa?ss@host", "redis://h?colour=ss"]
)
def test_a_bad_url_is_named_without_its_password(url):
    with pytest.raises(spamd.SettingsError, match="redis_url") as error:
        spamd.Client(url)
    assert "ss@" not in str(error.value)


def test_the_private_server_is_shared_closed_and_lasting(cli, tmp_path):
    private = PrivateRedis(state_folder())
    assert private.cli_line in cli("learn", "spam", "free prize", url=None).output
    assert stat.S_IMODE(private.socket.stat().st_mode) == 0o600
    assert stat.S_IMODE(private.socket.parent.stat().st_mode) == stat.S_IMODE(private.folder.stat().st_mode) == 0o700
    process = psutil.Process(int(Path(private.folder, "redis.pid").read_text()))
    assert process.net_connections("inet") == []
    process.kill()
    with Daemon(None, tmp_path).ready() as daemon, spamd.Client() as client:
        assert client.learn("free prize", "spam") == "unchanged"
        assert daemon.logged("starting")[0]["connect"] == private.cli_line
    cli("redis", "--stop")
    assert not private.is_running()
    assert cli("redis").stdout.strip() == private.url


def test_without_a_server_program_the_error_says_how_to_install_one(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "install redis-server" in cli("status", url=None, code=69).output


def test_the_service_never_starts_a_private_server(cli, monkeypatch):
    monkeypatch.setenv("SPAMD_PRIVATE_REDIS", "false")
    assert "Set redis_url" in cli("run", url=None, code=78).output


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://me:p@ss@host:1/2?password=x", "redis://host:1/2"),
        ("unix:///run/user@1/r.sock?password=a@b", "unix:///run/user@1/r.sock"),
        ("unix://me:secret@/run/r.sock", "unix:///run/r.sock"),
        ("me:secret@host", "an address that cannot be read"),
    ],
)
def test_an_address_is_shown_without_secrets(url, shown):
    assert without_secrets(url) == shown


def test_url_options_cannot_change_how_replies_are_read(server, cli):
    assert "default" in cli("status", url=f"{server.url}?protocol=3&decode_responses=True").output


def test_the_manuals_least_acl_is_enough(tmp_path, listening, cli):
    with Server(tmp_path) as own:
        own.client.execute_command(
            *re.search("^ACL SETUSER.*", (ROOT / "docs/operations.md").read_text(), re.M)[0].split()
        )
        url = f"redis://spamd:PASSWORD@127.0.0.1:{own.port}"
        daemon = listening("[retention]\nverdicts_entries = 1\nmessages_mb = 0.00001", url=url)
        with spamd.Client(url) as client:
            client.learn_many(
                sorted(sample.examples() + [(f"n {n}", "spam") for n in range(70)], key=lambda pair: pair[1])
            )
            client.classify_many([spamd.Message("a", id="a"), "b"])
        daemon.http.post("/v1/classify", json={"text": "c", "id": "c"})
        own.ask(FEEDBACK, id="unknown", label="spam")
        export = cli("export", "-", url=url).stdout_bytes
        for command in (
            "status",
            "top",
            "examples",
            "rejects --resend",
            "forget --since 1h -y",
            "import - -y",
            "rebuild",
            "check",
            "reset -y",
        ):
            cli(*command.split(), url=url, input=export)
        wait_for(lambda: own.client.xlen(VERDICTS) == 1 and not own.client.exists("spamd:ids"))
        daemon.stop()
        assert {each["object"] for each in own.client.acl_log(100)} <= {"client|setinfo", "client"}
