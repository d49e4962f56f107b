"""Prometheus metrics. They come from Redis, so they cover every process of the deployment."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from spamd.admin.status import gather
from spamd.engine.publish import LATENCY_BOUNDS
from spamd.settings import Settings
from spamd.store import stats
from spamd.store.database import Database

_COUNTERS = {
    "verdicts": ("Verdicts given.", ["model", "label", "sureness"]),
    "labels": ("Labels learnt, new or changed.", ["model", "label"]),
    "disagreements": ("Labels learnt that the model would not have given.", ["model", "label"]),
    "rejects": ("Entries rejected.", ["stream"]),
    "lost": ("Pending entries that someone else deleted.", []),
}


def render(database: Database, settings: Settings) -> bytes:
    return generate_latest(_Deployment(database, settings))


class _Deployment(Collector):
    def __init__(self, database: Database, settings: Settings) -> None:
        self._status, self._totals = gather(database, settings.retention), stats.totals(database)

    def collect(self) -> Iterator[Metric]:
        yield from self._counters()
        yield self._latency()
        status, models = self._status, self._status.models.items()
        gauges: list[tuple[str, str, list[str], dict[tuple[str, ...], float]]] = [
            ("workers", "Workers that are alive.", [], {(): len(status.workers)}),
            ("problems", "Problems that `spamd status` names.", [], {(): len(status.problems)}),
            (
                "backlog_entries",
                "Entries not finished.",
                ["stream"],
                {(k,): v.entries for k, v in status.backlog.items()},
            ),
            (
                "backlog_age_seconds",
                "Age of the oldest entry not finished.",
                ["stream"],
                {(k,): v.oldest_seconds for k, v in status.backlog.items()},
            ),
            (
                "model_examples",
                "Examples stored.",
                ["model", "label"],
                {(k, label): n for k, v in models for label, n in v.examples.items()},
            ),
            ("model_fields", "Counts stored.", ["model"], {(k,): v.counts for k, v in models}),
            (
                "redis_used_bytes",
                "Memory that Redis uses.",
                ["server"],
                {(s.address,): s.used_bytes for s in status.servers},
            ),
            (
                "redis_limit_bytes",
                "Redis' maxmemory; 0 for none.",
                ["server"],
                {(s.address,): s.limit_bytes for s in status.servers},
            ),
        ]
        for name, text, labels, samples in gauges:
            gauge = GaugeMetricFamily(f"spamd_{name}", text, labels=labels)
            for values, number in samples.items():
                gauge.add_metric(values, number)
            yield gauge

    def _counters(self) -> Iterator[Metric]:
        # A series that starts at zero lets rate() see its first event.
        expected: list[tuple[str, ...]] = [("rejects", "messages"), ("rejects", "feedback"), ("lost",)]
        for model, each in self._status.models.items():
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
        for via in ("stream", "spamc", "http"):
            counts = accumulate(self._totals.get(("latency", via, str(n)), 0) for n in range(len(bounds)))
            histogram.add_metric(
                [via], list(zip(bounds, counts, strict=True)), self._totals.get(("latency_microseconds", via), 0) / 1e6
            )
        return histogram
