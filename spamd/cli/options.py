"""The options that several commands have."""

import codecs
import functools
import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from spamd.training.formats import FORMATS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def stacked(*options: Decorator) -> Decorator:
    """Several options as one, in the order of the help."""
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def _moment(given: str) -> int:
    """Microseconds since 1970, from an age such as 90m or an ISO date and time."""
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", given):
            return max(int((time.time() - float(age[1]) * _UNITS[age[2]]) * 1e6), 0)
        return max(int(datetime.fromisoformat(given).timestamp() * 1e6), 0)
    except (ValueError, OverflowError):
        raise click.BadParameter("give an age such as 30m, 2h or 7d, or a time such as 2027-01-31T14:00.") from None


json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
recipient = click.option("--recipient", help="The user whose personal labels are meant.")
by = click.option("--by", default="", metavar="NAME", help="Who does this, for the record.")
given_by = click.option("--by", metavar="NAME", help="Only labels that this person gave.")
limit = click.option(
    "--limit", type=click.IntRange(0), default=50, show_default=True, help="How many to list; 0 for all."
)
model = click.option("--model", default="default", show_default=True, metavar="NAME", help="The model to use.")
label = click.option("--label", help="Only examples with this label.")
since = click.option(
    "--since", type=_moment, metavar="WHEN", help="From this age (30m, 2h, 7d) or local time (ISO 8601)."
)
until = click.option("--until", type=_moment, metavar="WHEN", help="Up to this age or time.")


def _encoding(_context: click.Context, _option: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise click.BadParameter(f"{name!r} is no text encoding. Try cp1252, latin-1 or utf-16.") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def _separator(_context: click.Context, _option: click.Parameter, given: str | None) -> str | None:
    separator = "\t" if given in ("tab", "\\t") else given
    if separator is not None and (len(separator) != 1 or separator in ' "\r\n'):
        raise click.BadParameter("Give one character, such as ';', or the word tab.")
    return separator


def _renames(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("Write it as FROM=TO, such as abuse=spam.")
    return dict(pair.rsplit("=", 1) for pair in pairs)


file_reading = stacked(
    click.option("--format", type=click.Choice(FORMATS), help="csv includes TSV.  [default: by name and content]"),
    click.option("--text-column", metavar="NAME", help="The texts' column, by name or number."),
    click.option("--label-column", metavar="NAME", help="The labels' column, by name or number."),
    click.option("--separator", callback=_separator, metavar="CHAR", help="What stands between columns."),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    click.option("--table", is_flag=True, help="Every column is a feature, and none is a text."),
    click.option("--encoding", default="utf-8", callback=_encoding, metavar="NAME", help="[default: utf-8]"),
)
labelled_file_reading = stacked(
    click.option("--label", help="The label of messages that carry none."),
    click.option(
        "--map", "renames", multiple=True, callback=_renames, metavar="FROM=TO", help="Rename a label or folder."
    ),
    file_reading,
)
