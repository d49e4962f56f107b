"""The Lua scripts, each of which opens with its keys and arguments."""

import hashlib
from collections.abc import Sequence
from importlib.resources import files
from itertools import chain

import msgspec

from spamd.limits import ID_BYTES
from spamd.settings import DEFAULT_MODEL
from spamd.store.keys import GROUP
from spamd.store.model.examples import VERSION_BYTES

Argument = bytes | str | int | float
Command = tuple[Argument, ...]

SOURCES: dict[Argument, str] = {}
"""By SHA-1, for when a server has lost a script."""
_MOST_ARGUMENTS = 4000
_CONSTANTS = (
    f"local GROUP, DEFAULT_MODEL, ID_BYTES, VERSION_BYTES = '{GROUP}', '{DEFAULT_MODEL}', {ID_BYTES}, {VERSION_BYTES}"
)


class Script:
    def __init__(self, name: str, flags: str = "", helpers: Sequence[str] = ()) -> None:
        """With no flags, a full or read-only Redis refuses the script whole, before its first write."""
        folder = files("spamd.store") / "lua"
        parts = [(folder / f"{each}.lua").read_text(encoding="utf-8") for each in ("common", *helpers, name)]
        source = "\n".join([f"#!lua flags={flags}" if flags else "#!lua", _CONSTANTS, *parts])
        self._sha = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
        SOURCES[self._sha] = source

    def __call__(self, keys: Sequence[str], *arguments: Argument) -> Command:
        return ("EVALSHA", self._sha, len(keys), *keys, *arguments)


READ = Script("read", "allow-oom")
PUBLISH = Script("publish")
PUBLISH_FREEING = Script("publish", "allow-oom")
SETTLE = Script("settle", "allow-oom")
RECLAIM = Script("reclaim", "allow-oom")
BACKLOG = Script("backlog", "no-writes")
TRIM = Script("trim", "allow-oom", ["ids"])
WANTED = Script("wanted", "no-writes")
SIZE = Script("size", "no-writes")
MEASURE = Script("measure", "no-writes")
MEMORY = Script("memory", "no-writes")
MEMORY_UNLESS_FULL = Script("memory")
FORCE = Script("force", "allow-oom")
REJECTS = Script("rejects", "no-writes")
RESEND = Script("resend")
INDEX = Script("index")
FIND = Script("find", "no-writes", ["ids"])
SEARCH = Script("search", "no-writes")
CONFIGURE = Script("configure", "allow-oom")
FOLLOW = Script("follow", "no-writes")
COMMIT = Script("commit")
COMMIT_FREEING = Script("commit", "allow-oom")
MERGE = Script("merge", "allow-oom")
LOCK = Script("lock", "allow-oom")
SWAP = Script("swap", "allow-oom")
COUNT = Script("count", "allow-oom")
JUDGED = Script("judged", "no-writes")
PAGE = Script("page", "no-writes")
ERASE = Script("erase", "allow-oom")
DECIDE = Script("decide", "allow-oom")
LEASE = Script("lease", "allow-oom")
_TOGETHER = Script("together", "allow-oom")


def sliced(name: str, key: str, arguments: Sequence[Argument]) -> list[Command]:
    """A variadic command, as several that Lua can take; or as none, without arguments."""
    return [(name, key, *arguments[at : at + _MOST_ARGUMENTS]) for at in range(0, len(arguments), _MOST_ARGUMENTS)]


def together(guard: str, version: Argument, commands: Sequence[Command]) -> Command:
    """For hashes, sorted sets and streams of one slot."""
    keys = list(dict.fromkeys([guard, *(str(each[1]) for each in commands)]))
    steps = msgspec.json.encode([(each[0], keys.index(str(each[1])) + 1, len(each) - 2) for each in commands])
    return _TOGETHER(keys, version, steps, *chain.from_iterable(each[2:] for each in commands))
