"""The command that says how a deployment is doing."""

import sys
from typing import TYPE_CHECKING

import click

from spamd.cli.common import json_option, print_json, server_of, with_settings

if TYPE_CHECKING:
    from spamd.settings import Settings
    from spamd.store.server import Server


@click.command()
@click.option("--check", is_flag=True, help="Exit with 1 if anything is wrong or missing.")
@json_option
@with_settings()
def status(settings: "Settings", check: bool, as_json: bool) -> None:
    """Show the models, the backlog, the workers, and what needs attention."""
    from spamd.admin.status import gather
    from spamd.store.database import Database

    found = gather(Database(settings), settings.retention)
    if as_json:
        print_json(found)
    else:
        messages, scored = found.streams["messages"], found.streams["scored"]
        retained, is_split = messages.entries + scored.entries, sum(len(each.partitions) for each in found.servers) > 1
        reach = _span(messages.oldest_seconds if messages.entries else scored.oldest_seconds)
        if messages.entries and scored.entries:
            reach += f", and {_span(scored.oldest_seconds)} for the listeners' messages"
        rows = [
            ("redis", server_of(settings)),
            *(("server", _server_line(each, retained if is_split else None)) for each in found.servers),
            ("workers", str(len(found.workers))),
            ("retained", f"{retained:,} messages; labelling by id reaches back {reach}"),
        ]
        rows += [
            (name, f"{each.entries:,} waiting" + f", the oldest for {_span(each.oldest_seconds)}" * bool(each.entries))
            for name, each in found.backlog.items()
        ]
        for name, model in found.models.items():
            examples = ", ".join(f"{count:,} {label}" for label, count in model.examples.items())
            rows.append(
                (
                    "model",
                    f"{name} ({model.estimator}): {examples}"
                    + f"; {model.recipients:,} recipients" * bool(model.recipients),
                )
            )
        for name, value in rows:
            click.echo(f"{name:<10}{value}")
        click.echo()
        for problem in found.problems:
            click.secho(f"! {problem}", fg="yellow")
        if not found.problems:
            click.secho("All is well.", fg="green")
    sys.exit(check and bool(found.problems))


def _server_line(server: "Server", messages: int | None) -> str:
    memory = f"{server.used_bytes / 1e6:,.0f} MB" + f" of {server.limit_bytes / 1e6:,.0f} MB" * bool(server.limit_bytes)
    line = f"{server.version}, {memory}, persistence {server.persistence}"
    if messages is None:
        return line
    share = f"{server.messages / max(messages, 1):.0%} of the messages"
    return f"{server.address}: {line}; partitions {' '.join(map(str, server.partitions)) or 'none'}, {share}"


def _span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"


COMMANDS = (status,)
