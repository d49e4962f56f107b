"""What waits for a person, as groups."""

from collections.abc import Sequence

from msgspec import Struct

from spamd.store.database import Database
from spamd.store.moderation.queued import QueueView

_PREVIEW = 200


class WaitingGroup(Struct):
    id: str
    """Of one member. A label for it decides the whole group."""
    size: int
    model: str
    flood: bool
    time: float
    """When its oldest member came."""
    text: str
    """How that member begins."""


class Waiting(Struct):
    waiting: int
    """How many messages, in all groups."""
    total_groups: int
    groups: list[WaitingGroup]
    """The largest first; among equals, the newest."""


def waiting_groups(database: Database, models: Sequence[str], offset: int, limit: int) -> Waiting:
    found = Waiting(0, 0, [])
    for view in [QueueView(database.model(name)) for name in models]:
        size, groups = view.size(), view.largest(0, offset + limit).values()
        found.waiting, found.total_groups = found.waiting + size.waiting, found.total_groups + size.groups
        messages = view.messages([each.id for each in groups])
        for group in [each for each in groups if each.id in messages]:
            document = messages[group.id].document
            text = f"{document.subject} {document.text[:_PREVIEW]}".strip()
            identity = group.id.decode(errors="replace")
            found.groups.append(
                WaitingGroup(identity, group.waiting, view.store.name, group.is_flood, group.time / 1000, text)
            )
    found.groups = sorted(found.groups, key=lambda each: (-each.size, -each.time))[offset : offset + limit]
    return found
