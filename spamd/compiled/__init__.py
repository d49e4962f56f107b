"""The decorators for the inner loops; and their arrays.

Importing Numba and loading the loops takes far longer than one message does in Python. So a process interprets them
until that has cost about as much, or until ``stop_interpreting``. From then on they are Numba's own functions.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from spamd.batches import under_way
from spamd.compiled.interpreted import Interpreted

P = ParamSpec("P")
R = TypeVar("R")

Codes = NDArray[np.uint32]
Indices = NDArray[np.int32]

# To interpret for so long, or all the loops that so long an array goes through, costs as much as to load them.
_SECONDS, _ITEMS = 1.0, 60_000
_WITHOUT_CACHE = 8  # times as much is interpreted rather than wait for the compiler
_CODE_POINTS = sys.maxunicode + 1

_LOCK = threading.RLock()
_loops: list["_Loop"] = []
_native: Any = None
_seconds_spent = 0.0
_never_compile = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


class _Loop(Interpreted):
    dispatcher: Any = None

    def __init__(self, function: Callable[..., Any], to_dispatcher: Callable[[Any], Any]) -> None:
        super().__init__(function)
        self.to_dispatcher = to_dispatcher

    def __call__(self, *arguments: Any) -> Any:
        global _seconds_spent
        # A loop cannot be given up half-way, so its longest array must foretell the cost. The alphabet's tables do not.
        sizes = [len(each) for each in arguments if isinstance(each, np.ndarray) and len(each) != _CODE_POINTS]
        with _LOCK:
            cost = max(_seconds_spent / _SECONDS, max(sizes, default=0) / _ITEMS)
            if not _never_compile and cost > 1 and (cost > _WITHOUT_CACHE or self._is_cached):
                stop_interpreting()
            if not _native:
                began = time.thread_time()
                result = super().__call__(*arguments)
                _seconds_spent += time.thread_time() - began
                return result
        return self.dispatcher(*arguments)

    @cached_property
    def _is_cached(self) -> bool:
        from spamd.compiled import native

        return native.is_cached(self.py_func)


def compiled(loop: Callable[P, R]) -> Callable[P, R]:
    return cast("Callable[P, R]", _declare(loop, lambda native: native.dispatcher_of(loop)))


def compiled_nogil(loop: Callable[P, R]) -> Callable[P, R]:
    """For a loop that only Python calls. It releases the GIL while ``ahead`` has a thread.

    At other times, any busy thread of the program would keep a single message waiting for 5 ms in each.
    """

    def to_function(native: Any) -> Any:
        dispatcher = native.releasing(loop)
        return wraps(loop)(lambda *arguments: dispatcher(bool(under_way), *arguments))

    return cast("Callable[P, R]", _declare(loop, to_function))


def inner(loop: Callable[P, R]) -> Callable[P, R]:
    """For a loop that only other loops call. It compiles faster, and is cached within them. Python cannot call it."""
    return cast("Callable[P, R]", _declare(loop, lambda native: native.dispatcher_of(loop, is_inner=True)))


def _declare(function: Callable[..., Any], to_dispatcher: Callable[[Any], Any]) -> Any:
    with _LOCK:
        if _native:
            return to_dispatcher(_native)
        _loops.append(loop := _Loop(function, to_dispatcher))
        return loop


prefetch = _declare(lambda array, index: None, lambda native: native.prefetch)
"""Ask the processor to load an item into its cache, without waiting for it."""


def stop_interpreting() -> None:
    """Put Numba's function in each loop's place, under every name that it has, so that a call costs nothing more."""
    global _native
    with _LOCK:
        if _native or _never_compile:
            return
        from spamd.compiled import native

        for loop in _loops:
            loop.dispatcher = loop.to_dispatcher(native)
        scopes = {id(loop.py_func.__globals__): loop.py_func.__globals__ for loop in _loops}
        scopes |= {id(vars(each)): vars(each) for name, each in sys.modules.copy().items() if name.startswith("spamd.")}
        for scope in scopes.values():
            scope.update({name: each.dispatcher for name, each in scope.copy().items() if type(each) is _Loop})
        _native = native


def _before_fork() -> None:
    """Wait for what another thread is compiling or loading, which the child could never finish."""
    _LOCK.acquire()
    if _native:
        _native.LOCK.acquire()


def _after_fork() -> None:
    if _native:
        _native.LOCK.release()
    _LOCK.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


def code_points(text: str) -> Codes:
    return np.array([text]).view(np.uint32)[: len(text)]  # NumPy keeps text as code points, and is faster than a codec
