"""What can go wrong, as sentences that name the cause, each with the command line's exit code."""

from collections.abc import Iterator
from contextlib import contextmanager


class SpamdError(Exception):
    """The base of every error that spamd raises on purpose."""

    exit_code = 70


class InputError(SpamdError, ValueError):
    """A message, label or file that can never succeed as it is."""

    exit_code = 65


class UnavailableError(SpamdError):
    """Redis or the workers cannot do the job now. The same call may succeed later."""

    exit_code = 69


class BusyError(UnavailableError):
    """Redis works, but this one model cannot take or confirm a label just now."""


class MailboxError(UnavailableError):
    """A mailbox that is followed cannot be read now."""


class ModelError(SpamdError):
    """A stored model that this process must not use as it is."""

    exit_code = 76


class SettingsError(SpamdError):
    """An unknown key or a bad value in the settings."""

    exit_code = 78


@contextmanager
def interruptible() -> Iterator[None]:
    """Numba turns what a signal's handler raises, such as KeyboardInterrupt, into a SystemError with that cause."""
    try:
        yield
    except SystemError as error:
        cause: BaseException = error
        while isinstance(cause, SystemError) and cause.__cause__:
            cause = cause.__cause__
        raise cause from None
