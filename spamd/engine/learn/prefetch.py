"""Reading the next feedback while Redis commits the last. The two take about as long."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeVar

from spamd.limits import FEEDBACK_BATCHES

T = TypeVar("T")
Meanwhile = Callable[[], bool]
"""Does a small piece of other work, and gives whether there is more."""

_STEP = 8
_LEAST_CHUNK = 64


def prefetched(items: Iterator[T], count: int) -> Iterator[tuple[list[T], Meanwhile]]:
    """The items in a few chunks, each with a way to work out more of them."""
    ready, failures, size = list[T](), list[Exception](), max(count // FEEDBACK_BATCHES + 1, _LEAST_CHUNK)

    def step() -> bool:
        before = len(ready)
        try:
            ready.extend(() if failures else islice(items, _STEP))
        except Exception as error:  # it must not cut short the commit that is under way
            failures.append(error)
        return len(ready) > before

    while not failures:
        ready.extend(islice(items, max(size - len(ready), 0)))
        if not (chunk := ready[:size]):
            return
        del ready[:size]
        yield chunk, step
    raise failures[0]
