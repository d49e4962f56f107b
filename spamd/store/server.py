"""What the Redis servers say of themselves."""

import contextlib

from msgspec import Struct

from spamd.errors import UnavailableError
from spamd.store.database import Database
from spamd.store.redis.topology import Node


class Server(Struct):
    address: str
    version: str
    used_bytes: int
    limit_bytes: int
    eviction: str
    persistence: str
    """append-only, snapshots, none, or unknown where the server does not tell."""
    partitions: list[int]
    messages: int
    """How many its partitions retain."""


def describe(database: Database) -> list[Server]:
    """Each primary."""
    return [_describe(database, node) for node in database.redis.primaries()]


def _describe(database: Database, node: Node) -> Server:
    redis, partitions = database.redis, database.partitions.current
    with contextlib.closing(redis.connection(node)) as connection:
        info, persistence = dict[str, str](), "unknown"
        with contextlib.suppress(UnavailableError):  # either command may be denied
            lines = connection.call("INFO").decode(errors="replace").splitlines()
            info = {name: value for name, _, value in (line.partition(":") for line in lines)}
            if info.get("aof_enabled") == "1":
                persistence = "append-only"
            else:
                persistence = "snapshots" if any(connection.call("CONFIG", "GET", "save")[1:]) else "none"
    own = {n: partition for n, partition in enumerate(partitions) if redis.node_of(partition.keys.messages) == node}
    return Server(
        f"{node[0]}:{node[1]}" if node else redis.address,
        f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {info.get('redis_version', '?')}",
        int(info.get("used_memory", 0)),
        int(info.get("maxmemory", 0)),
        info.get("maxmemory_policy", "unknown"),
        persistence,
        list(own),
        sum(each.length(each.keys.messages) + each.length(each.keys.scored) for each in own.values()),
    )
