"""How a deployment is doing, and what is wrong or missing, in words."""

from collections.abc import Iterator

from msgspec import Struct

from spamd.errors import ModelError
from spamd.settings import Retention
from spamd.store import server, stats
from spamd.store.database import Database
from spamd.store.keys import GROUP
from spamd.store.model.packed import RECORD_BYTES
from spamd.store.moderation.queued import QueueView
from spamd.store.moderation.rules import count_rules
from spamd.store.streams.backlog import Backlog, StreamStatus, stream_status
from spamd.store.streams.retention import UNREAD_WHEN_FULL, headroom, policies

_FEW_EXAMPLES = 20
_SLOW_SECONDS = 60
_BEHIND_SECONDS = 3600
_OLDER_MODEL_SECONDS = 86400
_MAKE_DURABLE = (
    "Run `CONFIG SET appendonly yes` on the running server, wait until `INFO persistence` shows no rewrite scheduled "
    "or in progress, and then run `CONFIG REWRITE`. A restart with only redis.conf changed would start it empty."
)


class ModelStatus(Struct, omit_defaults=True):
    estimator: str
    examples: dict[str, int]
    counts: int
    """How many counts are stored."""
    recipients: int
    """How many have personal labels."""
    rules: int
    waiting: int
    """How many messages are in its queue."""
    groups: int
    waiting_seconds: float
    """For how long the oldest has been."""
    untrained: str | None = None
    """While a label has no example: the one of ``problems`` that says so."""


class Status(Struct):
    redis: str
    servers: list[server.Server]
    workers: list[str]
    backlog: dict[str, Backlog]
    streams: dict[str, StreamStatus]
    """Labelling by id reaches back as far as ``messages`` does, and for a listener's messages ``scored``."""
    rejects: int
    lost: int
    """Entries that someone deleted while they were pending."""
    models: dict[str, ModelStatus]
    problems: list[str]
    prefix: str


def gather(database: Database, retention: Retention) -> Status:
    now, workers = database.now(), database.workers()
    by_name: dict[str, list[StreamStatus]] = {}
    for partition in database.partitions.all:
        for name, policy in policies(partition, retention).items():
            by_name.setdefault(name, []).append(stream_status(partition, policy.stream, now))
    streams = {name: StreamStatus.total(parts) for name, parts in by_name.items()}
    backlog = {name: streams[name].groups.get(GROUP, Backlog()) for name in ("messages", "feedback")}
    totals, (yesterday,) = stats.totals(database), stats.totals_at(database, [int(now) - _OLDER_MODEL_SECONDS])
    lost = totals.get(("lost",), 0)
    described, rejects = server.describe(database), streams["rejects"].entries
    status = Status(
        database.redis.address, described, workers, backlog, streams, rejects, lost, {}, [], database.keys.prefix
    )
    status.problems += [
        f"Redis came back with an older copy of the model {name[1]} than spamd had seen, so labels were lost. Restore "
        "a backup with `spamd import`, or send them again. Make Redis durable: append-only, and with replicas, "
        "`wait_for_replicas`. This notice ends a day after the loss."
        for name, count in totals.items()
        if name[0] == "older_model" and count > yesterday.get(name, 0)
    ]
    status.problems += _stream_problems(status, retention)
    for name in database.model_names():
        status.problems += _add_model(status, database, name, now)
    status.problems += dict.fromkeys(problem for each in described for problem in _server_problems(each))
    status.problems += [
        f"No worker reads {stream}, which has entries. Producers must write to the {len(database.partitions.current)} "
        "partitions that `spamd status` lists."
        for stream in database.partitions.unread_elsewhere()
    ]
    return status


