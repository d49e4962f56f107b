"""The command that learns from people's folders."""

import signal
import sys
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

import click

from spamd.cli.common import with_settings
from spamd.errors import SettingsError, UnavailableError

if TYPE_CHECKING:
    from spamd.follow.mailbox import Mailbox
    from spamd.settings import Settings


@click.command()
@click.option("--maildir", metavar="PATH", help="One Maildir, or all that match {user} and {domain} in the path.")
@click.option("--imap", metavar="URL", help="imaps://HOST[:PORT], or imap://HOST[:PORT] for STARTTLS.")
@click.option("--user", metavar="ADDRESS", help="Whose mailbox it is, or the master user.")
@click.option("--users-file", metavar="FILE", help="The users that the master user signs in as, one a line.")
@click.option("--password-file", metavar="FILE", help="Holds the IMAP password.  [default: $SPAMD_FOLLOW_PASSWORD]")
@click.option("--once", is_flag=True, help="Catch up and exit.")
@with_settings(**{name: f"follow.{name}" for name in ("maildir", "imap", "user", "users_file", "password_file")})
def follow(settings: "Settings", once: bool) -> None:
    """Learn from people who move mail into and out of Junk, until stopped.

    No mailbox is changed. The first run notes where things are; `spamd train` learns what is there already.
    """
    from spamd import logs
    from spamd.follow.follower import Follower
    from spamd.follow.imap import Server
    from spamd.follow.maildir import maildirs
    from spamd.store.database import Database

    if bool(settings.follow.maildir) == bool(settings.follow.imap):
        raise SettingsError("Name the mailboxes with either --maildir or --imap, or under [follow] in the settings.")
    logs.configure(settings.log_level)
    server = Server(settings.follow) if settings.follow.imap else None

    def mailboxes() -> "list[Mailbox]":
        if found := list["Mailbox"](server.mailboxes() if server else maildirs(settings.follow)):
            return found
        if server:
            raise SettingsError(f"{settings.follow.users_file} names no user.")
        raise UnavailableError(f"No Maildir that this user may read matches {settings.follow.maildir}.")

    with ExitStack() as stack:
        if server:
            stack.callback(server.close)
        follower = Follower(settings, Database(settings), mailboxes)
        if once:
            if failures := follower.look():
                raise failures[0]
            return
        with suppress(UnavailableError):  # bad settings end it now, but a new server has no Maildir yet
            mailboxes()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # it can stop anywhere, and loses nothing
        logs.log.info("following")
        follower.run()
