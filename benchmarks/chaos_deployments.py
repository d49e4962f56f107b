"""Deployments for the chaos run, and what can go wrong in them. They know nothing of the traffic.

A deployment is a context manager with:

    url, client   how to reach Redis; the client goes past any proxy
    partitions    the start of each partition's key names; partition_of(id) picks one
    daemon        a rig.Daemon
    faults()      pairs of a kind and a function of a Random, which causes one fault and gives whether it struck
    heal()        waits until no fault is left
    rush          optional: an Event that is set while entries should come as fast as they can
    confirm(add)  optional: has add(client) run until its writes are safe, and gives its result

A fault that the daemon does not get over raises an AssertionError or a SpamdError.
"""

import socket
import tempfile
import threading
import time
import zlib
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import psutil
import redis

import spamd
from benchmarks.chaos_workers import RECLAIM_SECONDS, WORKERS, WorkerFaults, killed
from spamd.store.redis.private import PrivateRedis
from tests.proxy import Proxy
from tests.rig import FEEDBACK, MESSAGES, VERDICTS, Daemon, Server, wait_for
from tests.topologies import Cluster, Sentinel

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")
BACKLOG_BYTES = 250_000


def for_a_while(condition, chance):
    with condition():
        time.sleep(chance.uniform(0.1, 0.3))
    return True


def step_clock(client, chance):
    """A clock that steps back leaves streams with ids ahead of it."""
    for stream in chance.sample([MESSAGES, FEEDBACK, VERDICTS], chance.randint(1, 3)):
        last = _order(client.xinfo_stream(stream)["last-generated-id"])[0]
        client.execute_command("XSETID", stream, max(last, int(time.time() * 1000)) + chance.choice([5000, 600_000]))
    return True


def is_finished_to(client, stream, last):
    (group,) = client.xinfo_groups(stream)
    oldest = client.xpending(stream, "spamd")["min"]
    return _order(group["last-delivered-id"]) >= _order(last) and not (oldest and _order(oldest) <= _order(last))


class OneAddress(ExitStack):
    """A proxy leads to the primary. The other server is the one that was demoted last."""

    partitions = ("spamd",)

    def __init__(self, folder, **launch):
        """``launch`` goes to the Daemon."""
        super().__init__()
        with ExitStack() as parts:
            options = (*DURABLE, "--repl-diskless-sync-delay", "0")
            self._server, self._other = (
                parts.enter_context(Server(tempfile.mkdtemp(dir=folder), *options)) for _ in range(2)
            )
            self._nowhere = parts.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()
            self._proxy = parts.enter_context(Proxy(self._server.port))
            config = f"reclaim_seconds = {RECLAIM_SECONDS}"
            self.daemon = parts.enter_context(Daemon(self.url, folder, config, workers=WORKERS, **launch)).ready()
            self._filter = parts.enter_context(spamd.Filter(self.url, preload=False))
            self.push(parts.pop_all())
        self._workers, self.rush = WorkerFaults(self.daemon, [self._proxy]), threading.Event()

    @property
    def url(self):
        return self._proxy.url

    @property
    def client(self):
        return self._server.client

    def partition_of(self, identity):
        return self.partitions[0]

    def faults(self):
        return [
            *self._workers.faults(),
            ("Redis killed", self._restart),
            ("Redis full", lambda chance: for_a_while(self._server.full, chance)),
            ("Redis full of a backlog", self._fill),
            ("Redis read-only", lambda chance: for_a_while(self._server.short_of_replicas, chance)),
            ("Redis read-only", lambda chance: for_a_while(self._server.demoted, chance)),
            ("primary demoted", self._demote),
            ("clock stepped", lambda chance: step_clock(self.client, chance)),
            ("scripts flushed", lambda _: self.client.script_flush()),
        ]

    def heal(self):
        self._workers.heal()

    def _restart(self, _):
        self._server.kill()
        self._server.start()
        return wait_for(self._server.is_loaded, 120)

    def _fill(self, _):
        """The limit stays until the backlog that reached it is finished."""

        def refusals():
            return self.client.info("errorstats").get("errorstat_OOM")

        before = refusals()
        with self._server.configured("maxmemory", self.client.info("memory")["used_memory"] + BACKLOG_BYTES):
            with self._workers.all_frozen():
                self.rush.set()
                wait_for(lambda: refusals() != before)
                self.rush.clear()
                ends = {each: self.client.xinfo_stream(each)["last-generated-id"] for each in (MESSAGES, FEEDBACK)}
            return wait_for(lambda: all(is_finished_to(self.client, *end) for end in ends.items()))

    def _demote(self, _):
        """A planned failover, which loses no write and closes no connection. Filter must follow it as well."""
        old, new = self._server, self._other

        def has_all_on_disk():
            info = new.client.info()
            return info["master_link_status"] == "up" and not (
                info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]
            )

        new.client.replicaof("127.0.0.1", old.port)
        wait_for(has_all_on_disk, 120)
        wait_for(lambda: old.client.info("replication")["slave0"]["state"] == "online")
        self._filter.learn("a probe", "spam")
        old.client.execute_command("FAILOVER")
        wait_for(lambda: old.client.info("replication")["master_failover_state"] == "no-failover")
        old.client.replicaof(*self._nowhere)
        self._server, self._other, self._proxy.target = new, old, ("127.0.0.1", new.port)
        assert self._filter.forget("a probe") == "forgotten"
        return True


