"""A small job interprets the inner loops. What it counted, a compiled process must be able to subtract."""

import json
import math
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np

import spamd
from benchmarks import fuzz
from spamd.compiled.interpreted import Interpreted
from spamd.engine import warm_up
from spamd.features.tokenizer import HEAD, TAIL
from tests.test_same_features import CHARSETS, HTML, MAILS, TEXTS, VALUES

PAGES = [*HTML, fuzz.HTML.decode(), fuzz.STYLED.decode(), "&#99999999999999999999999;&#xFFFFFFFFF;&NotEqualTilde;&ampx"]
PAGES += ["<style>/* { */ <!-- .a { display: /**/ none } --></style><p class=a>a</p>b"]
WORDS = " ".join([text for text in TEXTS if len(text) < 200] + [text for _, text in CHARSETS.values()]).split(" ")
WORDS += ["ᗯIᑎ ᗰOᑎEY ᑎOᗯ", "ƒяєє мσηєу ησω", "千尺乇乇 爪ㄖ几乇ㄚ", "\U0010ffff\ud800"]


def python(code, **env):
    command = [sys.executable, "-W", "error", "-c", code]
    done = subprocess.run(command, env=os.environ | env, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def messages(chance):
    def spliced(sources):
        cuts = [(each, chance.randrange(len(each))) for each in chance.choices(sources, k=4)]
        return sources[0][:0].join(each[start : start + 80] for each, start in cuts)

    mails = [mail for mail in MAILS if len(mail) < 1000] + [fuzz.MAIL, fuzz.PHISHING]
    pages = PAGES + [spliced(PAGES) for _ in range(25)]
    yield from [*mails, *(spliced(mails) for _ in range(10)), VALUES, spamd.Message("hello", author="ann")]
    yield from (b"From: a@b.example\nContent-Type: text/html\n\n" + page.encode() for page in pages)
    yield from (" ".join(chance.choices(WORDS, k=chance.randint(1, 12))) for _ in range(40))
    yield from (
        chr(code) + "".join(chr(code + chance.randrange(80)) for _ in range(9)) for code in range(0, 2**17, 4000)
    )


def learn_and_classify(url, given, chance):
    with spamd.Filter(url, preload=False) as spam_filter:
        pairs = [(each, chance.choice(["spam", "normal"])) for each in given]
        spam_filter.learn_many(pairs[5:])
        for message, label in [*pairs[:5], (given[5], "spam"), (given[5], "normal")]:
            spam_filter.learn(message, label)
        spam_filter.forget(given[0])
        spam_filter.classify_many(given[::2], explain=True)


def run_every_loop(url):
    from tests.both_ways import compare_from_now_on

    not_run, chance = compare_from_now_on(), random.Random(1)
    warm_up.TEXT_CHARACTERS = HEAD + TAIL + 100  # its long text need be no longer
    warm_up.warm_up()
    learn_and_classify(url, list(messages(chance)), chance)
    assert not not_run, f"Add a message that reaches {sorted(not_run)}, or call it in warm_up."


def test_every_loop_gives_the_same_in_both_ways(server):
    python(f"from tests.test_interpreted import run_every_loop; run_every_loop({server.url!r})")


def test_one_message_needs_no_numba_and_a_compiled_process_agrees(server, taught, tmp_path):
    mail = b"Subject: win\nContent-Type: text/html\n\n" + fuzz.STYLED
    (tmp_path / "mail").write_bytes(mail)
    before = taught.classify(mail, explain=True)
    done = python(
        f"""
import atexit, sys, spamd.cli
atexit.register(lambda: print(sorted({{"numba", "structlog"}} & sys.modules.keys())))
spamd.cli.main(["learn", "spam", "--mail", {str(tmp_path / "mail")!r}], standalone_mode=False)
spamd.cli.main(["classify", "--json", "--mail", {str(tmp_path / "mail")!r}])""",
        SPAMD_REDIS_URL=server.url,
    )
    _, verdict, imported = done.stdout.splitlines()
    assert (imported, done.stderr) == ("[]", "")
    assert json.loads(verdict)["score"] == taught.classify(mail).score != before.score
    assert taught.forget(mail) == "forgotten"
    assert taught.classify(mail, explain=True) == before


JOB = """
import os, numpy as np, spamd.cli, spamd.compiled
spamd.compiled._SECONDS = 0.02
@spamd.compiled.compiled
def total(numbers):
    found = 0
    for at in range(min(len(numbers), 1000)):
        found += numbers[at]
    return found
@spamd.cli.main.command()
def job():
    for sizes in eval(os.environ["SIZES"]):
        print(max(total(np.ones(size)) for size in sizes), type(total).__name__)
spamd.cli.main(["job"])
"""


def test_a_large_job_or_many_small_ones_turn_to_compiled_code_and_sooner_if_it_is_cached(tmp_path):
    def run(sizes):
        code = f"import sys; sys.path.append({str(tmp_path)!r}); import job"
        done = python(code, NUMBA_CACHE_DIR=str(tmp_path), SIZES=sizes)
        return done.stdout.split(), done.stderr.count("compiling")

    (tmp_path / "job.py").write_text(JOB)
    assert run("[100_000], [1000] * 20_000") == (["1000.0", "_Loop", "1000.0", "CPUDispatcher"], 1)
    assert run("[3], [100_000]") == (["3.0", "_Loop", "1000.0", "CPUDispatcher"], 0)


def test_narrow_numbers_are_widened_and_cut_as_numba_does():
    def loop(small, byte, flags):
        small[1] = small[0] + 1
        sums = small[0] * 4, byte[0] + 256, byte[0] & ~1, flags[0] + flags[1], byte[:1].sum()
        return *sums, small[1], np.uint32(byte[0] - 256), np.uint64(-1) * np.uint64(2), math.log(byte[1])

    found = Interpreted(loop)(np.array([2**31 - 1, 0], np.int32), np.array([255, 0], np.uint8), np.ones(2, np.bool_))
    assert found == (2**33 - 4, 511, 254, 2, 255, -(2**31), 2**32 - 1, 2**64 - 2, -math.inf)
