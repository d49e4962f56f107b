"""One command for one message, from its start to its end."""

import os
import resource
import subprocess
from pathlib import Path

import spamd
from benchmarks.speed import corpus, load
from tests.rig import SPAMD, Server

_RUNS = 5


def one_off(folder):
    """Milliseconds on the clock and of CPU, the best of five. After an install, Numba's cache is empty."""
    mails = [mail for mail, _ in corpus.generated("mail", 100, seed=5)]
    result, bodies = {}, {"text": [corpus.generated("text", 1, seed=5)[0][0]]}
    for name, is_html in ("mail", False), ("HTML mail", True):
        own = sorted((mail for mail in mails if (b"text/html" in mail) == is_html), key=len)
        Path(folder, name).write_bytes(own[len(own) // 2])
        bodies[name] = ["--mail", Path(folder, name)]
    with Server(folder) as server:
        with spamd.Filter(server.url) as spam_filter:
            spam_filter.learn_many(corpus.generated("text", 2000) + corpus.generated("mail", 500))
        for name, body in bodies.items():
            for state in "warm", "first after install":
                for run in range(_RUNS):
                    for command in ["classify"], ["learn", "spam"], ["forget"]:
                        empty = {"NUMBA_CACHE_DIR": f"{folder}/{name}-{run}-{command[0]}"} if state != "warm" else {}
                        took = _timed([*SPAMD, *command, *body, "--redis", server.url], os.environ | empty)
                        title = f"{command[0]} {name}, {state}"
                        result[title] = list(map(min, took, result.get(title, took)))
    return result


def _timed(command, env):
    before = _children_cpu()
    seconds = load.seconds(lambda: subprocess.run(command, env=env, check=True, capture_output=True))
    return [1000 * seconds, 1000 * (_children_cpu() - before)]


def _children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
