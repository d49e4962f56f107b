"""The options that say how files are read, and progress through them."""

import codecs
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import click

from spamd.cli.common import F

if TYPE_CHECKING:
    from spamd.settings import ModelSettings
    from spamd.training.files.rows import Options

T = TypeVar("T")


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


def file_options(command: F) -> F:
    for option in (
        click.option("--encoding", default="utf-8", callback=_encoding, metavar="NAME", help="[default: utf-8]"),
        click.option("--table", is_flag=True, help="Every column is a feature, and none is a text."),
        click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
        click.option("--separator", callback=_separator, metavar="CHAR", help="What stands between columns."),
        click.option("--label-column", metavar="NAME", help="The labels' column, by name or number."),
        click.option("--text-column", metavar="NAME", help="The texts' column, by name or number."),
        click.option(
            "--format",
            type=click.Choice(["csv", "jsonl", "lines", "eml", "mbox"]),
            help="csv includes TSV.  [default: by name and content]",
        ),
    ):
        command = option(command)
    return command


def labelled_file_options(command: F) -> F:
    for option in (
        file_options,
        click.option("--map", "renames", multiple=True, callback=_renames, metavar="FROM=TO", help="Rename a label."),
        click.option("--label", help="The label of messages that carry none."),
    ):
        command = option(command)
    return command


def options_for(model: "ModelSettings | None", **given: Any) -> "Options":
    from spamd.training.files.rows import Options

    if model:
        given |= {"model_labels": model.labels, "table": given["table"] or model.estimator == "categorical"}
    return Options(**given)


def progress(items: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]:
    """The same items, with a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    steps = 1000 if total is None else total // 500 + 1
    with click.progressbar(items, total, doing, show_pos=True, file=sys.stderr, update_min_steps=steps) as bar:
        yield from bar
