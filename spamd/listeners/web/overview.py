"""The endpoints that say how a model is doing."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request

from spamd.engine.engine import Engine
from spamd.engine.top import Top, strongest
from spamd.listeners.batcher import Batcher
from spamd.listeners.web.moderation import ModelQuery
from spamd.listeners.web.openapi import Endpoint
from spamd.listeners.web.requests import query
from spamd.settings import SPAM
from spamd.store import stats
from spamd.store.streams import rejects
from spamd.store.streams.rejects import Reject

_POINTS, _DAYS, _DAY = 60, 30, 86400


class HistoryQuery(ModelQuery):
    minutes: Annotated[int, Meta(ge=5, le=1440)] = 60


class Period(Struct):
    start: int
    seconds: float
    verdicts: int
    spam: int
    unsure: int
    labels: int
    disagreements: int


class Day(Struct):
    start: int
    verdicts: int
    automatic: int
    """Decided without a person: they did not wait, or left the queue by a revision or a rule."""
    sure: int
    overruled: int
    """Of the sure verdicts, by a label that the model would not have given."""
    decided: int
    """Left the queue by a person's label."""
    waited_seconds: float
    """Summed over those."""


def endpoints(batcher: Batcher) -> list[Endpoint]:
    async def history(request: Request) -> list[Period]:
        """What happened to one model in each of 60 periods, up to now."""
        return await batcher.inspect(partial(_history, query(request, HistoryQuery)))

    async def days(request: Request) -> list[Day]:
        """How much one model needed people on each of 30 days in UTC, up to today."""
        return await batcher.inspect(partial(_days, query(request, ModelQuery).model))

    async def top(request: Request) -> Top:
        """The words that speak most for each label."""
        return await batcher.survey("top", query(request, ModelQuery).model, strongest)

    async def rejected(_: Request) -> list[Reject]:
        """The 50 newest rejects."""
        return await batcher.inspect(
            lambda engine: [each for _, each in islice(rejects.newest_first(engine.database), 50)]
        )

    return [
        Endpoint("GET", "/v1/history", history, list[Period], query=HistoryQuery),
        Endpoint("GET", "/v1/days", days, list[Day], query=ModelQuery),
        Endpoint("GET", "/v1/top", top, Top, query=ModelQuery),
        Endpoint("GET", "/v1/rejects", rejected, list[Reject], role="admin"),
    ]


def _sums(engine: Engine, model: str, now: float, step: int, count: int) -> Iterator[tuple[int, Counter[str]]]:
    """For each period: its start, and how much each counter grew, in all and by each of its further names."""
    times = [(int(now) // step + 1 - n) * step for n in range(count, -1, -1)]
    totals = stats.totals_at(engine.database, times, daily=step == _DAY)
    for start, (before, after) in zip(times, pairwise(totals), strict=False):
        sums = Counter[str]()
        for (kind, *names), number in (Counter(after) - Counter(before)).items():
            if names[:1] == [model]:
                sums.update(dict.fromkeys([kind, *[f"{kind} {n} {name}" for n, name in enumerate(names[1:])]], number))
        yield start, sums


def _history(asked: HistoryQuery, engine: Engine) -> list[Period]:
    now, step = engine.database.now(), stats.STEP_SECONDS * math.ceil(60 * asked.minutes / _POINTS / stats.STEP_SECONDS)
    names = "verdicts", f"verdicts 0 {SPAM}", "verdicts 1 unsure", "labels", "disagreements"
    found = _sums(engine, asked.model, now, step, _POINTS)
    return [Period(start, min(step, now - start), *[sums[name] for name in names]) for start, sums in found]


def _days(model: str, engine: Engine) -> list[Day]:
    found = []
    for start, sums in _sums(engine, model, engine.database.now(), _DAY, _DAYS):
        decided, waited = (sums[f"{kind} 0 labelled"] + sums[f"{kind} 0 grouped"] for kind in ("dequeued", "waited_ms"))
        needed = max(sums["queued"], sums["verdicts 1 unsure"]) - (sums["dequeued"] - decided)
        automatic = min(max(sums["verdicts"] - needed, 0), sums["verdicts"])
        found.append(
            Day(start, sums["verdicts"], automatic, sums["verdicts 1 sure"], sums["overruled"], decided, waited / 1000)
        )
    return found