class Private(ExitStack):
    """The daemon starts its own server, and must start it again."""

    partitions = ("spamd",)

    def __init__(self, folder, env=None, **launch):
        super().__init__()
        self._server = PrivateRedis(Path(folder, "spamd"))
        with ExitStack() as parts:
            parts.callback(self._server.stop)
            config, env = f"reclaim_seconds = {RECLAIM_SECONDS}", {"XDG_STATE_HOME": folder} | (env or {})
            self.daemon = parts.enter_context(Daemon(None, folder, config, workers=WORKERS, env=env, **launch)).ready()
            self.url = self._server.url
            self.client = parts.enter_context(redis.Redis.from_url(self.url, protocol=2))
            self.push(parts.pop_all())
        self._workers = WorkerFaults(self.daemon, [])

    def partition_of(self, identity):
        return self.partitions[0]

    def faults(self):
        return [
            *self._workers.faults(),
            ("socket deleted", partial(self._delete_socket, self._workers.kill)),  # its successor finds none
            ("socket deleted", partial(self._delete_socket, lambda _: self._server.start())),  # as any command does
            ("Redis killed", self._kill),
            ("clock stepped", lambda chance: step_clock(self.client, chance)),
        ]

    def heal(self):
        self._workers.heal()

    def _pid(self):
        """Of the server that a new connection reaches, once it has loaded its data."""
        with suppress(redis.RedisError), redis.Redis.from_url(self.url, protocol=2) as fresh:
            return fresh.ping() and fresh.info("server")["process_id"]
        return None

    def _delete_socket(self, then, chance):
        wait_for(self._pid)
        self._server.socket.unlink()
        then(chance)
        return wait_for(self._pid)

    def _kill(self, _):
        killed(psutil.Process(pid := wait_for(self._pid)))
        return wait_for(lambda: self._pid() not in (None, pid))


class ThreeShards(ExitStack):
    """Shards name each other by their own ports, so no proxy can stand before them."""

    partitions = tuple(f"spamd:{{{number}}}" for number in range(8))

    def __init__(self, folder, **launch):
        super().__init__()
        with ExitStack() as parts:
            self._cluster = parts.enter_context(Cluster(folder, 3, *DURABLE))
            config = f"reclaim_seconds = {RECLAIM_SECONDS}\npartitions = {len(self.partitions)}"
            self.daemon = parts.enter_context(
                Daemon(self._cluster.url, folder, config, workers=WORKERS, **launch)
            ).ready()
            self.push(parts.pop_all())
        self.url, self.client = self._cluster.url, self._cluster.client
        self._workers = WorkerFaults(self.daemon, [])

    def partition_of(self, identity):
        return self.partitions[zlib.crc32(identity.encode()) % len(self.partitions)]

    def faults(self):
        shards = self._cluster.shards
        return [
            *self._workers.faults(),
            ("slot moved", lambda chance: self._move(chance.choice(self.partitions))),
            ("slot moved", lambda _: self._move("spamd:model:{default}")),
            ("connection cut", lambda chance: chance.choice(shards).client.client_kill_filter(_type="normal")),
            ("scripts flushed", lambda chance: chance.choice(shards).client.script_flush()),
            ("Redis full", lambda chance: for_a_while(chance.choice(shards).full, chance)),
        ]

    def heal(self):
        self._workers.heal()

    def _move(self, key):
        self._cluster.move(key, meanwhile=lambda: time.sleep(0.02))
        return True


class UnderSentinel(ExitStack):
    """The producer waits for the replica, so every entry counts as one that reached it."""

    partitions = ("spamd",)

    def __init__(self, folder, **launch):
        super().__init__()
        with ExitStack() as parts:
            self._sentinel = parts.enter_context(Sentinel(folder))
            config = f"reclaim_seconds = {RECLAIM_SECONDS}"
            self.daemon = parts.enter_context(
                Daemon(self._sentinel.url, folder, config, workers=WORKERS, **launch)
            ).ready()
            self.push(parts.pop_all())
        self.url, self._workers = self._sentinel.url, WorkerFaults(self.daemon, [])

    @property
    def client(self):
        return self._sentinel.primary.client

    def partition_of(self, identity):
        return self.partitions[0]

    def confirm(self, add):
        """Add a batch, again if need be, until the replica has it too."""
        pipeline = self.client.pipeline(transaction=False)
        add(pipeline)
        added, _, replicas = pipeline.incr("spamd:chaos:waits").wait(1, 1000).execute()
        if not replicas:
            raise ConnectionError("the replica does not have it")
        return added

    def faults(self):
        return [
            *self._workers.faults(),
            ("failover", self._fail_over),
            ("scripts flushed", lambda _: self.client.script_flush()),
        ]

    def heal(self):
        self._workers.heal()

    def _fail_over(self, chance):
        # The replica is cut off first, so that the primary dies with writes of its own.
        primary, replica = self._sentinel.primary, psutil.Process(self._sentinel.replica.process.pid)
        replica.suspend()
        primary.client.client_kill_filter(_type="slave")
        time.sleep(chance.uniform(0.05, 0.2))
        psutil.Process(primary.process.pid).suspend()
        replica.resume()
        self._sentinel.fail_over()
        command = list(primary.command)
        primary.command += ["--replicaof", "127.0.0.1", str(self._sentinel.primary.port)]
        primary.start()
        primary.command = command
        return wait_for(self._sentinel.is_ready, 60)


DEPLOYMENTS = {"one-server": OneAddress, "private": Private, "cluster": ThreeShards, "sentinel": UnderSentinel}


def _order(entry):
    return tuple(map(int, entry.split(b"-")))
