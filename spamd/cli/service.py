"""Commands about the daemon and its server."""

import sys
from typing import TYPE_CHECKING

import click
from click.shell_completion import get_completion_class

from spamd.cli.common import json_option, print_json, server_of, with_settings

if TYPE_CHECKING:
    from spamd.settings import Settings


@click.command()
@click.option("--workers", type=int, metavar="N", help="Worker processes.  [default: one a core, at most 4]")
@with_settings(workers="workers")
def run(settings: "Settings") -> None:
    """Score messages and learn from feedback, until stopped."""
    from spamd import logs
    from spamd.daemon.supervisor import Supervisor

    logs.configure(settings.log_level)
    sys.exit(Supervisor(settings).run())


@click.command()
@click.option("--check", is_flag=True, help="Exit with 1 if anything is wrong or missing.")
@json_option
@with_settings()
def status(settings: "Settings", check: bool, as_json: bool) -> None:
    """Show the models, the backlog, the workers, and what needs attention."""
    from spamd.status import gather
    from spamd.store.database import Database

    found = gather(Database(settings))
    if as_json:
        print_json(found)
    else:
        rows = [("redis", server_of(settings)), ("workers", str(len(found.workers)))]
        rows += [
            (name, f"{each.entries:,} waiting" + f", the oldest for {each.oldest_seconds:.1f} s" * bool(each.entries))
            for name, each in found.backlog.items()
        ]
        for name, model in found.models.items():
            examples = ", ".join(f"{count:,} {label}" for label, count in model.examples.items())
            rows.append(("model", f"{name} ({model.estimator}): {examples}"))
        for name, value in rows:
            click.echo(f"{name:<10}{value}")
        click.echo()
        for problem in found.problems:
            click.secho(f"! {problem}", fg="yellow")
        if not found.problems:
            click.secho("All is well.", fg="green")
    sys.exit(check and bool(found.problems))


@click.command("redis")
@click.option("--stop", is_flag=True, help="Stop the server. Its data stays, and the next command starts it again.")
def private_redis(stop: bool) -> None:
    """Start the private Redis, and print its URL."""
    from spamd.store.private import PrivateRedis, state_folder

    server = PrivateRedis(state_folder())
    if stop:
        server.stop()
    else:
        server.start()
        click.echo(server.url)
        click.echo(f"Reach it with: {server.cli_line}", err=True)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    For bash, add this to ~/.bashrc:  eval "$(spamd completion bash)"
    """
    if kind := get_completion_class(shell):
        click.echo(kind(context.find_root().command, {}, "spamd", "_SPAMD_COMPLETE").source())


COMMANDS = (run, status, private_redis, completion)
