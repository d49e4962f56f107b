"""Keeping one bad item from harming the rest of its batch."""

from collections.abc import Callable
from typing import TypeVar

from spamd import logs
from spamd.errors import InputError, ModelError, UnavailableError
from spamd.logs import log

T = TypeVar("T")


def isolating(handle: Callable[[list[T]], None], items: list[T], refuse: Callable[[T, InputError], None]) -> None:
    """Halve a batch that fails until the items at fault stand alone. An outage is no item's fault."""
    try:
        handle(items)
    except (UnavailableError, ModelError):
        raise
    except Exception as error:
        if len(items) == 1:
            refuse(items[0], as_input_error(error))
        else:
            isolating(handle, items[: len(items) // 2], refuse)
            isolating(handle, items[len(items) // 2 :], refuse)


def as_input_error(error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    log.error("unexpected error", **logs.fault(error))
    return InputError(f"spamd failed on this message with {type(error).__name__}. Please report it as a bug.")
