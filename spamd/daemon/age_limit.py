"""Forgetting the examples that are older than ``examples_days``."""

import time

from spamd.engine.engine import Engine

_TURN_SECONDS, _LEASE_SECONDS = 0.05, 3
_AT_A_TIME = 500


class AgeLimit:
    """One worker goes round every model and layer, a little in each turn, since there may be thousands of layers."""

    def __init__(self, engine: Engine, days: float, worker: str) -> None:
        self._engine, self._seconds, self._left = engine, days * 86400, list[tuple[str, bytes]]()
        self._worker = worker

    def turn(self, now: float) -> None:
        database, end = self._engine.database, time.monotonic() + _TURN_SECONDS
        if database.lease(database.keys.age_lease, self._worker, _LEASE_SECONDS) is None:
            return
        self._left = self._left or [
            (name, recipient) for name in database.model_names() for recipient in (b"", *database.recipients(name))
        ]
        while self._left and time.monotonic() < end:
            name, recipient = self._left.pop()
            if self._forget(name, recipient, int(1e6 * (now - self._seconds))) >= _AT_A_TIME:
                self._left.append((name, recipient))

    def _forget(self, name: str, recipient: bytes, until: int) -> int:
        store = self._engine.database.model(name, recipient)
        ids = [each for label in store.state().examples for each in store.ids_before(label, until, _AT_A_TIME)]
        if ids:  # one that has just been labelled again stays
            self._engine.learner(name, recipient).revise(ids, lambda _, old: (None if old.time <= until else old, True))
        return len(ids)
