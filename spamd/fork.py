"""Mending objects in a forked child."""

import os
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")
_menders = WeakKeyDictionary[Any, Callable[[Any], None]]()


def after_fork(owner: T, mend: Callable[[T], None]) -> None:
    """A child has none of its parent's other threads. ``mend(owner)`` replaces what they may have held."""
    _menders[owner] = mend


def _mend_all() -> None:
    for owner, mend in list(_menders.items()):
        mend(owner)


os.register_at_fork(after_in_child=_mend_all)
