"""Holding a model still, and building its replacement aside."""

import contextlib
import secrets
from collections.abc import Iterator, Sequence
from typing import Self

import msgspec

from spamd.errors import UnavailableError
from spamd.settings import ModelSettings
from spamd.store import scripts
from spamd.store.examples import Example, from_record
from spamd.store.keys import ModelKeys, column_names
from spamd.store.link import as_dict
from spamd.store.models import FORMAT, LockedError, ModelStore, stamp

_SECONDS = 10
_PAGE = 500


class Hold:
    """While this is held nothing is learnt, and scoring goes on. If its process dies, it lapses."""

    def __init__(self, store: ModelStore, new_labels: Sequence[str] = ()) -> None:
        self.store, self._link = store, store.link
        self.state = store.state()
        self._labels = sorted({*self.state.settings.labels, *self.state.examples, *new_labels})
        # A name of its own, so that a holder that wakes too late cannot spoil its successor's work.
        keys = ModelKeys(f"{store.keys.base}:next:{secrets.token_hex(6)}")
        self.aside = ModelStore(store.link, store.name, keys, store.recipient, live=False)
        self._holder = msgspec.json.encode(self._all_keys(keys))

    def __enter__(self) -> Self:
        if (previous := self._lock("take")) is None:
            raise LockedError(self.store.name)
        if previous:
            self._link.call("UNLINK", *msgspec.json.decode(previous))
        self.state, self._breaks = self.store.state(), self._link.breaks
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(UnavailableError):  # the next holder tidies up
            self._link.call("UNLINK", *self._all_keys(self.aside.keys))
            self._lock("release")

    def keep(self) -> None:
        if self._lock("keep") is None or self._link.breaks != self._breaks:
            raise self._lapsed()

    def examples(self) -> Iterator[list[tuple[bytes, Example]]]:
        """Every example once, in pages."""
        seen: set[bytes] = set()
        for page in self._scan(self.store.keys.examples, _PAGE):
            yield [(identity, from_record(record)) for identity, record in page.items() if identity not in seen]
            seen.update(page)

    def counts(self, column: str) -> Iterator[dict[bytes, bytes]]:
        """A column in pages. A name may come twice."""
        return self._scan(self.store.keys.column(column), 10 * _PAGE)

    def swap(self, settings: ModelSettings) -> None:
        """Replace the model with what was committed to ``aside``, and let go."""
        pairs = zip(self._all_keys(self.store.keys), self._all_keys(self.aside.keys), strict=True)
        arguments = self._holder, stamp(), msgspec.json.encode(settings), FORMAT, self.state.stored_settings
        if not self._link.call(*scripts.SWAP([key for pair in pairs for key in pair], *arguments)):
            raise self._lapsed()

    def erase(self) -> None:
        """Leave nothing, not even the settings."""
        self._link.call("UNLINK", self.store.keys.applied, *self._all_keys(self.store.keys))

    def _scan(self, key: str, count: int) -> Iterator[dict[bytes, bytes]]:
        cursor = None
        while cursor != b"0":
            cursor, flat = self._link.call("HSCAN", key, cursor or 0, "COUNT", count)
            self.keep()
            yield as_dict(flat)

    def _all_keys(self, keys: ModelKeys) -> list[str]:
        columns = map(keys.column, column_names(self._labels))
        return [keys.meta, keys.log, keys.examples, *map(keys.order, self._labels), *columns]

    def _lock(self, action: str) -> bytes | None:
        answer: bytes | None = self._link.call(*scripts.LOCK([self.store.keys.meta], action, self._holder, _SECONDS))
        return answer

    def _lapsed(self) -> UnavailableError:
        return UnavailableError(f"The hold on the model {self.store.name!r} lapsed, and it was not changed. Try again.")
