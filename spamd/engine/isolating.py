"""Keeping one bad item from harming the rest of its batch."""

from collections.abc import Callable
from typing import TypeVar

from spamd.errors import InputError

T = TypeVar("T")


def isolating(handle: Callable[[list[T]], object], items: list[T], refuse: Callable[[T, InputError], None]) -> None:
    """Halve a batch that has bad input until the items at fault stand alone. No other failure is an item's fault."""
    try:
        handle(items)
    except InputError as error:
        if len(items) == 1:
            refuse(items[0], error)
        else:
            isolating(handle, items[: len(items) // 2], refuse)
            isolating(handle, items[len(items) // 2 :], refuse)
