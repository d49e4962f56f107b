"""The one step that classifies a batch and publishes its verdicts, for workers and listeners alike."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar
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
from spamd.store.streams import answers
from spamd.store.streams.answers import Extra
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


def classify_and_publish(
    engine: Engine,
    model: str,
    jobs: Sequence[Job],
    source: Partition | str,
    recover: Callable[[Exception], bool],
    stamps: list[str] | None = None,
) -> list[Verdict]:
    """``source`` is the partition that the messages wait in, or the name of the listener that took them.

    ``recover`` is told why publishing failed. It raises, or gives whether to try again past Redis' memory limit.
    ``stamps`` are the model's, if they were read after the messages.
    """
    options = {n: Asked(job.explain, job.recipient) for n, job in enumerate(jobs) if job.explain or job.recipient}
    documents = [job.document for job in jobs]
    verdicts, pieces, stamp = engine.classified(model, documents, options, traced=True, stamps=stamps)
    traces = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    if isinstance(source, Partition):
        entries, now = _publish(source, "", jobs, verdicts, stamp, traces, recover)
        counted = [verdict for verdict, entry in zip(verdicts, entries, strict=True) if entry]
        added = Counter([entry.partition(b"-")[0] for entry in entries if entry])
        _count(engine, counted, "stream", {now - int(ms): number for ms, number in added.items()})
        return verdicts
    try:
        groups = engine.database.partitions.by_partition([job.id for job in jobs])
    except UnavailableError as error:
        groups = []
        recover(error)
    for partition, places in groups:
        own = [jobs[n] for n in places], [verdicts[n] for n in places], stamp, traces[places]
        entries, _ = _publish(partition, source, *own, recover)
        for place, entry in zip(places, entries, strict=False):
            verdicts[place].entry = entry.decode() if entry else None
    answered = time.monotonic()
    _count(engine, verdicts, source, Counter([1000 * (answered - job.arrived) for job in jobs]))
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


def _publish(
    partition: Partition,
    via: str,
    jobs: Sequence[Job],
    verdicts: list[Verdict],
    stamp: str,
    traces: Bytes,
    recover: Callable[[Exception], bool],
) -> tuple[list[bytes], int]:
    """Gives each message's entry id, or nothing where another worker was first; and Redis' time in milliseconds."""
    entries, ids = [job.entry for job in jobs], [job.id for job in jobs]
    extras = {
        n: Extra(job.reply, job.recipient, _more_fields(job, verdicts[n]))
        for n, job in enumerate(jobs)
        if job.reply or job.explain or job.recipient or verdicts[n].reason
    }
    packed = pack_traces(stamp, ids, traces.tobytes())
    send = partial(answers.publish, partition, via, entries, ids, verdicts, extras, packed)
    try:
        return send()
    except Exception as error:
        return send(past_limit=True) if recover(error) else ([], 0)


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
