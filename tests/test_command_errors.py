import os
import subprocess

import pytest
from click.testing import CliRunner

import spamd
from spamd.cli import main
from tests.rig import SPAMD

NAME = "missing\x1b]0;title\x07\x9b2J/x"


@pytest.mark.parametrize(
    "line",
    [
        *["train {}", "eval {}", "demo {}", "import {}", "export {}", "classify --file {}", "classify --mail {}"],
        *["learn spam --mail {}", "forget --mail {}", "status --config {}", "run --config {}"],
        *["status {}", "classify a {}", "train --{}", "--{}", "{}", "train --format {} a", "examples --since {}"],
    ],
)
def test_a_name_with_escape_codes_stays_text(server, line):
    arguments = [word.format(NAME) for word in line.split()]
    env = {"SPAMD_REDIS_URL": server.url}
    result = CliRunner().invoke(main, arguments, env=env, color=True, catch_exceptions=False)
    assert result.exit_code in (2, 65, 70, 74, 78)
    assert result.output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("error", "code"), [(EOFError, 70), (MemoryError, 70), (KeyError, 70), (OSError, 74), (KeyboardInterrupt, 130)]
)
def test_a_crash_is_not_sure_spam(cli, monkeypatch, error, code):
    def crash(*_, **__):
        raise error(NAME)

    monkeypatch.setattr(spamd.Filter, "classify", crash)
    assert cli("classify", "--check", "hello", code=code).output.replace("\n", "").isprintable()


def test_output_that_cannot_be_written_is_not_sure_spam(server):
    command = [*SPAMD, "classify", "--check", "hello", "--redis", server.url]
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed, open("/dev/full", "wb") as full:
        ended = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE)
        assert (ended.returncode, ended.stderr) == (141, b"")
        assert subprocess.run(command, stdout=full, stderr=full).returncode in (74, 120)  # Python's, for a last flush
