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
from spamd.store.database import Database

T = TypeVar("T")
Answer = Callable[[Verdict | SpamdError], None]

_QUIET_SECONDS = 60


class _Waiting(NamedTuple):
    job: Job
    answer: Answer
    since: float


class Desk:
    def __init__(self, database: Database) -> None:
        self.database, self.engine = database, Engine(database)
        self._waiting: dict[tuple[str, str], list[_Waiting]] = {}
        # All but scoring runs in one other thread, on an engine that needs no copy of the counts.
        self._office, self._office_engine = ThreadPoolExecutor(1), Engine(database, copy=False)
        self._complained: dict[str, float] = {}

    def classify(self, via: str, model: str, message: Message, explain: bool, answer: Answer) -> None:
        """A message without an id is known by its content, as it is when it is labelled."""
        document, content = Body.document_of(message), content_id(message)
        identity = id_bytes(message.id) if message.id else content.encode()
        job = Job(Body.for_retention(content, document), identity, document, explain=explain)
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._work)
        self._waiting.setdefault((via, model), []).append(_Waiting(job, answer, time.monotonic()))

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

    def catch_up(self) -> bool:
        """Between requests. Gives whether a model had changed."""
        with contextlib.suppress(UnavailableError, ModelError):
            stats.add(self.database, self.engine.events)
            return self.engine.follow()
        return False

    def _work(self) -> None:
        groups, self._waiting = self._waiting, {}
        for (via, model), group in groups.items():
            for start in range(0, len(group), BATCH_ENTRIES):
                isolating(
                    partial(self._score, via, model),
                    group[start : start + BATCH_ENTRIES],
                    lambda each, error: each.answer(error),
                )

    def _score(self, via: str, model: str, batch: list[_Waiting]) -> None:
        try:
            verdicts = publishing.score(self.engine, model, [each.job for each in batch])
        except (UnavailableError, ModelError) as error:
            self._complain("no verdict can be given", error)
            for each in batch:
                each.answer(error)
            return
        for streams, places in self.database.by_partition([each.job.id for each in batch]):
            try:
                entries, _ = publishing.publish(
                    streams, [batch[n].job for n in places], [verdicts[n] for n in places], via
                )
                for place, entry in zip(places, entries, strict=True):
                    verdicts[place].entry = entry.decode() if entry else None
            except UnavailableError as error:
                self._complain("verdicts are given but not retained", error)
        now = time.monotonic()
        publishing.count(self.engine, verdicts, via, Counter([1000 * (now - each.since) for each in batch]))
        for each, verdict in zip(batch, verdicts, strict=True):
            verdict.id = each.job.id.decode(errors="replace")
            each.answer(verdict)

    def _complain(self, event: str, error: SpamdError) -> None:
        """Once for each spell of trouble."""
        if time.monotonic() - self._complained.get(event, -_QUIET_SECONDS) >= _QUIET_SECONDS:
            log.warning(event, cause=str(error))
        self._complained[event] = time.monotonic()
