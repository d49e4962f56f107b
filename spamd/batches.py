"""Bulk work: cutting it into batches, and working on two of them at once."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice, pairwise
from typing import TypeVar

from spamd import limits

T = TypeVar("T")
R = TypeVar("R")

threads_ahead = set[ThreadPoolExecutor]()


def batches(items: Iterable[T], size_of: Callable[[T], int], times: int = 1) -> Iterator[list[T]]:
    """Each is as large as so many of a worker's."""
    batch, size = list[T](), 0
    most, most_size = times * limits.BATCH_ENTRIES, times * limits.BATCH_BYTES
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) >= most or size >= most_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def ahead(work: Callable[[T], R], given: Iterable[T]) -> Iterator[tuple[R, bool]]:
    """Each batch's result, and whether more follow. A thread works on the next while the caller has this one.

    That gains because the inner loops, compression and waiting for Redis all let another thread run.
    The batches are drawn in the caller's thread, since they may come from its database cursor.
    """
    first = [*islice(rest := iter(given), 2)]
    if len(first) < 2:
        yield from [(work(each), False) for each in first]
        return
    with ThreadPoolExecutor(1, "spamd") as thread, ExitStack() as stack:
        threads_ahead.add(thread)
        stack.callback(threads_ahead.remove, thread)
        begun = (thread.submit(work, each) for each in chain(first, rest))
        for this, following in pairwise(chain(begun, [None])):
            if this:
                yield this.result(), bool(following)
