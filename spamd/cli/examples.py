"""Commands that list the examples, and take back many of them."""

import os
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from spamd.cli import options
from spamd.cli.common import Call, local_time, number_of, printable, with_call

if TYPE_CHECKING:
    from spamd.admin.examples import Selection
    from spamd.store.model.examples import Example


@click.command()
@options.label
@options.since
@options.until
@options.given_by
@click.option("--search", metavar="TEXT", default="", help="Only examples that contain this, in any letter case.")
@with_call(options.limit, options.model, options.recipient, options.json)
def examples(call: Call, model: str, recipient: str | None, limit: int, **wanted: Any) -> None:
    """List the learnt examples, the newest first. With --json, one object a line."""
    from spamd.admin.examples import newest_first

    store = call.database.model(call.models(model)[0], os.fsencode(recipient or ""))
    for identity, example in islice(newest_first(store, _selection(call, model, **wanted)), limit or None):
        _show(call, identity, example)


@click.command()
@click.option("--limit", type=click.IntRange(0), default=0, help="How many to list.  [default: all]")
@with_call(options.model, options.json)
def doubts(call: Call, model: str, limit: int) -> None:
    """List the labels that the rest of the model contradicts, the likeliest mistakes first.

    With --json, one object a line. Mend one with `spamd learn LABEL --id ID`.
    """
    from spamd.admin import doubts
    from spamd.engine.engine import Engine

    call.expect_many_messages()
    found = doubts.doubts(own := Engine(call.database).model(call.models(model)[0]))
    for each in found[: limit or None]:
        if stored := own.store.examples([each.id])[0][0]:
            remark = f"looks {each.likelier:<7} {each.support:+6.1f}  "
            _show(call, each.id, stored.example, remark, likelier=each.likelier, support=each.support)
    if not found:
        click.echo(f"The model {model} contradicts none of its labels.", err=True)


def _show(call: Call, identity: bytes, example: "Example", remark: str = "", **more: object) -> None:
    name, time, document = identity.decode(errors="surrogateescape"), local_time(example.time), example.document
    content = {"text": document.text, "subject": document.subject, "features": document.features}
    content |= {"author": document.author, "by": example.by}
    summary = f"{document.subject} {document.text}".strip() or str(document.features or "")
    by = f"  by {printable(example.by)}" if example.by else ""
    call.show(
        {"id": name, "label": example.label, "time": time, **more} | {k: v for k, v in content.items() if v},
        [f"{time}  {example.label:<7} {remark}{printable(name):<25} {printable(summary, 70)}{by}"],
    )


def forget_since(
    call: Call, model: str, recipient: str | None, label: str | None, since: int, until: int | None, by: str | None
) -> None:
    from spamd.admin.examples import newest_first, undo
    from spamd.engine.engine import Engine

    learner = Engine(call.database, copy=False).learner(model, os.fsencode(recipient or ""))
    selection = _selection(call, model, label, since, until, by)
    if ids := [identity for identity, _ in newest_first(learner.model.store, selection)]:
        call.confirm(f"Take back {number_of(len(ids), 'label')} given since {local_time(since)}?")
    if done := undo(learner, ids, selection):
        call.rewrite_private_files()
    forgotten = number_of(done["forgotten"], "example")
    call.report(
        {"forgotten": done["forgotten"], "restored": done["restored"]},
        f"Forgot {forgotten}, and gave {done['restored']:,} their earlier label back: model {model}",
    )
    if not call.as_json and not recipient and call.database.count_recipients(model):
        click.echo("Personal labels stay. Take back one person's with --recipient.")


def _selection(
    call: Call, model: str, label: str | None, since: int | None, until: int | None, by: str | None, search: str = ""
) -> "Selection":
    from spamd.admin.examples import Selection

    stored = call.database.model(model).state().settings
    labels = [stored.label(label)] if label else stored.labels
    return Selection(labels, since or 0, 2**53 if until is None else until, search, by)
