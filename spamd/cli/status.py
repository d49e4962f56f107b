"""The command that says how a deployment is doing."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from spamd.cli import options
from spamd.cli.common import Call, number_of, warning, with_call

if TYPE_CHECKING:
    from spamd.admin.status import Status
    from spamd.store.server import Server


@click.command()
@click.option("--check", is_flag=True, help="Exit with 1 if anything is wrong or missing.")
@with_call(options.json)
def status(call: Call, check: bool) -> None:
    """Show the models, the backlog, the workers, and what needs attention."""
    from spamd.admin.status import gather

    found = gather(call.database, call.settings.retention)
    table = [f"{name:<10}{value}" for name, value in [("redis", call.server), *_rows(found)]]
    advice = [warning(problem) for problem in found.problems] or [click.style("All is well.", fg="green")]
    call.show(found, [*table, "", *advice])
    sys.exit(check and bool(found.problems))


def _rows(found: "Status") -> Iterator[tuple[str, str]]:
    messages, scored = found.streams["messages"], found.streams["scored"]
    retained, is_split = messages.entries + scored.entries, sum(len(each.partitions) for each in found.servers) > 1
    reach = _span(messages.oldest_seconds if messages.entries else scored.oldest_seconds)
    if messages.entries and scored.entries:
        reach += f", and {_span(scored.oldest_seconds)} for the listeners' messages"
    yield from (("server", _server_line(each, retained if is_split else None)) for each in found.servers)
    yield "workers", str(len(found.workers))
    yield "retained", f"{number_of(retained, 'message')}; labelling by id reaches back {reach}"
    for name, backlog in found.backlog.items():
        oldest = f", the oldest for {_span(backlog.oldest_seconds)}" if backlog.entries else ""
        yield name, f"{backlog.entries:,} waiting{oldest}"
    for name, model in found.models.items():
        examples = ", ".join(f"{count:,} {label}" for label, count in model.examples.items())
        recipients = f"; {number_of(model.recipients, 'recipient')}" if model.recipients else ""
        rules = f"; {number_of(model.rules, 'rule')}" if model.rules else ""
        yield "model", f"{name} ({model.estimator}): {examples}{recipients}{rules}"
        if model.waiting:
            groups = number_of(model.groups, "group")
            yield "queue", f"{model.waiting:,} waiting in {groups}, the oldest for {_span(model.waiting_seconds)}"


def _server_line(server: "Server", messages: int | None) -> str:
    limit = f" of {server.limit_bytes / 1e6:,.0f} MB" if server.limit_bytes else ""
    line = f"{server.version}, {server.used_bytes / 1e6:,.0f} MB{limit}, persistence {server.persistence}"
    if messages is None:
        return line
    share = f"{server.messages / max(messages, 1):.0%} of the messages"
    return f"{server.address}: {line}; partitions {' '.join(map(str, server.partitions)) or 'none'}, {share}"


def _span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"
