"""A listener's copies of the models. They load in threads, so that the event loop never waits for one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from spamd import estimators
from spamd.engine.engine import FOLLOW_SECONDS, Engine
from spamd.engine.model import BehindError, Model
from spamd.errors import ModelError, UnavailableError
from spamd.settings import is_model_name
from spamd.store import stats
from spamd.store.database import Database

T = TypeVar("T")


class LoadingError(UnavailableError):
    """A model that cannot score without its copy has none yet."""


class Copies:
    def __init__(self, database: Database, on_error: Callable[[BaseException], object]) -> None:
        self._database, self._on_error = database, on_error
        self._without_copy, self._threads = Engine(database, copy=False), ThreadPoolExecutor()
        # An engine for each copy, so that one can be handed to a thread that loads it.
        self._ready: dict[str, tuple[Engine, Model]] = {}
        self._loading: dict[str, asyncio.Future[Model]] = {}

    def run(self, name: str, task: Callable[[Engine], T]) -> T:
        """Run a task on the event loop with a model's copy or, while that loads, with counts fetched from Redis."""
        if name in self._ready:
            try:
                return task(self._ready[name][0])
            except BehindError:
                self.load(name)
        if is_model_name(name) and estimators.create(self._database.model(name).state().settings).counts_values:
            self.load(name)
            raise LoadingError("The model is loading. Try again.")
        self._without_copy.model(name)  # an unknown model is not worth a thread
        self.load(name)
        return task(self._without_copy)

    def follow(self) -> float:
        """Follow the logs, and store what was counted. Gives the seconds until that is due again."""
        seconds = FOLLOW_SECONDS
        for name, (engine, _) in list(self._ready.items()):
            try:
                seconds = min(seconds, engine.follow())
            except (BehindError, ModelError):
                self.load(name)  # which drops the copy of a model that is unusable
        stats.add(self._database, self._without_copy.events)
        return seconds

    def load(self, name: str) -> asyncio.Future[Model]:
        if name in self._loading:
            return self._loading[name]
        engine, model = self._ready.pop(name, None) or (Engine(self._database), None)
        engine.events = self._without_copy.events
        if model:
            model.non_blocking = False

        def loaded(loading: asyncio.Future[Model]) -> None:
            del self._loading[name]
            if error := loading.exception():
                self._on_error(error)
            else:
                loading.result().non_blocking = True
                self._ready[name] = engine, loading.result()

        self._loading[name] = asyncio.wrap_future(self._threads.submit(engine.model, name))
        self._loading[name].add_done_callback(loaded)
        return self._loading[name]
