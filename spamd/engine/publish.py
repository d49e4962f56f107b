"""Score a batch and publish its verdicts. Workers and listeners both do it here."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote

import msgspec
from msgspec import Struct

from spamd.engine.core import Engine
from spamd.features.document import Document
from spamd.results import Verdict
from spamd.store.streams import Extra, Streams

LATENCY_BOUNDS = (1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 60_000)
"""In milliseconds."""


class Job(Struct, gc=False):
    entry: bytes
    """The message's entry id. For a listener's message, what is to be retained of it."""
    id: bytes
    document: Document
    reply: str | None = None
    explain: bool = False
    recipient: bytes = b""


def score(engine: Engine, model: str, jobs: Sequence[Job]) -> list[Verdict]:
    explain = {place for place, job in enumerate(jobs) if job.explain}
    recipients = {place: job.recipient for place, job in enumerate(jobs) if job.recipient}
    return engine.classify(model, [job.document for job in jobs], explain, recipients)


def publish(
    streams: Streams, jobs: Sequence[Job], verdicts: Sequence[Verdict], via: str = ""
) -> tuple[list[bytes | None], int]:
    """Gives each verdict's entry id, or None where another worker was first; and Redis' time in milliseconds."""
    columns: list[Sequence[bytes | str]] = [
        [job.entry for job in jobs],
        [job.id for job in jobs],
        [verdict.label for verdict in verdicts],
        _as_text([verdict.score for verdict in verdicts]),
        _as_text([verdict.probability for verdict in verdicts]),
        [b"1" if verdict.unsure else b"0" for verdict in verdicts],
    ]
    extras = {
        n: Extra(job.reply, job.recipient, _explanation(job, verdicts[n]))
        for n, job in enumerate(jobs)
        if job.reply or job.explain or job.recipient
    }
    return streams.publish(verdicts[0].model, via, columns, extras)


def count(engine: Engine, verdicts: Sequence[Verdict], via: str, waits: Counter[float]) -> None:
    """``waits`` has how many of the messages waited how many milliseconds."""
    for (label, unsure), number in Counter([(verdict.label, verdict.unsure) for verdict in verdicts]).items():
        engine.events["verdicts", verdicts[0].model, label, "unsure" if unsure else "sure"] += number
    for wait, number in waits.items():
        engine.events["latency", via, str(bisect_left(LATENCY_BOUNDS, wait))] += number
        engine.events["latency_microseconds", via] += int(1000 * max(wait, 0) * number)


def _as_text(numbers: list[float]) -> list[bytes]:
    return msgspec.json.encode(numbers)[1:-1].split(b",")


def _explanation(job: Job, verdict: Verdict) -> list[str]:
    if verdict.evidence is None:
        return []
    evidence, posteriors = (msgspec.json.encode(each).decode() for each in (verdict.evidence, verdict.posteriors))
    # Evidence has words of the message and may outlast it, so erasure must be able to tell whose they are.
    whose = ["recipient", quote(job.recipient, "@+")] if job.recipient else []
    return ["evidence", evidence, "posteriors", posteriors, *whose]
