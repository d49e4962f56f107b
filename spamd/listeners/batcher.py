"""Where the listeners' requests meet the engine. Those that arrive together are scored as one batch."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from spamd import estimators, logs
from spamd.engine.body import for_retention, storable
from spamd.engine.engine import FOLLOW_SECONDS, Engine
from spamd.engine.isolating import isolating
from spamd.engine.learn.feedback import Effect, Feedback
from spamd.engine.model import BehindError, Model
from spamd.engine.publish import Job, classify_and_publish
from spamd.errors import InputError, ModelError, SpamdError, UnavailableError
from spamd.limits import BATCH_ENTRIES
from spamd.logs import Trouble, log
from spamd.message.document import Message
from spamd.message.identity import content_id, id_bytes
from spamd.results import Verdict
from spamd.settings import is_model_name
from spamd.store import stats
from spamd.store.database import Database
from spamd.store.redis.connection import BrokenError

T = TypeVar("T")
Answer = Callable[[Verdict | SpamdError], None]

_QUIET_TURNS, _GATHERED = 3, 64


class BugError(SpamdError):
    """A fault of spamd's own, which says nothing about the request."""


class _LoadingError(UnavailableError):
    """A model that cannot score without its copy has none yet."""


def failure(error: BaseException) -> SpamdError:
    """What a client is told."""
    if isinstance(error, SpamdError):
        return error
    log.error("unexpected error", **logs.fault(error))
    if isinstance(error, MemoryError):
        return UnavailableError("spamd is out of memory. Try again.")
    return BugError(f"spamd failed with {type(error).__name__}. Please report it as a bug.")


def job_of(message: Message, explain: bool = False) -> Job:
    """A message without an id is known by its content, as it is when it is labelled."""
    document, content = storable(message), content_id(message)
    identity = id_bytes(message.id) if message.id else content.encode()
    recipient = id_bytes(message.recipient or "", "recipient")
    return Job(for_retention(content, document), identity, document, None, explain, recipient)


class _Waiting(NamedTuple):
    job: Job
    answer: Answer


