"""Waves among ordinary traffic, and floods in none: python -m benchmarks.moderation FILE.jsonl.xz...

The model learns a corpus' first half. The second is the traffic.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import spamd
from benchmarks.accuracy import WAVES, load, wave
from spamd.admin.waiting import waiting_groups
from spamd.settings import Settings
from spamd.store.database import Database
from spamd.store.moderation.queue import Queue
from tests.rig import Daemon, Server, wait_for
from tests.topologies import Cluster

LINKS = ("", " https://{junk}.example/{junk}")


def settle(database, model="default"):
    """Until the queue has taken every verdict so far, and its decisions are in their streams."""
    store = database.model(model)

    def has_taken(partition):
        last = partition.redis.call("XREVRANGE", partition.keys.arrivals, "+", "-", "COUNT", 1)
        taken = Queue(store).state.get(b"arrived:" + partition.keys.arrivals.encode())
        return not last or last[0][0] == taken

    wait_for(lambda: all(map(has_taken, database.partitions.current)))
    wait_for(lambda: not store.redis.call("XLEN", store.keys.outbox))


def hidden(client, ids, seconds=1.0):
    """What a program that reads only verdicts and decisions hides."""
    for each in client.results("app", idle_seconds=seconds):
        (ids.add if each.is_sure_spam else ids.discard)(each.id)
    return ids


def clear_wave(url, others, template, size=2000, mutation=0.1, seed=0, name="wave", seconds=1.0):
    """One in three posts is of the wave. A moderator labels the largest groups, three at most."""
    chance, database = random.Random(seed), Database(Settings(redis_url=url))
    posts = [
        spamd.Message(m.text, id=f"{name}-{n}", author=f"{name}{n % 200}")
        for n, (m, _) in enumerate(wave(template, size, chance, mutation))
    ]
    usual = [
        spamd.Message(text, id=f"other-{name}-{n}", author=f"user{n}") for n, text in enumerate(others[: 2 * size])
    ]
    ids = {each.id for each in posts}

    def send(start, stop):
        mixed = posts[start:stop] + usual[2 * start : 2 * stop]
        verdicts = client.classify_many(chance.sample(mixed, len(mixed)))
        settle(database)
        return verdicts

    def groups():
        return [each for each in waiting_groups(database, ["default"], 0, 10**5).groups if each.id in ids]

    with spamd.Client(url) as client:
        verdicts = send(0, 50)
        early, caught = groups(), sum(each.is_sure_spam for each in verdicts if each.id in ids)
        verdicts += send(50, size)
        waiting, began, labels = groups(), time.monotonic(), 0
        while labels < 3 and (left := groups()):
            client.learn(spamd.Message(id=left[0].id), "spam", by="ann")
            labels += 1
        took, gone = time.monotonic() - began, hidden(client, set(), seconds)
    database.redis.close()
    by_words = {each.id for each in verdicts if each.is_sure_spam}
    return {
        "groups_by_50": len(early),
        "waiting_of_50": sum(each.size for each in early) + caught,
        "passed%": 100
        * sum(not each.unsure or each.reason == "flood" for each in verdicts if each.id in ids - by_words)
        / size,
        "groups": len(waiting),
        "labels": labels,
        "seconds": round(took, 2),
        "hidden%": 100 * len(gone & ids) / size,
        "others_hidden": len({each.id for each in usual} & gone - by_words),
    }


def replay(url, pairs):
    with spamd.Client(url) as client:
        verdicts = client.classify_many(spamd.Message(text, id=f"m{n}") for n, (text, _) in enumerate(pairs))
        settle(Database(Settings(redis_url=url)))
        flooded = {each.id for each in verdicts if each.reason == "flood"}
        flooded |= {
            each.id for each in client.results("app", idle_seconds=0.2) if getattr(each, "cause", "") == "flood"
        }
    normal = {f"m{n}" for n, (_, label) in enumerate(pairs) if label == "normal"}
    return {"normal_added_by_floods%": round(100 * len(flooded & normal) / len(normal), 2)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--cluster", action="store_true", help="on three shards")
    parser.add_argument("--mutation", type=float, default=0.1, help="the share of a wave's words that change")
    parser.add_argument("--waves", type=int, default=len(WAVES) * len(LINKS), help="how many of them")
    options = parser.parse_args()
    for path in options.files:
        pairs = load(path, 40_000)
        first, second = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
        others = [text for text, label in second if label == "normal"]
        for template in [None, *[each + link for each in WAVES for link in LINKS][: options.waves]]:
            with tempfile.TemporaryDirectory() as folder, (Cluster if options.cluster else Server)(folder) as server:
                with spamd.Filter(server.url) as own:
                    own.learn_many(first)
                with Daemon(server.url, folder, "partitions = 6" * options.cluster, workers=2).ready():
                    found = (
                        clear_wave(server.url, others, template, mutation=options.mutation)
                        if template
                        else replay(server.url, second)
                    )
                print(json.dumps({"corpus": path.name.partition(".")[0], **found}), flush=True)


if __name__ == "__main__":
    main()
