"""Is anything lost or doubled under faults? python -m benchmarks.chaos

The seed fixes the traffic and the order of the faults. Where each one strikes depends on timing too.
"""

import argparse
import os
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
from spamd import SpamdError
from tests.rig import ROOT

MESSAGES_A_SECOND = 800
USUAL_SHARES = {"one-server": 0.9, "private": 0.1}
SAFEGUARDS = {
    "pending-check": (
        "store/lua/publish.lua",
        "call('XACK', source, GROUP, entry) == 0",
        "call('XACK', source, GROUP, entry) == 2",
    ),
    "relayed": ("store/lua/decide.lua", "if last and not is_before(last, ARGV[2]) then return 0 end", ""),
    "receipts": ("engine/learn/receipts.py", "entry_order(each.entry) <= self._last", "False"),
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
            assert chosen, f"no kind of fault in {deployment} has {only!r} in its name: choose a --deployment"
            sending, stuck = pool.submit(send, traffic, enough, getattr(deployed, "rush", threading.Event())), {}
            try:
                for kind, cause, chance in shuffled_rounds(chosen, seed):
                    if sending.done() or (traffic.messages >= messages and struck.total() >= faults):
                        break
                    struck[kind] += bool(cause(chance))
                    time.sleep(chance.uniform(0, 0.05))
            except (AssertionError, SpamdError) as error:
                stuck = {f"stuck after {kind}: {error}": 1}
            finally:
                enough.set()
                deployed.heal()
            sending.result()
            traffic.drain(50)  # replies expire after a minute
            damage = traffic.damage() | {"unexpected errors": len(deployed.daemon.logged("unexpected error"))}
            return Result(traffic.messages, traffic.labels, struck, damage | stuck)


def send(traffic, enough, rush):
    while not enough.is_set():
        due = time.monotonic() + BATCH_MESSAGES / MESSAGES_A_SECOND
        traffic.send_batch()
        rush.wait(due - time.monotonic())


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
    parser.add_argument("--faults", type=int, default=1000, help="at least this many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deployment", choices=DEPLOYMENTS, help="by default one-server, and then private")
    parser.add_argument("--only", default="", metavar="WORD", help="only the kinds of fault with this in their name")
    parser.add_argument("--without", choices=SAFEGUARDS, help="remove a safeguard from a copy, to see the run fail")
    options, failed = vars(parser.parse_args()), False
    for name in [name for name in os.environ if name.startswith("SPAMD_")]:
        del os.environ[name]  # they could lead the private deployment to a server that is in use
    for name, share in ({options["deployment"]: 1} if options["deployment"] else USUAL_SHARES).items():
        amounts = {amount: round(share * options[amount]) for amount in ("messages", "faults")}
        began, result = time.monotonic(), run(**options | amounts | {"deployment": name})
        print(f"{name}: {result.messages:,} messages and {result.labels:,} labels in {time.monotonic() - began:.0f} s")
        print(f"{result.faults.total()} faults:", ", ".join(f"{n} {kind}" for kind, n in result.faults.most_common()))
        for damage, count in result.damage.items():
            print(f"{count:8,} {damage}", flush=True)
        failed |= any(result.damage.values())
    print("FAILED" if failed else "passed")
    return failed


if __name__ == "__main__":
    sys.exit(main())
