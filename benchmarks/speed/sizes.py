"""What happens when things get large: the model, the files, the shards, the users, the retained messages."""

import os
import random
import statistics
import time
import zlib
from pathlib import Path

import psutil

import spamd
from benchmarks.speed import corpus, load
from benchmarks.speed.one_off import one_off
from benchmarks.speed.tools import command, distinct, tools, write_json_lines
from tests.rig import MESSAGES, Daemon, Server
from tests.topologies import Cluster


def _teach(url, count=20_000):
    with spamd.Filter(url) as spam_filter:
        spam_filter.learn_many(corpus.generated("text", count))


def _rate(server, daemon, streams):
    """The best of three."""
    return len(streams[MESSAGES]) / min(load.drain(server.client, daemon, streams) for _ in range(3))


def _megabytes(process):
    """The most that it ever held."""
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def large_model(folder, features=10_000_000):
    """The extra counts are written straight into Redis, and a tenth of the traffic's words are among them."""
    chance = random.Random(2)
    pairs = [
        (f"{text} x{chance.randrange(features):x}y", label) for text, label in corpus.generated("text", 40_000, seed=2)
    ]
    with Server(folder) as server:
        _teach(server.url)
        with Daemon(server.url, folder).ready() as daemon:
            small = _rate(server, daemon, load.messages(pairs))
        fill = "for n = ARGV[1], ARGV[1] + 99999 do redis.call('HSET', KEYS[1], string.format('x%xy', n), 1) end"
        for start in range(0, features, 100_000):
            server.client.eval(
                fill, 1, f"spamd:model:{{default}}:counts:{('spam', 'normal')[start // 100_000 % 2]}", start
            )
        began = time.perf_counter()
        with Daemon(server.url, folder).ready() as daemon:
            result = {
                "ready s": time.perf_counter() - began,
                "share of the small model's speed": _rate(server, daemon, load.messages(pairs)) / small,
            }
            result["worker MB"] = _megabytes(daemon.children()[0])
        return result | {"spamd classify s": min(command(server, "classify", pairs[0][0]) for _ in range(3))}


def others(folder, count=200_000):
    """``eval`` less its start-up, and the daemon."""
    result = {"--help s": min(command(None, "--help") for _ in range(5))}
    pairs, rows = distinct("text", count), Path(folder, "rows.jsonl")
    with Server(folder) as server:
        start_up = min(command(server, "check") for _ in range(3))
        for size in (count // 200, count // 20):
            write_json_lines(rows, pairs[:size])
            result[f"eval {size:,} s"] = command(server, "eval", rows) - start_up
        server.client.flushall()
        with Daemon(server.url, folder, workers=min(os.cpu_count(), 4)).ready() as daemon:
            result[f"the stream learns {count:,} s"] = load.drain(server.client, daemon, load.feedback(pairs))
            time.sleep(2)
            processes = [psutil.Process(daemon.process.pid), *daemon.children()]
            before = sum(map(_cpu_seconds, processes))
            time.sleep(10)
            return result | {"idle % of a core": 10 * (sum(map(_cpu_seconds, processes)) - before)}


def _cpu_seconds(process):
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9


def shards(folder, count=200_000):
    """Eight partitions on 1, 2 and 4 shards: each shard's share of the messages, and its CPU time for each."""
    streams, result = {}, {}
    for entry in load.messages(corpus.generated("text", count, seed=3))[MESSAGES]:
        streams.setdefault(f"spamd:{{{zlib.crc32(entry['id'].encode()) % 8}}}:messages", []).append(entry)
    for size in (1, 2, 4):
        Path(folder, str(size)).mkdir()
        with (
            Cluster(Path(folder, str(size)), size) as cluster,
            Daemon(cluster.url, folder, "partitions = 8").ready() as daemon,
        ):
            _teach(cluster.url)
            time.sleep(1.5)
            marks = []

            def mark(cluster=cluster, marks=marks):
                marks.append([_cpu_seconds(shard.process) for shard in cluster.shards])

            mark()
            load.drain(cluster.client, daemon, streams, filled=mark)
            mark()
            own = [
                sum(
                    len(entries)
                    for stream, entries in streams.items()
                    if cluster.owner(cluster.client.keyslot(stream)) is shard
                )
                for shard in cluster.shards
            ]
            result[f"{size}: share of even"] = [each * size / count for each in own]
            for name, before, after in (("producing", *marks[:2]), ("working", *marks[1:])):
                result[f"{size}: µs a message, {name}"] = [
                    1e6 * (b - a) / n for a, b, n in zip(before, after, own, strict=True)
                ]
    return result


def recipients(folder, users=100_000):
    """One worker. Of the messages, a share has a recipient with labels, and as many more one without."""
    pool, chance = corpus.generated("text", 100_000, seed=4), random.Random(4)
    with Server(folder) as server:
        _teach(server.url)
        with Daemon(server.url, folder).ready() as daemon:
            began = time.perf_counter()
            for first in range(0, users, 10_000):
                lessons = load.feedback(chance.choices(pool, k=10 * min(10_000, users - first)))
                for n, entry in enumerate(*lessons.values()):
                    entry["recipient"] = f"user{first + n // 10}"
                load.drain(server.client, daemon, lessons)
            result = {"labels /s, with producing": 10 * users / (time.perf_counter() - began)}
            plain = load.messages(pool[:30_000])
            for share in (0.1, 0.25, 0.5, 1):
                mixed = [
                    entry
                    | (
                        {"recipient": f"user{chance.randrange(users) + users * (roll > share)}"}
                        if (roll := chance.random()) < 2 * share
                        else {}
                    )
                    for entry in plain[MESSAGES]
                ]
                result[f"speed with {share:.0%} personal"] = statistics.median(  # in turn, since the machine drifts
                    load.drain(server.client, daemon, plain) / load.drain(server.client, daemon, {MESSAGES: mixed})
                    for _ in range(9)
                )
            used = sum(
                server.client.memory_usage(key, samples=0)
                for key in server.client.keys("spamd:user:{default:user1[0-9]}:*")
            )
            return result | {"worker MB": _megabytes(daemon.children()[0]), "Redis kB a user": used / 10_000}


ALL = {each.__name__.replace("_", "-"): each for each in (large_model, tools, others, one_off, shards, recipients)}
