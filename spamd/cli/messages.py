"""Commands about one message."""

import json
import sys
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from spamd import limits
from spamd.cli.common import F, json_option, model_option, print_json, printable, server_of, verdict_line, with_settings
from spamd.errors import InputError

if TYPE_CHECKING:
    from spamd import Filter, Message, Outcome, Verdict
    from spamd.settings import Settings

_id_option = click.option("--id", "identity", help="The message's id. Alone, it names a message seen before.")


def _body_options(command: F) -> F:
    for option in (
        json_option,
        model_option,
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
@with_settings()
def classify(settings: "Settings", model: str, explain: bool, check: bool, as_json: bool, **body: Any) -> None:
    """Give a verdict on TEXT (- for standard input) or a mail."""
    message = _message(**body)
    verdict = _filter(settings, model).classify(message, explain=explain)
    if as_json:
        print_json(verdict)
    else:
        click.echo(verdict_line(verdict))
        _print_evidence(verdict)
    sys.exit(check and verdict.is_sure_spam)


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
@with_settings()
def forget(settings: "Settings", model: str, as_json: bool, **body: Any) -> None:
    """Take back a label, exactly."""
    message = _message(**body)
    _report(_filter(settings, model).forget(message), settings, model, as_json)


def _filter(settings: "Settings", model: str) -> "Filter":
    from spamd import Filter

    return Filter(settings, model=model, preload=False)


def _message(text: str | None, mail: BinaryIO | None, features: str | None, identity: str | None = None) -> "Message":
    from spamd import Message

    if text is None and mail is None and features is None and identity is None:
        raise click.UsageError("Give a message: TEXT, --mail or --features.")
    if text == "-":
        text = sys.stdin.buffer.read(limits.MESSAGE_BYTES + 1).decode("utf-8-sig", "replace").removesuffix("\n")
    try:
        values = None if features is None else json.loads(features)
    except (ValueError, RecursionError) as error:
        raise InputError(f"--features is not valid JSON: {error}.") from None
    return Message(text, mail.read(limits.MESSAGE_BYTES + 1) if mail else None, values, identity)


def _print_evidence(verdict: "Verdict") -> None:
    for name, weight in (verdict.evidence or {}).items():
        click.secho(f"  {weight:+6.2f}  {printable(name)}", fg="red" if weight > 0 else "green")


def _report(outcome: "Outcome", settings: "Settings", model: str, as_json: bool) -> None:
    if as_json:
        print_json({"outcome": outcome, "model": model, "redis": server_of(settings)})
    else:
        click.echo(f"{outcome}: model {model} on {server_of(settings)}")


COMMANDS = (classify, learn, forget)
