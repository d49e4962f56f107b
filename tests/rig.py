"""Real servers and real daemons on loopback, for the tests and the longer runs."""

import json
import lzma
import os
import shutil
import socket
import struct
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path

import psutil
import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.forked import Forked

ROOT = Path(__file__).parent.parent
CORPORA = ROOT.parent / "shared" / "corpora"
SPAMD = [sys.executable, "-m", "spamd"]
MESSAGES, FEEDBACK, VERDICTS, REJECTS = (f"spamd:{name}" for name in ("messages", "feedback", "verdicts", "rejects"))
DECISIONS = "spamd:decisions"
_tokens = count()


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def shared_file(name):
    if not (CORPORA / name).exists():
        pytest.skip("needs the public corpora in ../shared")
    return CORPORA / name


def corpus(name, limit=10_000):
    """Pairs of message and label."""
    with lzma.open(shared_file(f"{name}.jsonl.xz"), "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in islice(lines, limit)]
    return [
        (row["mail"].encode("latin-1") if "mail" in row else row.get("text", row.get("features")), row["label"])
        for row in rows
    ]


def program(name):
    if not (found := shutil.which(name)):
        pytest.skip(f"needs {name}")
    return found


def has_finished(client, stream):
    last = client.xrevrange(stream, count=1)
    groups = client.xinfo_groups(stream) if last else []
    return not last or any(
        group["name"] == b"spamd" and group["last-delivered-id"] == last[0][0] and not group["pending"]
        for group in groups
    )


class Server:
    """The redis-server or valkey-server on PATH, or the program that TEST_REDIS_SERVER names."""

    def __init__(self, folder, *options):
        self.port, self.folder = free_port(), folder
        self.url = f"redis://127.0.0.1:{self.port}/0"
        executable = os.environ.get("TEST_REDIS_SERVER") or shutil.which("redis-server") or "valkey-server"
        self.command = [executable, *options, "--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(folder)]
        self.command += ["--save", ""]
        self.client = redis.Redis("127.0.0.1", self.port, protocol=2, retry=Retry(NoBackoff(), 0), socket_timeout=60)
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        wait_for(self._listening)

    def is_loaded(self):
        return not self.client.info("persistence")["loading"]

    @contextmanager
    def configured(self, name, value):
        before = self.client.config_get(name)[name]
        self.client.config_set(name, value)
        try:
            yield
        finally:
            self.client.config_set(name, before)

    def full(self):
        return self.configured("maxmemory", 1)

    def short_of_replicas(self):
        return self.configured("min-replicas-to-write", 1)

    @contextmanager
    def demoted(self):
        """A read-only replica of a primary that never answers."""
        with socket.create_server(("127.0.0.1", 0)) as silent:
            self.client.replicaof(*silent.getsockname())
            try:
                yield
            finally:
                self.client.replicaof("NO", "ONE")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.connection_pool.disconnect()

    def _listening(self):
        assert self.process.poll() is None, "the server exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def add(self, stream, **fields):
        return self.client.xadd(stream, fields).decode()

    def add_many(self, stream, entries):
        pipeline = self.client.pipeline(transaction=False)
        for entry in entries:
            pipeline.xadd(stream, entry)
        return pipeline.execute()

    def ask(self, stream, **fields):
        token = f"t{os.getpid()}-{next(_tokens)}"
        self.add(stream, **fields, reply=token)
        found = self.client.xread({f"spamd:reply:{token}": 0}, block=30_000)
        assert found, "no reply"
        return _decoded(found[0][1][0][1])

    def entries(self, stream):
        return [_decoded(fields) for _, fields in self.client.xrange(stream)]

    def finished(self, stream):
        return has_finished(self.client, stream)

    def drain(self, seconds=30):
        wait_for(lambda: self.finished(MESSAGES) and self.finished(FEEDBACK), seconds)

    def counts(self, model="default"):
        """The named counts by column and name. Of the packed, whose keys have a salt, how many have each value."""
        base = f"spamd:model:{{{model}}}:"
        head = self.client.hget(f"{base}meta", "head")
        found = {
            key.decode().removeprefix(base): {name.decode(): int(n) for name, n in self.client.hgetall(key).items()}
            for key in self.client.keys(f"{base}counts:*")
        }
        found |= {column: Counter(counts.values()) for column, counts in self.packed(base).items()}
        return found if head == self.client.hget(f"{base}meta", "head") else self.counts(model)

    def packed(self, base="spamd:model:{default}:"):
        """By column and key."""
        parts, labels = self.client.hgetall(f"{base}packed"), self.client.hget(f"{base}meta", "packed_labels")
        sums, found = Counter(), {}
        for key, column, amount in struct.iter_unpack("<QBh", b"".join(parts[n] for n in parts if n[-1:].isdigit())):
            sums[column, key] += amount
        for (column, key), total in sums.items():
            if total:
                label = labels.decode().split("\n")[column % 128]
                found.setdefault(f"{('derived', 'surprise')[column // 128]}:{label}", {})[key] = total
        return found


class Daemon:
    def __init__(self, url, folder, config="", *options, workers=1, command=SPAMD, env=None):
        """With an empty ``command`` it is forked, which is quicker."""
        self.log_file = Path(folder, f"daemon-{next(_tokens)}.log")
        self.config = self.log_file.with_suffix(".toml")
        self.config.write_text(config)
        arguments = ["run", "--workers", str(workers), "--config", self.config, *options]
        arguments += ["--redis", url] if url else []
        launch = subprocess.Popen if command else Forked
        with self.log_file.open("w") as log:
            self.process = launch([*command, *arguments], stderr=log, env=os.environ | (env or {}))

    def ready(self):
        wait_for(lambda: self.process.poll() is not None or self.logged("ready"), 90)
        assert self.process.poll() is None, self.log_file.read_text()
        return self

    def logged(self, event):
        lines = self.log_file.read_text().split("\n")[:-1]
        return [record for record in map(json.loads, lines) if record["event"].startswith(event)]

    def children(self):
        return psutil.Process(self.process.pid).children()

    def stop(self):
        if self.process.poll() is None:
            for child in self.children():
                with suppress(psutil.NoSuchProcess):
                    child.resume()
            self.process.terminate()
        return self.process.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def _decoded(fields):
    return {name.decode(): value.decode(errors="surrogateescape") for name, value in fields.items()}
