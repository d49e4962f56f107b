"""A tour on a throwaway server."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from spamd.cli.common import printable, verdict_line
from spamd.errors import UnavailableError

if TYPE_CHECKING:
    from spamd import Client, Message, Verdict


@click.command()
def demo() -> None:
    """See verdicts, a correction and its effect, on a throwaway server."""
    from spamd import Message, sample

    _heading("Starting a throwaway Redis and a worker (the first start compiles, for some seconds)")
    with _daemon() as client:
        _heading(f"Teaching {len(sample.examples())} labelled messages through spamd:feedback")
        client.learn_many(sample.examples())
        _heading("New messages go to spamd:messages, and verdicts come from spamd:verdicts")
        for number, (text, _) in enumerate(sample.traffic(), 1):
            _show(client, Message(text, id=f"m{number}"))
        _heading("A new kind of spam gets through")
        _show(client, Message(sample.NEW_SPAM, id="new"))
        _heading("A moderator corrects it:  XADD spamd:feedback * id new label spam")
        click.echo(f"  {client.learn(Message(id='new'), 'spam')}")
        _heading("The next one like it is caught at once")
        _show(client, Message(sample.NEW_SPAM_AGAIN, id="next"))
    _heading("Nothing was kept. To start for real:  spamd run")


@contextmanager
def _daemon() -> Iterator["Client"]:
    from spamd import Client
    from spamd.settings import Settings
    from spamd.store.database import Database
    from spamd.store.private import throwaway

    with throwaway() as server:
        # The user's own settings must not reach the tour.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SPAMD_")}
        environment |= {"SPAMD_CONFIG": os.devnull, "SPAMD_LOG_LEVEL": "error", "SPAMD_REDIS_URL": server.url}
        command = [sys.executable, "-m", "spamd", "run", "--workers", "1"]
        with subprocess.Popen(command, env=environment) as daemon, Client(server.url) as client:
            try:
                database = Database(Settings(redis_url=server.url))
                while not database.workers()[0]:
                    if daemon.poll() is not None:
                        raise UnavailableError("The demo's worker did not start. Its log is above.")
                    time.sleep(0.1)
                yield client
            finally:
                daemon.terminate()


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _show(client: "Client", message: "Message") -> "Verdict":
    verdict = client.classify(message)
    click.echo(f"  {verdict_line(verdict)}  {printable(message.text or '', 60)}")
    time.sleep(0.15 * sys.stdout.isatty())
    return verdict


COMMANDS = (demo,)
