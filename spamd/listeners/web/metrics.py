"""Prometheus metrics. They come from Redis, so they cover every process of the deployment."""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from spamd.admin.status import gather
from spamd.engine.publish import LATENCY_BOUNDS
from spamd.listeners import LISTENERS
from spamd.settings import Settings
from spamd.store import stats
from spamd.store.database import Database

_COUNTERS = {
    "verdicts": ("Verdicts given.", ["model", "label", "sureness"]),
    "labels": ("Labels learnt, new or changed.", ["model", "label"]),
    "disagreements": ("Labels learnt that the model would not have given.", ["model", "label"]),
    "dequeued": ("Messages that left the queue with a decision.", ["model", "how"]),
    "dropped": ("Messages that retention dropped from the queue.", ["model"]),
    "rejects": ("Entries rejected.", ["stream"]),
    "lost": ("Pending entries that someone else deleted.", []),
}


def _gauge(name: str, text: str, labels: list[str], rows: Iterable[tuple[Any, ...]]) -> Metric:
    """A row has the labels' values, and then the number."""
    gauge = GaugeMetricFamily(f"spamd_{name}", text, labels=labels)
    for *values, number in rows:
        gauge.add_metric(values, number)
    return gauge


class Metrics(Collector):
    def __init__(self, database: Database, settings: Settings) -> None:
        self._status, self._totals = gather(database, settings.retention), stats.totals(database)

    def collect(self) -> Iterator[Metric]:
        yield from self._counters()
        yield self._latency()
        status = self._status
        yield _gauge("workers", "Workers that are alive.", [], [(len(status.workers),)])
        yield _gauge("problems", "Problems that `spamd status` names.", [], [(len(status.problems),)])
        entries = [(name, each.entries) for name, each in status.backlog.items()]
        yield _gauge("backlog_entries", "Entries not finished.", ["stream"], entries)
        ages = [(name, each.oldest_seconds) for name, each in status.backlog.items()]
        yield _gauge("backlog_age_seconds", "Age of the oldest entry not finished.", ["stream"], ages)
        examples = [(name, *row) for name, each in status.models.items() for row in each.examples.items()]
        yield _gauge("model_examples", "Examples stored.", ["model", "label"], examples)
        counts = [(name, each.counts) for name, each in status.models.items()]
        yield _gauge("model_fields", "Counts stored.", ["model"], counts)
        waiting = [(name, each.waiting) for name, each in status.models.items()]
        yield _gauge("queue_messages", "Messages that wait for a person.", ["model"], waiting)
        groups = [(name, each.groups) for name, each in status.models.items()]
        yield _gauge("queue_groups", "The groups that they wait in.", ["model"], groups)
        ages = [(name, each.waiting_seconds) for name, each in status.models.items()]
        yield _gauge("queue_age_seconds", "Age of the oldest that waits.", ["model"], ages)
        used = {each.address: each.used_bytes for each in status.servers}
        yield _gauge("redis_used_bytes", "Memory that Redis uses.", ["server"], used.items())
        most = {each.address: each.limit_bytes for each in status.servers}
        yield _gauge("redis_limit_bytes", "Redis' maxmemory; 0 for none.", ["server"], most.items())

    def _counters(self) -> Iterator[Metric]:
        # A series that starts at zero lets rate() see its first event.
        expected: list[tuple[str, ...]] = [("rejects", "messages"), ("rejects", "feedback"), ("lost",)]
        for model, each in self._status.models.items():
            expected.append(("dropped", model))
            expected += [(kind, model, label) for kind in ("labels", "disagreements") for label in each.examples]
            expected += [("verdicts", model, label, how) for label in each.examples for how in ("sure", "unsure")]
        totals = dict.fromkeys(expected, 0) | self._totals
        for name, (text, labels) in _COUNTERS.items():
            counter = CounterMetricFamily(f"spamd_{name}", text, labels=labels)
            for (kind, *values), number in totals.items():
                if kind == name:
                    counter.add_metric(values, number)
            yield counter

    def _latency(self) -> Metric:
        histogram = HistogramMetricFamily(
            "spamd_latency_seconds", "From a message's arrival to its verdict.", labels=["via"]
        )
        bounds = [*(str(bound / 1000) for bound in LATENCY_BOUNDS), "+Inf"]
        for via in ("stream", *LISTENERS):
            counts = accumulate(self._totals.get(("latency", via, str(n)), 0) for n in range(len(bounds)))
            seconds = self._totals.get(("latency_microseconds", via), 0) / 1e6
            histogram.add_metric([via], list(zip(bounds, counts, strict=True)), seconds)
        return histogram
