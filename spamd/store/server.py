"""What the Redis servers say of themselves."""

import contextlib

from msgspec import Struct

from spamd.errors import UnavailableError
from spamd.store.database import Database
from spamd.store.topology import Node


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
    return [_describe(database, node) for node in database.link.primaries()]


def _describe(database: Database, node: Node) -> Server:
    link, partitions = database.link, database.layout.partitions
    with contextlib.closing(link.channel(node)) as channel:
        info, persistence = dict[str, str](), "unknown"
        with contextlib.suppress(UnavailableError):  # either command may be denied
            lines = channel.call("INFO").decode(errors="replace").splitlines()
            info = {name: value for name, _, value in (line.partition(":") for line in lines)}
            if info.get("aof_enabled") == "1":
                persistence = "append-only"
            else:
                persistence = "snapshots" if any(channel.call("CONFIG", "GET", "save")[1:]) else "none"
    own = {n: streams for n, streams in enumerate(partitions) if link.node_of(streams.keys.messages) == node}
    return Server(
        f"{node[0]}:{node[1]}" if node else link.address,
        f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {info.get('redis_version', '?')}",
        int(info.get("used_memory", 0)),
        int(info.get("maxmemory", 0)),
        info.get("maxmemory_policy", "unknown"),
        persistence,
        list(own),
        sum(each.length(each.keys.messages) + each.length(each.keys.scored) for each in own.values()),
    )
