"""Reading verdicts and decisions in a consumer group, for both clients."""

import contextlib
import math
import threading
import time

from spamd.errors import InputError, UnavailableError
from spamd.results import Decision, Verdict
from spamd.settings import is_model_name
from spamd.store.database import Database
from spamd.store.redis.connection import DeniedError
from spamd.store.streams.consumer import Consumer, Delivered

_LONGEST_PAUSE_SECONDS = 0.05


class Results:
    def __init__(self, database: Database, name: str, model: str, idle_seconds: float | None) -> None:
        if not is_model_name(name):
            raise InputError("A reader's name is 1 to 64 of A-Z a-z 0-9 _ . -")
        self._consumer, self._model = Consumer(database.partitions, f"{name}:{model}"), model.encode()
        self._idle_seconds, self._closed = math.inf if idle_seconds is None else idle_seconds, threading.Event()
        self._batch = list[Delivered]()
        self.handled = 0
        """How many of the last batch may be acknowledged."""

    def next_batch(self) -> list[Verdict | Decision]:
        """Empty at the end."""
        deadline, pause = time.monotonic() + self._idle_seconds, 0.001
        while not self._closed.is_set():
            try:
                self._acknowledge()
                found = self._consumer.read()
                self._consumer.acknowledge([each for each in found if each.fields.get(b"model") != self._model])
            except UnavailableError as error:
                if isinstance(error, DeniedError) or time.monotonic() > deadline:
                    raise
                self._consumer.start_again()
                self._closed.wait(1)
                continue
            if batch := [each for each in found if each.fields.get(b"model") == self._model]:
                self._batch = batch
                return [(Decision if b"cause" in each.fields else Verdict).from_fields(each.fields) for each in batch]
            if not found and time.monotonic() > deadline:
                break
            self._closed.wait(0 if found else (pause := min(2 * pause, _LONGEST_PAUSE_SECONDS)))
        return []

    def close(self) -> None:
        self._closed.set()
        with contextlib.suppress(UnavailableError):  # then they come again
            self._acknowledge()

    def _acknowledge(self) -> None:
        self._consumer.acknowledge(self._batch[: self.handled])
        self._batch, self.handled = [], 0
