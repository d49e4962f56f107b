"""A model's parts: the shared counts, and a layer for each recipient who has labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spamd.settings import ModelSettings
from spamd.store.database import Database
from spamd.store.model.lock import ModelLock
from spamd.store.model.store import ModelStore


class Part(NamedTuple):
    store: ModelStore
    shared: ModelSettings | None
    """For a layer, its model's settings."""


def parts_of(database: Database, models: Sequence[str], recipient: bytes | None) -> Iterator[Part]:
    """Every part of these models, or just one recipient's layers."""
    for name in models:
        settings = database.model(name).state().settings
        if recipient is None:
            yield Part(database.model(name), None)
            yield from (Part(database.model(name, each), settings) for each in database.recipients(name))
        elif recipient and (layer := database.model(name, recipient)).state().examples:
            yield Part(layer, settings)


def erase_layer(database: Database, model: str, recipient: bytes) -> int:
    """Gives how many examples it had."""
    with ModelLock(database.model(model, recipient), database.model(model).state().settings.labels) as lock:
        # Unlisted while nothing can be learnt, so that a label that comes right after lists it again.
        database.unlist_recipient(model, recipient)
        lock.erase()
    return sum(lock.state.examples.values())
