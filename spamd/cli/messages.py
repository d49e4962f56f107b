"""Commands that classify, learn and forget messages."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from spamd import limits
from spamd.cli.common import (
    F,
    json_option,
    model_option,
    print_json,
    printable,
    recipient_option,
    rewrite_private_files,
    server_of,
    verdict_line,
    with_settings,
    yes_option,
)
from spamd.cli.file_options import file_options, options_for, progress
from spamd.cli.records import forget_since, label_option
from spamd.cli.times import since_option, until_option

if TYPE_CHECKING:
    from spamd import Filter, Message, Outcome, Verdict
    from spamd.settings import Settings

_id_option = click.option("--id", "identity", help="The message's id. Alone, it names a message seen before.")


def _body_options(command: F) -> F:
    for option in (
        json_option,
        model_option,
        recipient_option,
        click.option("--features", metavar="JSON", help='Named values, such as \'{"country": "NZ"}\'.'),
        click.option("--mail", type=click.File("rb"), help="A raw mail, or - for standard input."),
        click.argument("text", required=False),
    ):
        command = option(command)
    return command


@click.command()
@_body_options
@click.option("--explain", is_flag=True, help="Show the features that decided.")
@click.option("--check", is_flag=True, help="Exit with 1 for sure spam.")
@click.option("--file", "files", multiple=True, type=click.Path(), help="A file or folder of messages, or -.")
@file_options
@with_settings()
def classify(
    settings: "Settings", model: str, files: tuple[str, ...], explain: bool, check: bool, as_json: bool, **given: Any
) -> None:
    """Give a verdict on TEXT (- for standard input), a mail, or each message in a file."""
    body = {name: given.pop(name) for name in ("text", "mail", "features")}
    recipient = given.pop("recipient")
    if files and any(part is not None for part in body.values()):
        raise click.UsageError("Give either --file or one message. For several files, repeat --file.")
    if files:
        verdicts = _classify_files(settings, model, files, explain, recipient, given)
    else:
        message = _message(**body, recipient=recipient)
        verdicts = iter([(_filter(settings, model).classify(message, explain=explain), "")])
    found_spam = False
    for verdict, text in verdicts:
        found_spam |= verdict.is_sure_spam
        if as_json:
            print_json(verdict)
        else:
            click.echo(
                "  ".join(filter(None, [verdict_line(verdict), printable(verdict.id or ""), printable(text, 60)]))
            )
            _print_evidence(verdict)
    sys.exit(check and found_spam)


def _classify_files(
    settings: "Settings",
    model: str,
    files: tuple[str, ...],
    explain: bool,
    recipient: str | None,
    given: dict[str, Any],
) -> Iterator[tuple["Verdict", str]]:
    from msgspec.structs import replace

    from spamd.api.base import batches
    from spamd.cli.lessons import settings_by_model
    from spamd.store.database import Database
    from spamd.training.files.reading import opened, read_rows

    options = options_for(settings_by_model(settings, Database(settings)).get(model), labelled=False, **given)
    with opened(files) as sources, _filter(settings, model) as spam_filter:
        rows = read_rows(sources, options)
        for batch in batches(
            rows if sys.stdout.isatty() else progress(rows, "Classifying"), lambda row: row.message.size
        ):
            verdicts = spam_filter.classify_many(
                [replace(row.message, recipient=recipient) for row in batch], explain=explain
            )
            for row, verdict in zip(batch, verdicts, strict=True):
                verdict.id = row.id or f"{row.file}:{row.line}"
                yield verdict, row.message.text or ""


@click.command()
@click.argument("label")
@_body_options
@_id_option
@with_settings()
def learn(settings: "Settings", label: str, model: str, as_json: bool, **body: Any) -> None:
    """Teach the model that a message is LABEL, such as spam or normal."""
    message = _message(**body)
    _report(_filter(settings, model).learn(message, label), settings, model, as_json)


@click.command()
@_body_options
@_id_option
@since_option
@until_option
@label_option
@yes_option
@with_settings()
def forget(settings: "Settings", model: str, yes: bool, as_json: bool, **body: Any) -> None:
    """Take back one label exactly, or with --since, all those of a bad hour."""
    label, since, until = (body.pop(name) for name in ("label", "since", "until"))
    if since is not None and all(part is None for name, part in body.items() if name != "recipient"):
        forget_since(settings, model, body["recipient"], label, since, until, yes, as_json)
        return
    if (label, since, until) != (None, None, None):
        raise click.UsageError("Give either one message, or --since with any of --until and --label.")
    message = _message(**body)
    if (outcome := _filter(settings, model).forget(message)) == "forgotten":
        rewrite_private_files(settings)
    _report(outcome, settings, model, as_json)


def _filter(settings: "Settings", model: str) -> "Filter":
    from spamd import Filter

    return Filter(settings, model=model, preload=False)


def _message(
    text: str | None, mail: BinaryIO | None, features: str | None, recipient: str | None, identity: str | None = None
) -> "Message":
    from spamd import Message
    from spamd.message.fields import parse_features

    if text is None and mail is None and features is None and identity is None:
        raise click.UsageError("Give a message: TEXT, --mail or --features.")
    if text == "-":
        text = sys.stdin.buffer.read(limits.MESSAGE_BYTES + 1).decode("utf-8-sig", "replace").removesuffix("\n")
    values = None if features is None else parse_features(os.fsencode(features), "--features")
    return Message(text, mail.read(limits.MESSAGE_BYTES + 1) if mail else None, values, identity, recipient)


def _print_evidence(verdict: "Verdict") -> None:
    for name, weight in (verdict.evidence or {}).items():
        click.secho(f"  {weight:+6.2f}  {printable(name)}", fg="red" if weight > 0 else "green")


def _report(outcome: "Outcome", settings: "Settings", model: str, as_json: bool) -> None:
    if as_json:
        print_json({"outcome": outcome, "model": model, "redis": server_of(settings)})
    else:
        click.echo(f"{outcome}: model {model} on {server_of(settings)}")


COMMANDS = (classify, learn, forget)
