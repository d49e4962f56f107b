"""What each worker does about once a second, beside the entries."""

import contextlib
import os

from spamd.admin import recount
from spamd.engine.core import Engine
from spamd.errors import InputError, ModelError, UnavailableError
from spamd.logs import log
from spamd.settings import Settings
from spamd.store import stats
from spamd.store.hold import Hold
from spamd.store.models import LockedError
from spamd.store.retention import Trimmer, rules

_REPORT_SECONDS = 10.0


class Housekeeper:
    def __init__(self, engine: Engine, settings: Settings, worker: str) -> None:
        self._engine, self._database, self._worker = engine, engine.database, worker
        self._trimmers = [
            Trimmer(streams, rule)
            for streams in self._database.partitions
            for rule in rules(streams, settings.retention).values()
        ]

    def free_memory(self) -> None:
        """This works when Redis is full."""
        now = self._database.now()
        for trimmer in self._trimmers:
            trimmer.trim(now)
        for name in self._database.model_names():
            with contextlib.suppress(
                LockedError, ModelError, InputError
            ):  # another worker, or status, deals with these
                self._tend(name, now)

    def report(self) -> None:
        with contextlib.suppress(UnavailableError):  # a full Redis refuses this, and other work may still go on
            self._database.report_worker(self._worker, {"pid": os.getpid()}, _REPORT_SECONDS)
            self._database.drop_workers(*self._database.workers()[1])
            stats.add(self._database, self._engine.events)

    def _tend(self, name: str, now: float) -> None:
        store = self._database.model(name)
        state = store.state()
        if state.locked_until > now:
            return
        if recount.is_outdated(state):
            log.info("rebuilding a model that an older tokenizer counted", model=name)
            log.info("rebuilt", model=name, examples=recount.rebuild(store))
        elif state.locked_until:
            with Hold(store):
                log.info("removed what an interrupted rebuild or import left", model=name)
        elif max(state.examples.values(), default=0) > (state.settings.max_examples or float("inf")):
            self._engine.learner(name).expire()
