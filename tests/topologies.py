"""A real Redis Cluster, and a primary with a replica under Sentinel, on loopback."""

from contextlib import ExitStack
from pathlib import Path

import redis

from tests.rig import Server, free_port, wait_for

SLOTS = 16384


def _folder(parent, name):
    Path(parent, name).mkdir()
    return Path(parent, name)


class Cluster(ExitStack):
    def __init__(self, folder, shards=3, *options):
        super().__init__()
        with ExitStack() as parts:
            buses = [free_port() for _ in range(shards)]
            self.shards = [
                parts.enter_context(
                    Server(
                        _folder(folder, f"shard{n}"),
                        "--cluster-enabled",
                        "yes",
                        "--cluster-port",
                        str(bus),
                        "--cluster-announce-ip",
                        "127.0.0.1",
                        "--cluster-node-timeout",
                        "60000",
                        *options,
                    )
                )
                for n, bus in enumerate(buses)
            ]
            for n, shard in enumerate(self.shards):
                self.tell(shard, "ADDSLOTSRANGE", n * SLOTS // shards, (n + 1) * SLOTS // shards - 1)
                self.tell(shard, "SET-CONFIG-EPOCH", n + 1)
            for n, shard in enumerate(self.shards):
                for other, bus in list(zip(self.shards, buses, strict=True))[:n]:
                    self.tell(shard, "MEET", "127.0.0.1", other.port, bus)
            wait_for(self.is_up)
            self.url = self.shards[0].url
            self.client = parts.enter_context(redis.RedisCluster("127.0.0.1", self.shards[0].port, protocol=2))
            self.push(parts.pop_all())

    @staticmethod
    def tell(shard, *command):
        return shard.client.execute_command("CLUSTER", *command)

    def is_up(self):
        return all(b"cluster_state:ok" in self.tell(shard, "INFO") for shard in self.shards)

    def owner(self, slot):
        (port,) = [each[2][1] for each in self.tell(self.shards[0], "SLOTS") if each[0] <= slot <= each[1]]
        return next(shard for shard in self.shards if shard.port == port)

    def move(self, key, meanwhile=lambda: None):
        """Move a key's slot to the next shard, one key at a time."""
        slot = self.tell(self.shards[0], "KEYSLOT", key)
        source = self.owner(slot)
        target = self.shards[(self.shards.index(source) + 1) % len(self.shards)]
        self.tell(target, "SETSLOT", slot, "IMPORTING", self.tell(source, "MYID"))
        self.tell(source, "SETSLOT", slot, "MIGRATING", self.tell(target, "MYID"))
        while keys := self.tell(source, "GETKEYSINSLOT", slot, 1):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 30_000)
            meanwhile()
        for shard in dict.fromkeys([target, source, *self.shards]):
            self.tell(shard, "SETSLOT", slot, "NODE", self.tell(target, "MYID"))


class Sentinel(ExitStack):
    """The Sentinel has a password of its own."""

    def __init__(self, folder, *options, sentinel_config="", query=""):
        super().__init__()
        with ExitStack() as parts:
            options = ("--repl-diskless-sync-delay", "0", *options)
            self.servers = [parts.enter_context(Server(_folder(folder, name), *options)) for name in ("a", "b")]
            self.servers[1].client.replicaof("127.0.0.1", self.servers[0].port)
            wait_for(self._is_in_step)
            config = _folder(folder, "sentinel") / "sentinel.conf"
            config.write_text(
                f"requirepass watchword\nsentinel monitor main 127.0.0.1 {self.servers[0].port} 1\n"
                f"sentinel down-after-milliseconds main 500\nsentinel failover-timeout main 2000\n{sentinel_config}\n"
            )
            self.sentinel = parts.enter_context(Server(config.parent, str(config), "--sentinel"))
            self._asking = parts.enter_context(
                redis.Redis("127.0.0.1", self.sentinel.port, password="watchword", protocol=2)
            )
            self.push(parts.pop_all())
        hosts = f"127.0.0.1:{self.sentinel.port}"
        self.url = f"redis+sentinel://{hosts}/main?sentinel_password=watchword{query}"
        wait_for(self.is_ready)

    @property
    def primary(self):
        _, port = self._asking.sentinel_get_master_addr_by_name("main", return_responses=True)
        return next(server for server in self.servers if server.port == int(port))

    @property
    def replica(self):
        primary = self.primary
        return next(server for server in self.servers if server is not primary)

    def _is_in_step(self):
        return any(each.client.info("replication").get("master_link_status") == "up" for each in self.servers)

    def is_ready(self):
        """Whether Sentinel knows of a replica that it could promote."""
        replicas = self._asking.sentinel_slaves("main")
        return self._is_in_step() and any(
            each["flags"] == "slave" and each.get("master-link-status") == "ok" for each in replicas
        )

    def fail_over(self):
        """Kill the primary, and wait until the replica has its place. Gives the dead server."""
        old = self.primary
        old.kill()
        wait_for(lambda: self.primary is not old, 60)
        return old
