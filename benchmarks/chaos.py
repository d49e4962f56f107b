"""Is anything lost or doubled under faults? python -m benchmarks.chaos

The seed fixes the traffic and the order of the faults. Where each one strikes depends on timing too.
"""

import argparse
import random
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.chaos_deployments import DEPLOYMENTS
from benchmarks.chaos_traffic import BATCH_MESSAGES, Traffic
from tests.rig import ROOT

MESSAGES_A_SECOND = 2500
SAFEGUARDS = {
    "pending-check": (
        "store/lua/publish.lua",
        "call('XACK', source, GROUP, entry) == 0",
        "call('XACK', source, GROUP, entry) == 2",
    ),
    "receipts": ("engine/receipts.py", "entry_order(lesson.entry) <= self._last", "False"),
}
"""For each: a file, and the replacement in it that removes the safeguard."""


class Result(NamedTuple):
    messages: int
    labels: int
    faults: Counter
    damage: dict


def run(messages, faults, *, seed=0, deployment="one-server", only="", without=None):
    """Traffic and faults both go on until there has been enough of each."""
    with tempfile.TemporaryDirectory() as folder:
        launch = copy_without(without, Path(folder)) if without else {}
        with DEPLOYMENTS[deployment](folder, **launch) as deployed, ThreadPoolExecutor(1) as pool:
            traffic, struck, enough = Traffic(deployed, seed), Counter(), threading.Event()
            chosen = [(kind, cause) for kind, cause in deployed.faults() if only in kind]
            assert chosen, f"no kind of fault has {only!r} in its name"
            sending = pool.submit(send, traffic, enough)
            try:
                for kind, cause, chance in shuffled_rounds(chosen, seed):
                    if sending.done() or (traffic.messages >= messages and struck.total() >= faults):
                        break
                    struck[kind] += bool(cause(chance))
                    time.sleep(chance.uniform(0, 0.2))
            finally:
                enough.set()
                deployed.heal()
            sending.result()
            traffic.drain(50)  # replies expire after a minute
            damage = traffic.damage() | {"unexpected errors": len(deployed.daemon.logged("unexpected error"))}
            return Result(traffic.messages, traffic.labels, struck, damage)


def send(traffic, enough):
    began = time.monotonic()
    while not enough.wait(began + (traffic.messages + BATCH_MESSAGES) / MESSAGES_A_SECOND - time.monotonic()):
        traffic.send_batch()


def shuffled_rounds(faults, seed):
    """Each fault once in every round, so that a short run meets them all."""
    chance = random.Random(seed)
    while True:
        for kind, cause in chance.sample(faults, len(faults)):
            yield kind, cause, random.Random(chance.random())


def copy_without(safeguard, folder):
    """How to launch a copy of spamd that lacks a safeguard."""
    name, old, new = SAFEGUARDS[safeguard]
    file = shutil.copytree(ROOT / "spamd", folder / "spamd") / name  # keeps the times that Numba's cache goes by
    assert file.read_text().count(old) == 1, f"{name} has changed: update SAFEGUARDS"
    file.write_text(file.read_text().replace(old, new))
    return {"command": [sys.executable, "-P", "-m", "spamd"], "env": {"PYTHONPATH": str(folder)}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=200_000, help="at least this many, and a tenth as many labels")
    parser.add_argument("--faults", type=int, default=100, help="at least this many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deployment", choices=DEPLOYMENTS, default="one-server")
    parser.add_argument("--only", default="", metavar="WORD", help="only the kinds of fault with this in their name")
    parser.add_argument("--without", choices=SAFEGUARDS, help="remove a safeguard from a copy, to see the run fail")
    began, result = time.monotonic(), run(**vars(parser.parse_args()))
    print(f"{result.messages:,} messages and {result.labels:,} labels in {time.monotonic() - began:.0f} s")
    print(f"{result.faults.total()} faults:", ", ".join(f"{n} {kind}" for kind, n in result.faults.most_common()))
    for name, count in result.damage.items():
        print(f"{count:8,} {name}")
    print("FAILED" if any(result.damage.values()) else "passed")
    return any(result.damage.values())


if __name__ == "__main__":
    sys.exit(main())
