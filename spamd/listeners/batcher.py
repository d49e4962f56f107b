"""Where the listeners' requests meet the engine. Those that arrive together are scored as one batch."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar, cast

from spamd import logs
from spamd.engine.engine import FOLLOW_SECONDS, Engine
from spamd.engine.learn.feedback import Effect, Feedback
from spamd.engine.model import Model
from spamd.engine.publish import Job, isolating, publish_for_listener, score
from spamd.errors import InputError, SpamdError, UnavailableError
from spamd.limits import BATCH_ENTRIES
from spamd.listeners.copies import Copies, LoadingError
from spamd.logs import Trouble, log
from spamd.message.document import Message
from spamd.message.identity import content_id, id_bytes
from spamd.results import Verdict
from spamd.store import stats
from spamd.store.body import for_retention, storable
from spamd.store.database import Database
from spamd.store.moderation import tokens
from spamd.store.redis.connection import BrokenError

T = TypeVar("T")
Answer = Callable[[Verdict | SpamdError], None]
_Batch = list[tuple[Job, Answer]]

_QUIET_ITERATIONS, _ENOUGH_REQUESTS = 3, 64


class BugError(SpamdError):
    """A fault of spamd's own, which says nothing about the request."""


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


class _EngineThread:
    """Runs tasks in a thread of its own, on an engine that needs no copy of the counts."""

    def __init__(self, database: Database) -> None:
        self._thread, self._engine = ThreadPoolExecutor(1), Engine(database, copy=False)

    async def __call__(self, task: Callable[[Engine], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, task, self._engine)


class Batcher:
    """Only scoring and the check of a token run on the event loop."""

    def __init__(self, database: Database, *, retains_mail: bool) -> None:
        self.database, self._copies, self._retains_mail = database, Copies(database, self._notice), retains_mail
        self._outage: UnavailableError | None = None
        self._waiting: dict[tuple[str, str], _Batch] = {}
        self.in_thread, self._in_second_thread = _EngineThread(database), _EngineThread(database)
        self._in_third_thread, self._surveys = _EngineThread(database), dict[tuple[str, str], tuple[str, Any]]()
        self._no_verdict = Trouble("no verdict can be given")
        self._not_retained = Trouble("verdicts are given but not retained")

    def classify(self, via: str, model: str, job: Job, answer: Answer) -> None:
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._gather, 0, 0)
        self._waiting.setdefault((via, model), []).append((job, answer))
        job.arrived = time.monotonic()
        if job.document.is_mail and not self._retains_mail:
            job.entry = b""

    async def verdicts(self, via: str, jobs: list[tuple[str, Job]]) -> list[Verdict | SpamdError]:
        """For pairs of model and job."""
        results = [asyncio.Future[Verdict | SpamdError]() for _ in jobs]
        for (model, job), result in zip(jobs, results, strict=True):
            self.classify(via, model, job, result.set_result)
        return [await asyncio.shield(each) for each in results]  # a cancelled future would fail its whole batch

    async def learn(self, model: str, feedback: list[Feedback]) -> list[Effect | InputError]:
        def learn(engine: Engine) -> list[Effect | InputError]:
            results = engine.learn(model, feedback)
            with contextlib.suppress(UnavailableError):
                stats.add(self.database, engine.events)
            return results

        return await self.in_thread(learn)

    async def inspect(self, task: Callable[[Engine], T]) -> T:
        """For searching and explaining, which labels must not wait for."""
        self._check_outage()
        return await self._in_second_thread(task)

    async def survey(self, name: str, model: str, task: Callable[[Model], T]) -> T:
        """For what reads a whole model, which not even searches must wait for. It is kept until the model changes."""

        def run(engine: Engine) -> T:
            head = (own := engine.model(model)).state.head
            if self._surveys.get((name, model), ("?",))[0] != head:
                self._surveys[name, model] = head, task(own)
            return cast("T", self._surveys[name, model][1])

        self._check_outage()
        return await self._in_third_thread(run)

    def check(self, name: str) -> None:
        """Raise unless a model can give verdicts now. Its copy starts to load if there is none."""
        self._check_outage()
        self._copies.run(name, lambda engine: engine.model(name))

    def holder_of(self, token: bytes) -> tokens.Holder | None:
        """Looked up each time, so that a token is revoked at once."""
        if not token.startswith(tokens.PREFIX.encode()):
            return None
        self._check_outage()
        try:
            return tokens.holder_of(self.database, token)
        except UnavailableError as error:
            raise self._notice(error) from None

    async def catch_up(self) -> float:
        """Between requests. Gives the seconds until that is due again."""
        try:
            if self._outage:
                await self.in_thread(lambda engine: engine.database.now())
                self._outage = None
            return self._copies.follow()
        except Exception as error:
            self._notice(error)
            return FOLLOW_SECONDS

    def _check_outage(self) -> None:
        """While Redis is away, fail without waiting."""
        if self._outage:
            raise UnavailableError(str(self._outage))

    def _notice(self, error: BaseException) -> SpamdError:
        if isinstance(error, BrokenError):
            self._outage = error
        return failure(error)

    def _gather(self, seen: int, quiet: int) -> None:
        """Let the loop read the requests that have already arrived. A new connection takes it a few iterations."""
        arrived = sum(map(len, self._waiting.values()))
        quiet = 0 if arrived > seen else quiet + 1
        if quiet < _QUIET_ITERATIONS and arrived < _ENOUGH_REQUESTS:
            asyncio.get_running_loop().call_soon(self._gather, arrived, quiet)
            return
        groups, self._waiting = self._waiting, {}
        for (via, model), group in groups.items():
            for start in range(0, len(group), BATCH_ENTRIES):
                self._serve(via, model, group[start : start + BATCH_ENTRIES])

    def _serve(self, via: str, model: str, batch: _Batch, loaded: asyncio.Future[Any] | None = None) -> None:
        if loaded and (error := loaded.exception()):
            self._fail(batch, error)
        else:
            isolating(partial(self._score, via, model), batch, lambda each, error: each[1](error))

    def _score(self, via: str, model: str, batch: _Batch) -> None:
        jobs = [job for job, _ in batch]
        try:
            self._check_outage()
            verdicts = self._copies.run(
                model, lambda engine: publish_for_listener(engine, score(engine, model, jobs), via, self._go_without)
            )
        except InputError:
            raise
        except LoadingError:
            self._copies.load(model).add_done_callback(partial(self._serve, via, model, batch))
        except Exception as error:
            if isinstance(error, SpamdError) or len(batch) == 1:
                self._fail(batch, error)
            else:  # one message may have set it off
                for each in batch:
                    self._serve(via, model, [each])
        else:
            for (job, answer), verdict in zip(batch, verdicts, strict=True):
                verdict.id = job.id.decode(errors="replace")
                answer(verdict)

    def _fail(self, batch: _Batch, error: BaseException) -> None:
        self._no_verdict.note(error := self._notice(error))
        for _, answer in batch:
            answer(error)

    def _go_without(self, error: Exception) -> None:
        self._not_retained.note(self._notice(error))
