"""The command that starts a tour."""

from typing import Any

import click

from spamd.cli import options


@click.command()
@click.argument("files", nargs=-1, type=click.Path(), metavar="[FILE]...")
@click.option("--web", is_flag=True, help="Open the review page on live sample traffic, until Ctrl-C.")
@options.labelled_file_reading
def demo(files: tuple[str, ...], web: bool, **given: Any) -> None:
    """See verdicts, a correction and its effect, on a throwaway server.

    With labelled files, the tour uses their messages.
    """
    from spamd.cli import tour

    if files and web:
        raise click.UsageError("--web plays the sample. To review your own messages, use `spamd run --http`.")
    if web:
        tour.in_browser()
    elif files:
        tour.of_files(files, given)
    else:
        tour.of_sample()
