"""Which moderator's session has which groups on screen, so that no two are handed the same."""

from collections.abc import Iterator, Sequence

from spamd.store import scripts
from spamd.store.model.state import stamp
from spamd.store.moderation.queued import Group, QueueView
from spamd.store.redis.client import as_dict

_SECONDS = 60
_PAGE = 100


def hand_out(view: QueueView, session: bytes, kept: Sequence[bytes], more: int) -> tuple[list[Group], set[bytes]]:
    """Hold the ``kept`` groups and so many more, and no others. Gives the new ones, and those that others hold."""
    key = view.keys.holds
    while True:
        flat, (now, _) = view.redis.pipeline([("HGETALL", key), ("TIME",)])
        version, others = (holds := as_dict(flat)).pop(b"version", b""), set[bytes]()
        for name, hold in holds.items():
            until, _, holder = hold.partition(b" ")
            if holder != session and int(until) > int(now):
                others.add(name)
        new = dict(_free(view, others.union(kept), more))
        own, hold = {*kept, *new} - others, b"%d %s" % (int(now) + _SECONDS, session)
        commands = scripts.sliced("HDEL", key, list(holds.keys() - others - own))
        commands.append(("HSET", key, "version", stamp(), *[each for name in own for each in (name, hold)]))
        if view.redis.call(*scripts.together(key, version, commands)):
            return list(new.values()), others


def _free(view: QueueView, taken: set[bytes], wanted: int) -> Iterator[tuple[bytes, Group]]:
    start = 0
    while wanted and (page := view.largest(start, _PAGE)):
        yield from (free := [each for each in page.items() if each[0] not in taken][:wanted])
        start, wanted = start + _PAGE, wanted - len(free)
