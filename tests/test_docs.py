"""The manual's examples run, and its links lead somewhere."""

import gzip
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from spamd import sample
from tests.rig import ROOT, VERDICTS
from tests.test_spamc import NORMAL, SPAM

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# CI runs these itself, or they change the machine, or they measure for minutes.
ELSEWHERE = re.compile(r"^(make|pip|python3? -m|apt-get|install|ln|systemctl|useradd|sed -i) .*", re.M)


def examples(page):
    blocks = re.findall(r"^```(sh|python|redis|toml)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [(language, code) for language, code in blocks if ELSEWHERE.sub("", code).strip()]


@pytest.fixture
def home(tmp_path):
    """The files that the examples speak of."""
    rows = "".join(f"{label}\t{text}\n" for text, label in sample.examples())
    files = {
        "comments.csv": f"label\ttext\n{rows}".encode(),
        "new.csv": b"text\nhello there\nwin a prize\n",
        "mushrooms.csv": b"class,odor,habitat\ne,n,d\np,f,g\ne,a,d\np,f,d\n",
        "mail.eml": SPAM,
        "spam.mbox.gz": gzip.compress(b"From a@example.org Sat Jan  2 10:00:00 2027\n" + SPAM),
        "Maildir/cur/1": NORMAL,
        "Maildir/new/2": NORMAL + b"again",
        "Maildir/.Junk/cur/1": SPAM + b"junk",
        "Maildir/.Junk/new/2": SPAM + b"more junk",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_every_example_runs(page, server, taught, listening, home):
    daemon = listening("", "--allow-tell")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "SPAMD_REDIS_URL": server.url, "SPAMD_HTTP_TOKEN": "t0ken", "no_proxy": "*"}
    for language, code in examples(page):
        if language == "redis":
            for line in code.splitlines():
                server.client.execute_command(*shlex.split(line))
                server.drain()
            continue
        code = code.replace("1783", str(daemon.spamc_port)).replace("8783", str(daemon.http_port)).replace("~/", "./")
        if language == "toml":
            (home / "example.toml").write_text(code)
            code = "python -c \"import pathlib, spamd.settings as s; s.load(pathlib.Path('example.toml'))\""
        code = re.sub(r"^spamd run\b", "timeout --preserve-status 3 spamd run", ELSEWHERE.sub("", code), flags=re.M)
        command = ["python", "-c", code] if language == "python" else ["bash", "-eo", "pipefail", "-c", code]
        done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, errors="replace", timeout=120)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        if "xreadgroup" in code:
            assert done.stdout == "hide comment-17\n"
            assert server.client.xpending(VERDICTS, "app")["pending"] == 0
    server.drain()
    assert not server.entries("spamd:rejects")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
