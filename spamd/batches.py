"""Bulk work: cutting it into batches, and working on two of them at once."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain, islice
from threading import Thread
from typing import TypeVar

from spamd import limits

T = TypeVar("T")
R = TypeVar("R")

under_way = set[object]()
"""What a second thread is working on."""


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
    last = _begin(work, first.pop(0))
    for batch in chain(first, rest):
        result = last.result()
        last = _begin(work, batch)
        yield result, True
    yield last.result(), False


def _begin(work: Callable[[T], R], batch: T) -> Future[R]:
    """Not by an executor, which refuses work once the main thread has returned."""
    future = Future[R]()

    def run() -> None:
        under_way.add(future)
        try:
            future.set_result(work(batch))
        except BaseException as error:
            future.set_exception(error)
        under_way.remove(future)

    try:
        Thread(target=run, name="spamd").start()
    except RuntimeError:  # in an atexit handler
        run()
    return future
