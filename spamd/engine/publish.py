"""Scoring a batch and publishing its verdicts, for workers and listeners."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import msgspec
import numpy as np
from msgspec import Struct

from spamd.engine.classify import Asked
from spamd.engine.engine import Engine
from spamd.errors import InputError, UnavailableError
from spamd.message.document import Document
from spamd.moderation.sketches import Bytes
from spamd.results import Verdict
from spamd.store.moderation.arrivals import pack_traces
from spamd.store.redis.connection import FullError
from spamd.store.streams import answers
from spamd.store.streams.answers import Extra, Published
from spamd.store.streams.partition import Partition

T = TypeVar("T")

LATENCY_BOUNDS = (1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 60_000)
"""In milliseconds."""


class Job(Struct, gc=False):
    entry: bytes
    """The message's entry id. For a listener's message, what is to be retained of it, if anything."""
    id: bytes
    document: Document
    reply: str | None = None
    explain: bool = False
    recipient: bytes = b""
    arrived: float = 0.0
    """At a listener, by the monotonic clock."""


class Scored(NamedTuple):
    jobs: Sequence[Job]
    verdicts: list[Verdict]
    stamp: str
    traces: Bytes


def score(engine: Engine, model: str, jobs: Sequence[Job], stamps: list[str] | None = None) -> Scored:
    """``stamps`` are the model's, if they were read after the messages."""
    options = {n: Asked(job.explain, job.recipient) for n, job in enumerate(jobs) if job.explain or job.recipient}
    documents = [job.document for job in jobs]
    verdicts, pieces, stamp = engine.classified(model, documents, options, traced=True, stamps=stamps)
    return Scored(jobs, verdicts, stamp, pieces[0] if len(pieces) == 1 else np.concatenate(pieces))


def publish_for_stream(
    engine: Engine, scored: Scored, partition: Partition, make_room: Callable[[], bool]
) -> Callable[[], None]:
    """Gives a way to wait until it is done. ``make_room`` gives whether verdicts may pass a full Redis' limit."""
    sent = _send(partition, "", scored)

    def finish() -> None:
        try:
            entries, now = sent()
        except FullError:
            if not make_room():
                raise
            entries, now = _send(partition, "", scored, past_limit=True)()
        counted = [verdict for verdict, entry in zip(scored.verdicts, entries, strict=True) if entry]
        added = Counter([entry.partition(b"-")[0] for entry in entries if entry])
        _count(engine, counted, "stream", {now - int(ms): number for ms, number in added.items()})

    return finish


def publish_for_listener(
    engine: Engine, scored: Scored, via: str, on_error: Callable[[Exception], object]
) -> list[Verdict]:
    """A verdict that cannot be published is still given, without an entry."""
    jobs, verdicts, stamp, traces = scored
    try:
        groups = engine.database.partitions.by_partition([job.id for job in jobs])
    except UnavailableError as error:
        groups = []
        on_error(error)
    for partition, places in groups:
        own = Scored([jobs[n] for n in places], [verdicts[n] for n in places], stamp, traces[places])
        try:
            for verdict, entry in zip(own.verdicts, _send(partition, via, own)()[0], strict=True):
                verdict.entry = entry.decode()
        except Exception as error:
            on_error(error)
    answered = time.monotonic()
    _count(engine, verdicts, via, Counter([1000 * (answered - job.arrived) for job in jobs]))
    return verdicts


def isolating(handle: Callable[[list[T]], object], items: list[T], refuse: Callable[[T, InputError], None]) -> None:
    """Halve a batch that has bad input until the items at fault stand alone. No other failure is an item's fault."""
    try:
        handle(items)
    except InputError as error:
        if len(items) == 1:
            refuse(items[0], error)
        else:
            isolating(handle, items[: len(items) // 2], refuse)
            isolating(handle, items[len(items) // 2 :], refuse)


def _send(partition: Partition, via: str, scored: Scored, *, past_limit: bool = False) -> Callable[[], Published]:
    jobs, verdicts, stamp, traces = scored
    entries, ids = [job.entry for job in jobs], [job.id for job in jobs]
    extras = {
        n: Extra(job.reply, job.recipient, _more_fields(job, verdicts[n]))
        for n, job in enumerate(jobs)
        if job.reply or job.explain or (via and job.recipient) or verdicts[n].reason
    }
    packed = pack_traces(stamp, ids, traces.tobytes())
    return answers.publish(partition, via, entries, ids, verdicts, extras, packed, past_limit=past_limit)


def _count(engine: Engine, verdicts: Sequence[Verdict], via: str, waits: Mapping[float, int]) -> None:
    """``waits`` has how many of the messages waited how many milliseconds."""
    for (label, unsure), number in Counter([(verdict.label, verdict.unsure) for verdict in verdicts]).items():
        engine.events["verdicts", verdicts[0].model, label, "unsure" if unsure else "sure"] += number
    for wait, number in waits.items():
        engine.events["latency", via, str(bisect_left(LATENCY_BOUNDS, wait))] += number
        engine.events["latency_microseconds", via] += int(1000 * max(wait, 0) * number)


def _more_fields(job: Job, verdict: Verdict) -> list[str]:
    reason = ["reason", verdict.reason] if verdict.reason else []
    if verdict.evidence is None:
        return reason
    evidence, posteriors = (msgspec.json.encode(each).decode() for each in (verdict.evidence, verdict.posteriors))
    # Evidence has words of the message and may outlast it, so erasure must be able to tell whose they are.
    whose = ["recipient", quote(job.recipient, "@+")] if job.recipient else []
    return [*reason, "evidence", evidence, "posteriors", posteriors, *whose]