class _Office:
    """Runs tasks in a thread of its own, on an engine that needs no copy of the counts."""

    def __init__(self, database: Database) -> None:
        self._thread, self._engine = ThreadPoolExecutor(1), Engine(database, copy=False)

    async def __call__(self, task: Callable[[Engine], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, task, self._engine)


class Batcher:
    """Only scoring runs on the event loop."""

    def __init__(self, database: Database) -> None:
        self.database, self._engine = database, Engine(database, copy=False)
        # An engine for each copy, so that one can be handed to a thread that loads it.
        self._copies: dict[str, tuple[Engine, Model]] = {}
        self._loading: dict[str, asyncio.Future[Model]] = {}
        self._loaders = ThreadPoolExecutor()
        self._arrivals = 0
        self._outage: UnavailableError | None = None
        self._waiting: dict[tuple[str, str], list[_Waiting]] = {}
        self.in_office, self._in_review = _Office(database), _Office(database)
        self._no_verdict = Trouble("no verdict can be given")
        self._not_retained = Trouble("verdicts are given but not retained")

    def classify(self, via: str, model: str, job: Job, answer: Answer) -> None:
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._gather, 0, 0)
        self._waiting.setdefault((via, model), []).append(_Waiting(job, answer))
        job.arrived = time.monotonic()
        self._arrivals += 1

    async def verdicts(self, via: str, jobs: list[tuple[str, Job]]) -> list[Verdict | SpamdError]:
        """For pairs of model and job."""
        results, answered = dict[int, Verdict | SpamdError](), asyncio.Event()

        def answer(place: int, result: Verdict | SpamdError) -> None:
            results[place] = result
            if len(results) == len(jobs):
                answered.set()

        for place, (model, job) in enumerate(jobs):
            self.classify(via, model, job, partial(answer, place))
        if jobs:
            await answered.wait()
        return [results[place] for place in range(len(jobs))]

    async def learn(self, model: str, feedback: list[Feedback]) -> list[Effect | InputError]:
        def learn(engine: Engine) -> list[Effect | InputError]:
            results = engine.learn(model, feedback)
            with contextlib.suppress(UnavailableError):
                stats.add(self.database, engine.events)
            return results

        return await self.in_office(learn)

    async def in_review(self, task: Callable[[Engine], T]) -> T:
        """For searching and explaining, which labels must not wait for."""
        self._check_outage()
        return await self._in_review(task)

    def check(self, name: str) -> None:
        """Raise unless a model can give verdicts now. Its copy starts to load if there is none."""
        self._with_engine(name, lambda engine: engine.model(name))

    def _with_engine(self, name: str, task: Callable[[Engine], T]) -> T:
        """Run a task on the event loop with a model's copy or, while that loads, with counts fetched from Redis."""
        self._check_outage()
        if name in self._copies:
            try:
                return task(self._copies[name][0])
            except BehindError:
                self._load(name)
        if is_model_name(name) and estimators.create(self.database.model(name).state().settings).counts_values:
            self._load(name)
            raise _LoadingError("The model is loading. Try again.")
        self._engine.model(name)  # an unknown model is not worth a thread
        self._load(name)
        return task(self._engine)

    async def catch_up(self) -> float:
        """Between requests. Gives the seconds until that is due again."""
        seconds = FOLLOW_SECONDS
        try:
            if self._outage:
                await self.in_office(lambda engine: engine.database.now())
                self._outage = None
            for name, (engine, _) in list(self._copies.items()):
                try:
                    seconds = min(seconds, engine.follow())
                except (BehindError, ModelError):
                    self._load(name)  # which drops the copy of a model that is unusable
            stats.add(self.database, self._engine.events)
        except Exception as error:
            self._notice(error)
        return seconds

    def _load(self, name: str) -> None:
        if name in self._loading:
            return
        engine, model = self._copies.pop(name, None) or (Engine(self.database), None)
        engine.events = self._engine.events
        if model:
            model.hurried = False

        def loaded(loading: asyncio.Future[Model]) -> None:
            del self._loading[name]
            if error := loading.exception():
                self._notice(error)
            else:
                loading.result().hurried = True
                self._copies[name] = engine, loading.result()

        self._loading[name] = asyncio.get_running_loop().run_in_executor(self._loaders, engine.model, name)
        self._loading[name].add_done_callback(loaded)

    def _check_outage(self) -> None:
        """While Redis is away, fail without waiting."""
        if self._outage:
            raise UnavailableError(str(self._outage))

    def _notice(self, error: BaseException) -> SpamdError:
        if isinstance(error, BrokenError):
            self._outage = error
        return failure(error)

    def _gather(self, seen: int, quiet_turns: int) -> None:
        """Let the loop read the requests that have already arrived. A new connection takes it a few turns."""
        quiet_turns = 0 if self._arrivals > seen else quiet_turns + 1
        if quiet_turns < _QUIET_TURNS and self._arrivals < _GATHERED:
            asyncio.get_running_loop().call_soon(self._gather, self._arrivals, quiet_turns)
            return
        groups, self._waiting, self._arrivals = self._waiting, {}, 0
        for (via, model), group in groups.items():
            for start in range(0, len(group), BATCH_ENTRIES):
                self._serve(via, model, group[start : start + BATCH_ENTRIES])

    def _serve(self, via: str, model: str, batch: list[_Waiting]) -> None:
        isolating(partial(self._score, via, model), batch, lambda each, error: each.answer(error))

    def _resume(self, via: str, model: str, batch: list[_Waiting], loading: asyncio.Future[Model]) -> None:
        if error := loading.exception():
            self._fail(batch, error)
        else:
            self._serve(via, model, batch)

    def _fail(self, batch: list[_Waiting], error: BaseException) -> None:
        self._no_verdict.note(error := self._notice(error))
        for each in batch:
            each.answer(error)

    def _score(self, via: str, model: str, batch: list[_Waiting]) -> None:
        jobs = [each.job for each in batch]
        try:
            step = partial(classify_and_publish, model=model, jobs=jobs, source=via, recover=self._go_without)
            verdicts = self._with_engine(model, step)
        except InputError:
            raise
        except _LoadingError:
            self._loading[model].add_done_callback(partial(self._resume, via, model, batch))
        except Exception as error:
            if isinstance(error, SpamdError) or len(batch) == 1:
                self._fail(batch, error)
            else:  # one message may have set it off
                for each in batch:
                    self._serve(via, model, [each])
        else:
            for each, verdict in zip(batch, verdicts, strict=True):
                verdict.id = each.job.id.decode(errors="replace")
                each.answer(verdict)

    def _go_without(self, error: Exception) -> bool:
        self._not_retained.note(self._notice(error))
        return False
