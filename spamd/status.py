"""How a deployment is doing, and what is wrong or missing, in words."""

from msgspec import Struct

from spamd.errors import ModelError
from spamd.store.database import Database
from spamd.store.streams import Backlog

FEW_EXAMPLES = 20
_SLOW_SECONDS = 60


class ModelStatus(Struct):
    estimator: str
    examples: dict[str, int]


class Status(Struct):
    redis: str
    workers: list[str]
    backlog: dict[str, Backlog]
    rejects: int
    models: dict[str, ModelStatus]
    problems: list[str]


def gather(database: Database) -> Status:
    now, workers = database.now(), list(database.workers()[0])
    backlog = {
        name: Backlog.total([streams.backlog(getattr(streams.keys, name), now) for streams in database.partitions])
        for name in ("messages", "feedback")
    }
    rejects = sum(streams.length(streams.keys.rejects) for streams in database.partitions)
    status = Status(database.link.address, workers, backlog, rejects, {}, [])
    if not workers:
        status.problems.append("No worker is running, so the streams are not read. Start `spamd run`.")
    for name, waiting in backlog.items():
        if workers and waiting.oldest_seconds > _SLOW_SECONDS:
            status.problems.append(
                f"The oldest entry in {name} has waited {waiting.oldest_seconds:.0f} s. See the log."
            )
    if rejects:
        status.problems.append(f"{rejects:,} entries were rejected. Their causes are in the rejects stream.")
    for name in database.model_names():
        _add_model(status, database, name)
    return status


def _add_model(status: Status, database: Database, name: str) -> None:
    try:
        state = database.model(name).state()
    except ModelError as error:
        status.problems.append(str(error))
        return
    examples = {label: state.examples.get(label, 0) for label in state.settings.labels}
    status.models[name] = ModelStatus(state.settings.estimator, examples)
    if missing := [label for label, count in examples.items() if not count]:
        status.problems.append(
            f"The model {name} has no example of {' or '.join(missing)}, so every verdict is unsure. "
            "Teach it with `spamd learn`."
        )
    elif state.settings.estimator == "adaptive":
        status.problems += [
            f"The model {name} has only {count} {label} example{'s' * (count > 1)}, so many verdicts are unsure. "
            f"Label more {label} messages."
            for label, count in examples.items()
            if count < max(FEW_EXAMPLES, max(examples.values()) // 100)
        ]
