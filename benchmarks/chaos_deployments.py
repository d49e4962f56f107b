"""Deployments for the chaos run, and what can go wrong in them. They know nothing of the traffic.

A deployment is a context manager with:

    url, client   how to reach Redis, past any proxy
    partitions    the start of each partition's key names; partition_of(id) picks one
    daemon        a rig.Daemon
    faults()      pairs of a kind and a function of a Random, which causes one fault and gives whether it struck
    heal()        waits until no fault is left
    confirm(add)  optional: has add(client) run until its writes are safe
"""

import threading
import time
import zlib
from contextlib import ExitStack, suppress
from functools import partial

import psutil

from tests.proxy import STEPS, Proxy, Trap
from tests.rig import Daemon, Server, wait_for
from tests.topologies import Cluster, Sentinel

WORKERS = 3
RECLAIM_SECONDS = 0.5
FROZEN_SECONDS = RECLAIM_SECONDS + 1.5  # workers look for idle entries once a second
DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


class WorkerFaults:
    """Faults of the workers and of their connections, at any moment or at a chosen step."""

    def __init__(self, daemon, proxies):
        self._daemon, self._proxies = daemon, proxies
        self._frozen = threading.Semaphore(WORKERS - 1)  # one is left to take over

    def faults(self):
        at_steps = [
            *(("connection cut", partial(self._cut, step)) for step in STEPS),
            *(("worker killed", partial(self._kill_after, step)) for step in ("publish", "commit")),
            *(("worker frozen", partial(self._freeze_before, step)) for step in ("publish", "commit", "settle")),
        ]
        return [*(at_steps if self._proxies else ()), ("worker killed", self._kill), ("worker frozen", self._freeze)]

    def heal(self):
        for proxy in self._proxies:
            proxy.trap = None
        for _ in range(WORKERS - 1):
            self._frozen.acquire()

    def _cut(self, step, chance):
        return self._spring(Trap(step, drop_reply=True), chance)

    def _kill(self, chance):
        return _killed(self._any_worker(chance))

    def _kill_after(self, step, chance):
        return self._spring(Trap(step, after=lambda port: _killed(self._worker_at(port))), chance)

    def _freeze(self, chance):
        threading.Thread(target=self._hold_still, args=(self._any_worker(chance),)).start()
        return True

    def _freeze_before(self, step, chance):
        # Its command is held back as well, and so arrives when others have done the work.
        return self._spring(Trap(step, before=lambda port: self._hold_still(self._worker_at(port))), chance)

    def _hold_still(self, worker):
        with self._frozen, suppress(psutil.NoSuchProcess):
            if worker:
                worker.suspend()
                time.sleep(FROZEN_SECONDS)
                worker.resume()

    def _spring(self, trap, chance):
        proxy = chance.choice(self._proxies)
        proxy.trap = trap
        struck = trap.sprung.wait(2 * FROZEN_SECONDS)
        proxy.trap = None
        return struck

    def _any_worker(self, chance):
        workers = wait_for(self._daemon.children)
        return workers[int(chance.random() * len(workers))]

    def _worker_at(self, port):
        for worker in self._daemon.children():
            with suppress(psutil.Error):
                if any(each.laddr.port == port for each in worker.net_connections("tcp4")):
                    return worker
        return None


def for_a_while(condition, chance):
    with condition():
        time.sleep(chance.uniform(0.2, 0.6))
    return True


def server_faults(server):
    def restart(_):
        server.kill()
        server.start()
        return wait_for(server.is_loaded, 120)

    return [
        ("Redis killed", restart),
        ("Redis full", partial(for_a_while, server.full)),
        ("Redis read-only", partial(for_a_while, server.short_of_replicas)),
        ("Redis read-only", partial(for_a_while, server.demoted)),
        ("scripts flushed", lambda _: server.client.script_flush()),
    ]


class OneServer(ExitStack):
    partitions = ("spamd",)

    def __init__(self, folder, **launch):
        """``launch`` goes to the Daemon."""
        super().__init__()
        with ExitStack() as parts:
            self._server = parts.enter_context(Server(folder, *DURABLE))
            proxy = parts.enter_context(Proxy(self._server.port))
            config = f"reclaim_seconds = {RECLAIM_SECONDS}"
            self.daemon = parts.enter_context(Daemon(proxy.url, folder, config, workers=WORKERS, **launch)).ready()
            self.push(parts.pop_all())
        self.url, self.client = self._server.url, self._server.client
        self._workers = WorkerFaults(self.daemon, [proxy])

    def partition_of(self, identity):
        return self.partitions[0]

    def faults(self):
        return self._workers.faults() + server_faults(self._server)

    def heal(self):
        self._workers.heal()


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
        if not pipeline.incr("spamd:chaos:waits").wait(1, 1000).execute()[-1]:
            raise ConnectionError("the replica does not have it")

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
        primary.client.client_kill_filter(_type="replica")
        time.sleep(chance.uniform(0.05, 0.2))
        psutil.Process(primary.process.pid).suspend()
        replica.resume()
        self._sentinel.fail_over()
        command = list(primary.command)
        primary.command += ["--replicaof", "127.0.0.1", str(self._sentinel.primary.port)]
        primary.start()
        primary.command = command
        return wait_for(self._sentinel.is_ready, 60)


DEPLOYMENTS = {"one-server": OneServer, "cluster": ThreeShards, "sentinel": UnderSentinel}


def _killed(worker):
    with suppress(psutil.NoSuchProcess):
        if worker:
            worker.kill()
            return True
    return False
