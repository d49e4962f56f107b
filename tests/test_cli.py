import json
import subprocess
import sys

import pytest

from spamd.cli import main
from tests.rig import MESSAGES, SPAMD, free_port, wait_for


def test_learn_classify_forget(server, taught, cli):
    before = server.counts()
    assert cli("learn", "spam", "zorp blat", "--id", "z").output == f"learned: model default on {server.url}\n"
    assert json.loads(cli("classify", "zorp blat", "--json").output)["score"] == taught.classify("zorp blat").score
    assert json.loads(cli("forget", "--id", "z", "--json").output)["outcome"] == "forgotten"
    assert server.counts() == before


def test_a_message_can_come_from_standard_input(taught, cli):
    mail = b"Subject: prize\n\nfree cash"
    assert (
        json.loads(cli("classify", "--mail", "-", "--json", input=mail).output)["score"] == taught.classify(mail).score
    )
    assert json.loads(cli("classify", "-", "--json", input="hi\n").output)["score"] == taught.classify("hi").score


def test_exit_codes(taught, cli):
    cli("classify", "--check", "Claim your FREE $500 prize now at www.gifts.example", code=1)
    cli("classify", "--check", "see you at lunch")
    cli("classify", code=2)
    assert "eggs" in cli("learn", "eggs", "a", code=65).output
    assert "--features" in cli("classify", "--features", "{", code=65).output
    assert "127.0.0.1" in cli("classify", "a", url=f"redis://127.0.0.1:{free_port()}", code=69).output
    assert "missing.toml" in cli("status", "--config", "missing.toml", code=78).output


def test_users_text_cannot_steer_the_terminal(cli, tmp_path):
    (tmp_path / "config/spamd/spamd.toml").write_text('[models.default]\nestimator = "presence"')
    cli("learn", "spam", "\x1b]0;title\x07")
    cli("learn", "normal", "b")
    assert "\\x1b]0;title\\x07" in cli("classify", "--explain", "\x1b]0;title\x07").output


def test_status_says_what_is_missing(server, spam_filter, cli, start):
    server.add(MESSAGES, text="waiting")
    status = json.loads(cli("status", "--json").output)
    assert status["backlog"]["messages"]["entries"] == 1
    assert "No worker is running" in status["problems"][0]
    assert "no example of spam or normal" in cli("status", "--check", code=1).output
    spam_filter.learn_many([(f"offer {n}", "spam") for n in range(300)] + [("hi", "normal"), ("bye", "normal")])
    start(workers=2)
    wait_for(lambda: len(json.loads(cli("status", "--json").output)["workers"]) == 2)
    server.drain()
    status = json.loads(cli("status", "--json").output)
    assert status["backlog"]["messages"]["entries"] == 0
    assert status["models"]["default"]["examples"] == {"spam": 300, "normal": 2}
    assert any("only 2 normal examples" in problem for problem in status["problems"])


@pytest.mark.parametrize("name", main.commands)
def test_every_command_has_help(cli, name):
    assert main.commands[name].help.split()[0] in cli(name, "--help").output


def test_help_loads_no_heavy_library():
    check = "import sys, spamd.cli; sys.exit(bool({'numpy', 'redis', 'structlog'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_shell_completion(cli, monkeypatch):
    assert "_SPAMD_COMPLETE" in cli("completion", "bash").output
    for name, value in {"_SPAMD_COMPLETE": "bash_complete", "COMP_WORDS": "spamd cla", "COMP_CWORD": "1"}.items():
        monkeypatch.setenv(name, value)
    assert "classify" in subprocess.run(SPAMD, capture_output=True, text=True).stdout


def test_the_demo_shows_a_correction_and_the_changed_verdict(tmp_path):
    lines = subprocess.run([*SPAMD, "demo"], capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line.split()[0] for line in lines if "saw your photos" in line] == ["normal", "spam"]
    assert not (tmp_path / "state").exists()
