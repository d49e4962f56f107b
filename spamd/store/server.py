"""What the Redis server says of itself."""

from msgspec import Struct

from spamd.errors import UnavailableError
from spamd.store.link import Link


class Server(Struct):
    version: str
    used_bytes: int
    limit_bytes: int
    eviction: str
    persistence: str
    """append-only, snapshots, none, or unknown where the server does not tell."""


def describe(link: Link) -> Server:
    lines = link.call("INFO").decode(errors="replace").splitlines()
    info = {name: value for name, _, value in (line.partition(":") for line in lines)}
    persistence = "append-only"
    if info.get("aof_enabled") != "1":
        try:
            persistence = "snapshots" if any(link.call("CONFIG", "GET", "save")[1:]) else "none"
        except UnavailableError:
            persistence = "unknown"
    version = f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {info.get('redis_version')}"
    limit, eviction = int(info.get("maxmemory", 0)), info.get("maxmemory_policy", "unknown")
    return Server(version, int(info.get("used_memory", 0)), limit, eviction, persistence)
