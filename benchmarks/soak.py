"""Is memory flat under endless new words and ids? python -m benchmarks.soak [--seconds N]

Retention and the example limit are set to be reached within the first fifth of the run.
"""

import argparse
import random
import sys
import tempfile
import time
from itertools import count
from statistics import mean

from tests.rig import FEEDBACK, MESSAGES, REJECTS, Daemon, Server

MESSAGES_A_SECOND, LABELS_A_SECOND, TICKS_A_SECOND = 1500, 100, 10
FLAT = 0.03
"""The most that the last quarter's mean may lie above the third quarter's."""


def config(seconds):
    days = seconds / 20 / 86400
    retention = "".join(f"{name}_days = {days}\n" for name in ("messages", "feedback", "verdicts", "rejects"))
    return f"[retention]\n{retention}[models.default]\nmax_examples = {seconds * LABELS_A_SECOND // 20}\n"


def send_one_tick(server, chance, ids):
    def text():
        common = [f"word{chance.randrange(500)}" for _ in range(8)]
        return " ".join(common + ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=8)) for _ in range(4)])

    messages = [
        {"id": f"m{next(ids)}", "text": text(), "author": f"a{next(ids)}"}
        for _ in range(MESSAGES_A_SECOND // TICKS_A_SECOND)
    ]
    messages[0]["text"] = " ".join(
        random.Random(int(time.time()) // 5).choices(["ab", "cd", "ef", "gh", "ij", "kl"], k=12)
    )  # floods
    labels = [
        {"id": message["id"], "label": chance.choice(["spam", "normal"])} | (message if number % 2 else {})
        for number, message in enumerate(chance.sample(messages, LABELS_A_SECOND // TICKS_A_SECOND))
    ]
    server.add_many(MESSAGES, [*messages, {"id": f"bad{next(ids)}"}])
    server.add_many(FEEDBACK, labels)


def megabytes(server, workers):
    used = {f"worker {number} RSS": worker.memory_info().rss for number, worker in enumerate(workers, 1)}
    return {
        name: size / 1e6 for name, size in {"Redis used_memory": server.client.info()["used_memory"], **used}.items()
    }


def soak(seconds):
    """The memory in use at each second."""
    chance, ids, samples = random.Random(0), count(), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder) as server,
        Daemon(server.url, folder, config(seconds), workers=2) as daemon,
    ):
        workers, began = daemon.ready().children(), time.monotonic()
        for tick in range(seconds * TICKS_A_SECOND):
            time.sleep(max(began + tick / TICKS_A_SECOND - time.monotonic(), 0))
            send_one_tick(server, chance, ids)
            if tick % TICKS_A_SECOND == 0:
                samples.append(megabytes(server, workers))
            if tick % (30 * TICKS_A_SECOND) == 0:
                sizes = (f"{name} {size:.1f} MB" for name, size in samples[-1].items())
                print(f"{tick // TICKS_A_SECOND:4} s", *sizes, sep="   ", flush=True)
        server.drain()
        assert all(reject["id"].startswith("bad") for reject in server.entries(REJECTS)), "a good entry was rejected"
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    seconds = parser.parse_args().seconds
    samples, growths = soak(seconds), []
    print(f"{seconds * MESSAGES_A_SECOND:,} messages and {seconds * LABELS_A_SECOND:,} labels")
    for name in samples[0]:
        half = [sample[name] for sample in samples[seconds // 2 :]]
        third, last = mean(half[: len(half) // 2]), mean(half[len(half) // 2 :])
        growths.append(last / third - 1)
        verdict = "flat" if growths[-1] <= FLAT else "GROWING"
        print(f"{name}: {third:.1f} MB in the third quarter, {last:.1f} MB in the last ({growths[-1]:+.1%}): {verdict}")
    return max(growths) > FLAT


if __name__ == "__main__":
    sys.exit(main())