def _stream_problems(status: Status, retention: Retention) -> Iterator[str]:
    if not status.workers:
        yield "No worker is running, so the streams are not read. Start `spamd run`, or wait while it compiles."
    is_full = any(map(_is_nearly_full, status.servers))
    most_verdicts = min(retention.verdicts_entries, UNREAD_WHEN_FULL - 1) if is_full else retention.verdicts_entries
    for name, stream in status.streams.items():
        for group, behind in stream.groups.items():
            waited = f"{behind.entries:,} entries, the oldest for {behind.oldest_seconds:,.0f} s"
            if group == GROUP and name in status.backlog:
                if status.workers and max(behind.oldest_seconds, behind.pending_seconds) > _SLOW_SECONDS:
                    yield f"The workers are behind on {name}: {waited}. See their log, or add workers."
            elif behind.pending_seconds > _SLOW_SECONDS:
                yield (
                    f"The group {group!r} keeps {name} from being trimmed: it read an entry "
                    f"{behind.pending_seconds:,.0f} s ago and has not acknowledged it. Have its consumers take over "
                    "pending entries with XAUTOCLAIM, and XACK them."
                )
            elif behind.oldest_seconds > min(
                _BEHIND_SECONDS,
                getattr(retention, f"{name.replace('decisions', 'verdicts')}_days", retention.messages_days) * 86400,
            ) or (name in ("verdicts", "decisions") and behind.entries > most_verdicts):
                yield f"The group {group!r} keeps {name} from being trimmed: {waited}. Read them, or XGROUP DESTROY it."
    if status.rejects:
        yield f"There are rejects ({status.rejects:,}). `spamd rejects` shows why, and resends or deletes them."
    if status.lost:
        yield f"{status.lost:,} entries were deleted before they were finished. Let only spamd trim its streams."


def _server_problems(found: server.Server) -> Iterator[str]:
    if found.persistence == "none":
        yield "Redis saves nothing to disk, so a restart loses the models. " + _MAKE_DURABLE
    elif found.persistence == "snapshots":
        yield "Redis saves only snapshots, so a crash loses what came after the last one. " + _MAKE_DURABLE
    if found.eviction.startswith("allkeys"):
        yield f"Redis' policy {found.eviction} can delete the models. Set `maxmemory-policy noeviction`."
    if _is_nearly_full(found):
        yield (
            "Redis is nearly full of what cannot be trimmed: models, a backlog or other data. When it is full it "
            "refuses new entries. Raise `maxmemory`."
        )


def _is_nearly_full(found: server.Server) -> bool:
    return bool(found.limit_bytes) and found.limit_bytes - found.used_bytes < headroom(found.limit_bytes) / 2


def _add_model(status: Status, database: Database, name: str, now: float) -> Iterator[str]:
    store = database.model(name)
    try:
        state = store.state()
    except ModelError as error:
        yield str(error)
        return
    labels = state.settings.labels
    examples = {label: state.examples.get(label, 0) for label in labels}
    packed = (state.packing.page_bytes + state.packing.recent_bytes) // RECORD_BYTES
    counts, recipients = sum(store.counts(labels).sizes()) + packed, database.count_recipients(name)
    size = QueueView(store).size()
    queue = size.waiting, size.groups, round(max(now - size.oldest / 1000, 0), 3) if size.oldest else 0.0
    model = ModelStatus(state.settings.estimator, examples, counts, recipients, count_rules(store), *queue)
    status.models[name] = model
    if state.has_other_tokenizer:
        yield (
            f"The model {name} was counted by another version of spamd. "
            "Its entries wait until `spamd run` or `spamd rebuild` recounts it."
        )
    if missing := [label for label, count in examples.items() if not count]:
        model.untrained = (
            f"The model {name} has no example of {' or '.join(missing)}, so every verdict is unsure. "
            "Teach it with `spamd train` or `spamd learn`."
        )
        yield model.untrained
    elif state.settings.estimator == "adaptive":
        for label, count in examples.items():
            if count < max(_FEW_EXAMPLES, max(examples.values()) // 100):
                yield (
                    f"The model {name} has only {count} {label} example{'s' if count > 1 else ''}, so many verdicts "
                    f"are unsure. Label more {label} messages."
                )
