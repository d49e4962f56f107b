"""Locking a model, and building its replacement aside."""

import contextlib
import secrets
from collections.abc import Iterator, Sequence
from typing import Self

import msgspec

from spamd.errors import UnavailableError
from spamd.settings import ModelSettings
from spamd.store import scripts
from spamd.store.keys import ModelKeys
from spamd.store.model.examples import Example, from_record
from spamd.store.model.state import FORMAT, stamp
from spamd.store.model.store import LockedError, ModelStore
from spamd.store.redis.client import as_dict

_SECONDS = 10
_PAGE = 500


class ModelLock:
    """While this is held nothing is learnt, and scoring goes on. If its process dies, it lapses."""

    def __init__(self, store: ModelStore, new_labels: Sequence[str] = ()) -> None:
        self.store, self._redis = store, store.redis
        self.state = store.state()
        self._labels = sorted({*self.state.settings.labels, *self.state.examples, *new_labels})
        # A name of its own, so that a holder that wakes too late cannot spoil its successor's work.
        keys = ModelKeys(f"{store.keys.base}:next:{secrets.token_hex(6)}")
        self.aside = ModelStore(store.redis, store.name, keys, store.recipient, live=False)
        self._holder = msgspec.json.encode(self._all_keys(self.aside))

    def __enter__(self) -> Self:
        if (previous := self._lock("take")) is None:
            raise LockedError(self.store.name)
        if previous:
            self._redis.call("UNLINK", *msgspec.json.decode(previous))
        self.state, self._generation = self.store.state(), self._redis.generation
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(UnavailableError):  # the next holder tidies up
            self._redis.call("UNLINK", *self._all_keys(self.aside))
            self._lock("release")

    def keep(self) -> None:
        if self._lock("keep") is None or self._redis.generation != self._generation:
            raise self._lapsed()

    def examples(self) -> Iterator[list[tuple[bytes, Example]]]:
        """Every example once, in pages."""
        cursor, seen = None, set[bytes]()
        while cursor != b"0":
            cursor, flat = self._redis.call("HSCAN", self.store.keys.examples, cursor or 0, "COUNT", _PAGE)
            self.keep()
            yield [(name, from_record(name, record)) for name, record in as_dict(flat).items() if name not in seen]
            seen.update(flat[::2])

    def swap(self, settings: ModelSettings) -> None:
        """Replace the model with what was committed to ``aside``, and let go."""
        pairs = zip(self._all_keys(self.store), self._all_keys(self.aside), strict=True)
        arguments = self._holder, stamp(), msgspec.json.encode(settings), FORMAT, self.state.stored_settings
        if not self._redis.call(*scripts.SWAP([key for pair in pairs for key in pair], *arguments)):
            raise self._lapsed()

    def erase(self) -> None:
        """Leave nothing, not even the settings."""
        self._redis.call(
            "UNLINK",
            self.store.keys.applied,
            self.store.keys.outbox,
            self.store.keys.reported,
            *self._all_keys(self.store),
        )

    def _all_keys(self, store: ModelStore) -> list[str]:
        keys = store.keys
        kinds = "order", "counts", "surprise"  # the last is of format 1
        by_label = [f"{keys.base}:{kind}:{label}" for kind in kinds for label in self._labels]
        return [keys.meta, keys.log, keys.examples, keys.packed, keys.merging, *by_label]

    def _lock(self, action: str) -> bytes | None:
        answer: bytes | None = self._redis.call(*scripts.LOCK([self.store.keys.meta], action, self._holder, _SECONDS))
        return answer

    def _lapsed(self) -> UnavailableError:
        return UnavailableError(f"The lock on the model {self.store.name!r} lapsed, and it was not changed. Try again.")
