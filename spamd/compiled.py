"""The decorator for the inner loops, which Numba compiles on first use and caches on disk.

Numba notices a change only in the file that defines a loop. After changing a constant that a loop
in another file uses, delete the ``__pycache__`` folders.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")


def compiled(loop: Callable[P, R]) -> Callable[P, R]:
    try:
        return cast("Callable[P, R]", numba.njit(cache=True, error_model="numpy")(loop))
    except RuntimeError:  # this user can write to no cache folder
        return cast("Callable[P, R]", numba.njit(error_model="numpy")(loop))
