"""Where the listeners' requests meet the engine. Those that arrive together are scored as one batch."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from spamd.engine import publishing
from spamd.engine.core import Engine
from spamd.engine.isolating import isolating
from spamd.engine.lessons import Body, Lesson
from spamd.engine.publishing import Job
from spamd.errors import InputError, ModelError, SpamdError, UnavailableError
from spamd.features.document import Message, content_id, id_bytes
from spamd.limits import BATCH_ENTRIES
from spamd.logs import log
from spamd.results import Outcome, Verdict
from spamd.store import stats
from spamd.store.channel import BrokenError
from spamd.store.database import Database

T = TypeVar("T")
Answer = Callable[[Verdict | SpamdError], None]

_QUIET_SECONDS = 60
_QUIET_TURNS, _GATHERED = 3, 64


class _Waiting(NamedTuple):
    job: Job
    answer: Answer
    since: float


class Desk:
    def __init__(self, database: Database) -> None:
        self.database, self._engine = database, Engine(database)
        self._arrivals = 0
        self._outage: UnavailableError | None = None
        self._waiting: dict[tuple[str, str], list[_Waiting]] = {}
        # All but scoring runs in one other thread, on an engine that needs no copy of the counts.
        self._office, self._office_engine = ThreadPoolExecutor(1), Engine(database, copy=False)
        self._complained: dict[str, float] = {}

    def classify(self, via: str, model: str, message: Message, explain: bool, answer: Answer) -> None:
        """A message without an id is known by its content, as it is when it is labelled."""
        document, content = Body.document_of(message), content_id(message)
        identity = id_bytes(message.id) if message.id else content.encode()
        job = Job(
            Body.for_retention(content, document),
            identity,
            document,
            None,
            explain,
            id_bytes(message.recipient or "", "recipient"),
        )
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._gather, 0, 0)
        self._waiting.setdefault((via, model), []).append(_Waiting(job, answer, time.monotonic()))
        self._arrivals += 1

    async def learn(self, model: str, lessons: list[Lesson]) -> list[Outcome | InputError]:
        def learn(engine: Engine) -> list[Outcome | InputError]:
            outcomes: list[Outcome | InputError] = []
            isolating(
                lambda part: outcomes.extend(engine.learn(model, part)),
                lessons,
                lambda _, error: outcomes.append(error),
            )
            with contextlib.suppress(UnavailableError):
                stats.add(self.database, engine.events)
            return outcomes

        return await self.in_office(learn)

    async def in_office(self, task: Callable[[Engine], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._office, task, self._office_engine)

    def ready_engine(self) -> Engine:
        """The engine with the copies, for use on the event loop. While Redis is away, it fails without waiting."""
        if self._outage:
            raise UnavailableError(str(self._outage))
        return self._engine

    async def catch_up(self) -> bool:
        """Between requests. Gives whether a model had changed."""
        try:
            if self._outage:
                await self.in_office(lambda engine: engine.database.now())
                self._outage = None
            changed = self._engine.follow()
            stats.add(self.database, self._engine.events)
            return changed
        except (UnavailableError, ModelError) as error:
            self._notice(error)
            return False

    def _notice(self, error: SpamdError) -> None:
        if isinstance(error, BrokenError):
            self._outage = error

    def _gather(self, seen: int, quiet_turns: int) -> None:
        """Let the loop read the requests that have already arrived. A new connection takes it a few turns."""
        quiet_turns = 0 if self._arrivals > seen else quiet_turns + 1
        if quiet_turns < _QUIET_TURNS and self._arrivals < _GATHERED:
            asyncio.get_running_loop().call_soon(self._gather, self._arrivals, quiet_turns)
            return
        groups, self._waiting, self._arrivals = self._waiting, {}, 0
        for (via, model), group in groups.items():
            for start in range(0, len(group), BATCH_ENTRIES):
                isolating(
                    partial(self._score, via, model),
                    group[start : start + BATCH_ENTRIES],
                    lambda each, error: each.answer(error),
                )

    def _score(self, via: str, model: str, batch: list[_Waiting]) -> None:
        try:
            verdicts = publishing.score(self.ready_engine(), model, [each.job for each in batch])
        except (UnavailableError, ModelError) as error:
            self._complain("no verdict can be given", error)
            for each in batch:
                each.answer(error)
            return
        try:
            for streams, places in self.database.layout.by_partition([each.job.id for each in batch]):
                own = [verdicts[place] for place in places]
                entries, _ = publishing.publish(streams, [batch[place].job for place in places], own, via)
                for verdict, entry in zip(own, entries, strict=True):
                    verdict.entry = entry.decode() if entry else None
        except UnavailableError as error:
            self._complain("verdicts are given but not retained", error)
        now = time.monotonic()
        publishing.count(self._engine, verdicts, via, Counter([1000 * (now - each.since) for each in batch]))
        for each, verdict in zip(batch, verdicts, strict=True):
            verdict.id = each.job.id.decode(errors="replace")
            each.answer(verdict)

    def _complain(self, event: str, error: SpamdError) -> None:
        """Once for each spell of trouble."""
        self._notice(error)
        if time.monotonic() - self._complained.get(event, -_QUIET_SECONDS) >= _QUIET_SECONDS:
            log.warning(event, cause=str(error))
        self._complained[event] = time.monotonic()
