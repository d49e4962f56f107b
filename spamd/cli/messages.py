"""Commands that classify, learn and forget messages."""

import os
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO

import click

import spamd
from spamd import limits
from spamd.cli import options
from spamd.cli.common import Call, printable, progress, verdict_line, with_call
from spamd.cli.examples import forget_since

_FEW_MESSAGES = 100

_id_option = click.option("--id", "identity", help="The message's id. Alone, it names a message seen before.")
_body_options = options.stacked(
    click.argument("text", required=False),
    click.option("--mail", type=click.File("rb"), help="A raw mail, or - for standard input."),
    click.option("--features", metavar="JSON", help='Named values, such as \'{"country": "NZ"}\'.'),
    click.option("--author", metavar="NAME", help="Who wrote it.  [default: a mail's sender]"),
    options.recipient,
    options.model,
    options.json,
)


@click.command()
@_body_options
@click.option("--explain", is_flag=True, help="Show the features that decided.")
@click.option("--check", is_flag=True, help="Exit with 1 for sure spam.")
@click.option("--file", "files", multiple=True, type=click.Path(), help="A file or folder of messages, or -.")
@with_call(options.file_reading)
def classify(
    call: Call, model: str, recipient: str | None, files: tuple[str, ...], explain: bool, check: bool, **given: Any
) -> None:
    """Give a verdict on TEXT (- for standard input), a mail, or each message in a file."""
    body = {name: given.pop(name) for name in ("text", "mail", "features", "author")}
    if files and any(part is not None for part in body.values()):
        raise click.UsageError("Give either --file or one message. For several files, repeat --file.")
    if files:
        verdicts = _classify_files(call, model, files, explain, recipient, given)
    else:
        message = _message(**body, recipient=recipient)
        verdicts = iter([(call.filter(model).classify(message, explain=explain), "")])
    found_spam = False
    for verdict, text in verdicts:
        found_spam |= verdict.is_sure_spam
        call.show(verdict, _verdict_lines(verdict, text))
    sys.exit(check and found_spam)


def _classify_files(
    call: Call, model: str, names: tuple[str, ...], explain: bool, recipient: str | None, given: dict[str, Any]
) -> Iterator[tuple["spamd.Verdict", str]]:
    from msgspec.structs import replace

    from spamd.batches import batches
    from spamd.training.corpus import settings_by_model
    from spamd.training.files.reading import opened, read_rows
    from spamd.training.files.rows import Options

    reading = Options(labelled=False, **given).for_model(settings_by_model(call.settings, call.database).get(model))
    with opened(names) as files, call.filter(model) as spam_filter:
        rows = read_rows(files, reading) if sys.stdout.isatty() else progress(read_rows(files, reading), "Classifying")
        for batch in batches(rows, lambda row: row.message.size):
            if len(batch) > _FEW_MESSAGES:
                call.expect_many_messages()
            messages = [replace(row.message, recipient=recipient) for row in batch]
            for row, verdict in zip(batch, spam_filter.classify_many(messages, explain=explain), strict=True):
                verdict.id = row.id or f"{row.file}:{row.line}"
                yield verdict, row.message.text or ""


def _verdict_lines(verdict: "spamd.Verdict", text: str) -> Iterator[str]:
    yield "  ".join(filter(None, [verdict_line(verdict), printable(verdict.id or ""), printable(text, 60)]))
    for name, weight in (verdict.evidence or {}).items():
        yield click.style(f"  {weight:+6.2f}  {printable(name)}", fg="red" if weight > 0 else "green")


@click.command()
@click.argument("label")
@click.option(
    "--group/--alone", default=None, help="For its whole group in the queue?  [default: if that goes by its id]"
)
@with_call(_body_options, _id_option, options.by)
def learn(call: Call, label: str, model: str, by: str, group: bool | None, **body: Any) -> None:
    """Teach the model that a message is LABEL, such as spam or normal."""
    message = _message(**body)
    outcome = call.filter(model).learn(message, label, by=by, group=group)
    call.report({"outcome": outcome, "model": model}, f"{outcome}: model {model}")


@click.command()
@with_call(_body_options, _id_option, options.since, options.until, options.label, options.given_by, options.yes)
def forget(
    call: Call, model: str, label: str | None, since: int | None, until: int | None, by: str | None, **body: Any
) -> None:
    """Take back one label exactly, or with --since, all those of a bad hour."""
    if since is not None and all(part is None for name, part in body.items() if name != "recipient"):
        forget_since(call, model, body["recipient"], label, since, until, by)
        return
    if (label, since, until, by) != (None, None, None, None):
        raise click.UsageError("Give either one message, or --since with any of --until, --label and --by.")
    message = _message(**body)
    if (outcome := call.filter(model).forget(message)) == "forgotten":
        call.rewrite_private_files()
    call.report({"outcome": outcome, "model": model}, f"{outcome}: model {model}")


def _message(
    text: str | None,
    mail: BinaryIO | None,
    features: str | None,
    author: str | None,
    recipient: str | None,
    identity: str | None = None,
) -> "spamd.Message":
    from spamd.message.fields import parse_features

    if text is None and mail is None and features is None and identity is None:
        raise click.UsageError("Give a message: TEXT, --mail or --features.")
    if text == "-":
        text = sys.stdin.buffer.read(limits.MESSAGE_BYTES + 1).decode("utf-8-sig", "replace").removesuffix("\n")
    values = None if features is None else parse_features(os.fsencode(features), "--features")
    return spamd.Message(
        text, mail.read(limits.MESSAGE_BYTES + 1) if mail else None, values, identity, recipient, author
    )
