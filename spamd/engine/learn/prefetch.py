"""Reading the next lessons while Redis commits the last. The two take about as long."""

from collections.abc import Generator, Iterator
from itertools import islice
from typing import TypeVar

from spamd.limits import FEEDBACK_BATCHES
from spamd.store.link import Link

T = TypeVar("T")

_STEP = 8
_LEAST_CHUNK = 64


def ahead(link: Link, items: Iterator[T], count: int) -> Generator[list[T], None, None]:
    """The items in a few chunks. Whenever the link waits for Redis meanwhile, more of them are worked out."""
    ready, failures, size = list[T](), list[Exception](), max(count // FEEDBACK_BATCHES + 1, _LEAST_CHUNK)

    def step() -> bool:
        before = len(ready)
        try:
            ready.extend(islice(items, _STEP * (not failures)))
        except Exception as error:  # it must not cut short the exchange that is under way
            failures.append(error)
        return len(ready) > before

    while True:
        if failures:
            raise failures[0]
        ready.extend(islice(items, max(size - len(ready), 0)))
        if not (chunk := ready[:size]):
            return
        del ready[:size]
        link.meanwhile = step if count > size else None
        try:
            yield chunk
        finally:
            link.meanwhile = None
