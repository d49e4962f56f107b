"""Commands about the daemon and its server."""

import sys
import time
from typing import TYPE_CHECKING

import click
from click.shell_completion import get_completion_class

from spamd.cli.common import with_settings
from spamd.listeners import LISTENERS

if TYPE_CHECKING:
    from spamd.settings import Settings


@click.command(
    params=[click.Option([f"--{name}"], metavar="HOST:PORT", help=each.help) for name, each in LISTENERS.items()]
)
@click.option("--allow-tell", is_flag=True, default=None, help="Let spamc's clients teach the model.")
@click.option("--workers", type=int, metavar="N", help="Worker processes.  [default: one a core, at most 4]")
@with_settings(workers="workers", allow_tell="spamc.allow_tell", **{name: f"{name}.listen" for name in LISTENERS})
def run(settings: "Settings") -> None:
    """Score messages and learn from feedback, until stopped."""
    from spamd import logs
    from spamd.daemon.supervisor import Supervisor

    logs.configure(settings.log_level)
    sys.exit(Supervisor(settings).run())


@click.command("redis")
@click.option("--stop", is_flag=True, help="Stop the server. Its data stays, and the next command starts it again.")
def private_redis(stop: bool) -> None:
    """Start the private Redis, and print its URL."""
    from spamd.store.redis.private import own_server

    server = own_server()
    if stop:
        server.stop()
    else:
        server.start()
        click.echo(server.url)
        click.echo(f"Reach it with: {server.cli_line}", err=True)


@click.command(hidden=True)
def keep_redis() -> None:
    """For spamd-redis.service: start the service's Redis, and again whenever it dies or loses its socket."""
    from spamd.daemon.systemd import notify
    from spamd.store.redis.private import SERVICE_FOLDER, PrivateRedis

    server = PrivateRedis(SERVICE_FOLDER, for_group=True)
    server.start()
    notify("READY=1")
    while True:
        time.sleep(1)
        if not server.is_running():
            click.echo("Redis died or lost its socket; starting it again", err=True)
            server.start()


@click.command(hidden=True)
@with_settings()
def hand_token(settings: "Settings") -> None:
    """For spamd-filter.service, as root: give the service a copy of http.token_file, which it may be unable to read."""
    from spamd.listeners.web.token import hand_over_token

    hand_over_token(settings.http)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    For bash, add this to ~/.bashrc:  eval "$(spamd completion bash)"
    """
    if kind := get_completion_class(shell):
        click.echo(kind(context.find_root().command, {}, "spamd", "_SPAMD_COMPLETE").source())
