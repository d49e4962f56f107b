"""A model's personal layers: one for each recipient who has labels."""

from collections.abc import Iterator, Sequence
from itertools import islice

from spamd.settings import ModelSettings
from spamd.store.database import Database
from spamd.store.model.layers import with_examples
from spamd.store.model.lock import ModelLock
from spamd.store.model.store import ModelStore

_AT_A_TIME = 500

Stores = Iterator[tuple[ModelStore, ModelSettings | None]]
"""Shared models, and layers. A layer comes with its model's settings."""


def with_layers(database: Database, models: Sequence[str], recipient: bytes | None) -> Stores:
    """These models and all their layers, or just one recipient's layers."""
    for name in models:
        settings = database.model(name).state().settings
        if recipient is None:
            yield database.model(name), None
            yield from ((database.model(name, each), settings) for each in database.recipients(name))
        elif recipient and (layer := database.model(name, recipient)).state().examples:
            yield layer, settings


def holding(database: Database, models: Sequence[str], ids: Sequence[bytes]) -> Iterator[ModelStore]:
    """Of these models and their layers, those that have an example with any of these ids."""
    stores = (store for store, _ in with_layers(database, models, None))
    while some := list(islice(stores, _AT_A_TIME)):
        yield from with_examples(some, ids)


def erase_layer(database: Database, model: str, recipient: bytes) -> int:
    """Gives how many examples it had."""
    with ModelLock(database.model(model, recipient), database.model(model).state().settings.labels) as lock:
        # Unlisted while nothing can be learnt, so that a label that comes right after lists it again.
        database.unlist_recipient(model, recipient)
        lock.erase()
    return sum(lock.state.examples.values())
