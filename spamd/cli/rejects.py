"""The command that lists the rejects, and sends them again or deletes them."""

from itertools import islice

import click

from spamd.cli import options
from spamd.cli.common import Call, printable, with_call


@click.command()
@click.argument("chosen", metavar="[REJECT]...", nargs=-1)
@click.option("--resend", is_flag=True, help="Move them back to the streams they came from.")
@click.option("--delete", is_flag=True, help="Delete them.")
@with_call(options.limit, options.yes, options.json)
def rejects(call: Call, chosen: tuple[str, ...], resend: bool, delete: bool, limit: int) -> None:
    """List rejected entries with their causes, the newest first; or act on the named ones, or on all."""
    from spamd.store.streams import rejects as stored

    if resend and delete:
        raise click.UsageError("Give --resend or --delete, not both.")
    found = (pair for pair in stored.newest_first(call.database) if not chosen or pair[1].reject in chosen)
    if resend or delete:
        oldest_first = list(found)[::-1]
        if delete and oldest_first:
            call.confirm(f"Delete {len(oldest_first):,} rejects?")
        act, verb = (stored.resend, "resent") if resend else (stored.delete, "deleted")
        count = sum(act(*pair) for pair in oldest_first)
        call.report({verb: count}, f"{verb.capitalize()} {count:,}")
        return
    for _, reject in islice(found, limit or None):
        call.show(reject, [printable(f"{reject.reject} from {reject.stream}, id {reject.id[:60]}: {reject.error}")])
