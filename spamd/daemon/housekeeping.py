"""What each worker does about once a second, beside the entries."""

import contextlib
import re
from collections.abc import Callable, Iterator

from spamd.daemon.age_limit import AgeLimit
from spamd.engine import packed
from spamd.engine.engine import Engine
from spamd.engine.migrations import is_outdated
from spamd.engine.rebuild import rebuild
from spamd.errors import InputError, ModelError, UnavailableError
from spamd.logs import log
from spamd.settings import Settings
from spamd.store import stats
from spamd.store.model.lock import ModelLock
from spamd.store.model.store import LockedError, ModelStore
from spamd.store.streams.partition import Partition
from spamd.store.streams.retention import Retainer

_REPORT_SECONDS = 10
_REBUILD_PAUSE_SECONDS = 30.0
_REFUSED = re.compile(r": (ERR|NOPERM|WRONGTYPE|OOM) ")


class Housekeeper:
    def __init__(self, engine: Engine, settings: Settings, worker: str) -> None:
        self._engine, self._database, self._worker = engine, engine.database, worker
        self._rebuild_at, self._heads = dict[str, float](), dict[str, str]()
        self._age_limit = AgeLimit(engine, days, worker) if (days := settings.retention.examples_days) else None
        self._retainer, self._refusals = Retainer(self._database, settings.retention, self.going_on), set[str]()

    def free_memory(self) -> None:
        """This works when Redis is full."""
        self.trim()
        now = self._database.now()
        for name in self._database.model_names():
            # Another worker, or status, deals with these.
            with self.going_on(), contextlib.suppress(LockedError, ModelError, InputError):
                self._tend(name, now)
        if self._age_limit:
            with self.going_on(), contextlib.suppress(LockedError, ModelError, InputError):
                self._age_limit.turn(now)

    def trim(self) -> None:
        self._retainer.trim()

    def make_room(self, partition: Partition) -> bool:
        """Only a verdict lets its message be trimmed, so verdicts may pass the limit of a full Redis."""
        return self._retainer.make_room(partition)

    @contextlib.contextmanager
    def going_on(self, on_refusal: Callable[[], object] = bool) -> Iterator[None]:
        """A step that Redis refuses stops no verdict. An outage is the worker's to wait out."""
        try:
            yield
        except UnavailableError as error:
            if not _REFUSED.search(cause := str(error)):
                raise
            on_refusal()
            if cause not in self._refusals:
                self._refusals.add(cause)
                log.warning("Redis refuses a step of trimming or upkeep; other work goes on", cause=cause)

    def report(self, *, leaving: bool = False) -> None:
        with contextlib.suppress(UnavailableError):  # other work may still go on
            self._database.report_worker(self._worker, 0 if leaving else _REPORT_SECONDS)
            stats.add(self._database, self._engine.events)

    def _tend(self, name: str, now: float) -> None:
        store = self._database.model(name)
        state = store.state()
        is_quiet, self._heads[name] = self._heads.get(name) == state.head, state.head
        if state.locked_until > now:
            return
        if is_outdated(state):
            if now >= self._rebuild_at.get(name, 0):
                self._rebuild(store)
        elif state.locked_until:
            with ModelLock(store):
                log.info("removed what an interrupted rebuild or import left", model=name)
        elif max(state.examples.values(), default=0) > (state.settings.max_examples or float("inf")):
            self._engine.learner(name).expire()
        elif 0 < state.merged_until < now or (is_quiet and packed.is_due(store, state.packing)):
            packed.merge(store)  # one was cut short, or put off for labels that did not come

    def _rebuild(self, store: ModelStore) -> None:
        log.info("rebuilding a model that an older tokenizer counted", model=store.name)
        try:
            log.info("rebuilt", model=store.name, examples=rebuild(store))
        except LockedError:
            pass  # another worker was first
        except UnavailableError as error:
            # Redis may have no room for a second copy. Trying again at once would starve the other models.
            log.warning("the rebuild failed, and will be tried again", model=store.name, cause=str(error))
            self._rebuild_at[store.name] = self._database.now() + _REBUILD_PAUSE_SECONDS
