"""Commands that list examples and rejects, and act on those listed."""

import os
from itertools import islice
from typing import TYPE_CHECKING

import click

from spamd.cli.common import (
    confirm,
    json_option,
    known_models,
    model_option,
    print_json,
    printable,
    recipient_option,
    rewrite_private_files,
    server_of,
    with_settings,
    yes_option,
)
from spamd.cli.times import local_time, since_option, until_option

if TYPE_CHECKING:
    from spamd.admin.examples import Selection
    from spamd.settings import Settings
    from spamd.store.model.store import ModelStore

label_option = click.option("--label", help="Only examples with this label.")
_limit_option = click.option(
    "--limit", type=click.IntRange(0), default=50, show_default=True, help="How many to list; 0 for all."
)


@click.command()
@label_option
@since_option
@until_option
@click.option("--search", metavar="TEXT", default="", help="Only examples that contain this, in any letter case.")
@_limit_option
@model_option
@recipient_option
@json_option
@with_settings()
def examples(
    settings: "Settings",
    model: str,
    recipient: str | None,
    label: str | None,
    since: int | None,
    until: int | None,
    search: str,
    limit: int,
    as_json: bool,
) -> None:
    """List the learnt examples, the newest first. With --json, one object a line."""
    from spamd.admin.examples import newest_first
    from spamd.store.database import Database

    database = Database(settings)
    store = database.model(known_models(database, [model])[0], os.fsencode(recipient or ""))
    selection = _selection(database.model(model), label, since, until)._replace(search=search)
    for identity, example in islice(newest_first(store, selection), limit or None):
        name, time, document = (
            identity.decode(errors="surrogateescape"),
            local_time(example.time / 1e6),
            example.document,
        )
        if as_json:
            content = {"text": document.text, "subject": document.subject, "features": document.features}
            print_json({"id": name, "label": example.label, "time": time} | {k: v for k, v in content.items() if v})
        else:
            summary = f"{document.subject} {document.text}".strip() or str(document.features or "")
            click.echo(f"{time}  {example.label:<7} {printable(name):<25} {printable(summary, 70)}")


def forget_since(
    settings: "Settings",
    model: str,
    recipient: str | None,
    label: str | None,
    since: int,
    until: int | None,
    yes: bool,
    as_json: bool,
) -> None:
    from spamd.admin.examples import newest_first, undo
    from spamd.engine.engine import Engine
    from spamd.store.database import Database

    database = Database(settings)
    learner = Engine(database, copy=False).learner(model, os.fsencode(recipient or ""))
    selection = _selection(database.model(model), label, since, until)
    if ids := [identity for identity, _ in newest_first(learner.model.store, selection)]:
        confirm(f"Take back {len(ids):,} labels given since {local_time(since / 1e6)}?", yes)
    if done := undo(learner, ids, selection):
        rewrite_private_files(settings)
    if as_json:
        print_json({"forgotten": done["forgotten"], "restored": done["restored"], "redis": server_of(settings)})
    else:
        click.echo(
            f"Forgot {done['forgotten']:,} examples, and gave {done['restored']:,} their earlier label back: "
            f"model {model} on {server_of(settings)}"
        )
        if not recipient and database.count_recipients(model):
            click.echo("Personal labels stay. Take back one person's with --recipient.")


def _selection(store: "ModelStore", label: str | None, since: int | None, until: int | None) -> "Selection":
    from spamd.admin.examples import Selection

    stored = store.state().settings
    return Selection([stored.label(label)] if label else stored.labels, since or 0, 2**53 if until is None else until)


@click.command()
@click.argument("chosen", metavar="[REJECT]...", nargs=-1)
@click.option("--resend", is_flag=True, help="Move them back to the streams they came from.")
@click.option("--delete", is_flag=True, help="Delete them.")
@_limit_option
@yes_option
@json_option
@with_settings()
def rejects(
    settings: "Settings", chosen: tuple[str, ...], resend: bool, delete: bool, limit: int, yes: bool, as_json: bool
) -> None:
    """List rejected entries with their causes, the newest first; or act on the named ones, or on all."""
    from spamd.store.database import Database
    from spamd.store.streams import rejects as stored

    if resend and delete:
        raise click.UsageError("Give --resend or --delete, not both.")
    found = (pair for pair in stored.newest_first(Database(settings)) if not chosen or pair[1].reject in chosen)
    if resend or delete:
        oldest_first = list(found)[::-1]
        if delete and oldest_first:
            confirm(f"Delete {len(oldest_first):,} rejects?", yes)
        act, verb = (stored.resend, "resent") if resend else (stored.delete, "deleted")
        count = sum(act(*pair) for pair in oldest_first)
        if as_json:
            print_json({verb: count, "redis": server_of(settings)})
        else:
            click.echo(f"{verb.capitalize()} {count:,} on {server_of(settings)}")
        return
    for _, reject in islice(found, limit or None):
        if as_json:
            print_json(reject)
        else:
            click.echo(printable(f"{reject.reject} from {reject.stream}, id {reject.id[:60]}: {reject.error}"))


COMMANDS = (examples, rejects)
