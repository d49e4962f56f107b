"""The inner loops as machine code, which Numba compiles on first use and caches on disk."""

import hashlib
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.core.caching import FunctionCache, InTreeCacheLocator
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from spamd.logs import before_compiling

LOCK = global_compiler_lock


def dispatcher_of(loop: Callable[..., object], is_inner: bool = False, stands_for: Any = None) -> Any:
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=is_inner)(loop)
    template = dispatcher.get_call_template  # Numba would compile it again for each constant that another loop passes
    dispatcher.get_call_template = lambda args, kws: template([*map(numba.types.unliteral, args)], kws)
    if not is_inner:
        with suppress(RuntimeError):  # this user can write to no cache folder
            dispatcher._cache = _Cache(dispatcher, stands_for or loop)
    return dispatcher


def releasing(loop: Callable[..., object]) -> Any:
    """It releases the GIL if its first argument says so. Numba's own ``nogil`` always would."""
    inner = dispatcher_of(loop, is_inner=True)

    def outer(releases: bool, *arguments: Any) -> Any:
        state = _release_gil() if releases else 0
        try:
            result, failed = inner(*arguments), False
        except Exception:  # Numba cannot raise it again. A loop fails only for lack of memory.
            failed = True
        if releases:
            _take_gil(state)
        if failed:
            raise MemoryError
        return result

    outer.__qualname__ = f"{loop.__module__}.{loop.__name__}"  # each cached file needs symbols of its own
    return dispatcher_of(outer, stands_for=loop)


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def _release_gil(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.get_python_api(builder).save_thread(), cgutils.intp_t)

    return numba.intp(), emit


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def _take_gil(typing: Any, state: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        context.get_python_api(builder).restore_thread(builder.inttoptr(arguments[0], cgutils.voidptr_t))

    return numba.void(numba.intp), emit


def is_cached(loop: Callable[..., object]) -> bool:
    """Whether it was ever compiled here, even if it has changed since."""
    with suppress(RuntimeError):
        return any(Path(FunctionCache(loop).cache_path).glob(f"{loop.__module__}.{loop.__name__}.*.nbc"))
    return False


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        item = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        flag = cgutils.int32_t
        kind = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch")
        builder.call(
            function, [builder.bitcast(item, cgutils.voidptr_t), flag(0), flag(3), flag(1)]
        )  # read, keep, data

    return numba.void(array, index), emit


class ReadOnlyCache(InTreeCacheLocator):  # type: ignore[misc]
    """For NUMBA_CACHE_LOCATOR_CLASSES, in an image: Numba's own pass over a folder that they cannot write to."""

    def ensure_cache_path(self) -> None:
        pass


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's own notices a change only in the loop's file, and raises if a file is cut or the disk is full.

    Here a file starts with the digest of what it was compiled from, and zlib's checksum shows any damage.
    """

    def __init__(self, dispatcher: Any, loop: Callable[..., object]) -> None:
        super().__init__(loop)
        self._dispatcher, self._loop = dispatcher, loop

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba's own also imports all of the compiler, which takes 0.3 s
        with suppress(OSError, zlib.error):
            digest, _, code = zlib.decompress(self._file(signature, context.codegen()).read_bytes()).partition(b"\n")
            if digest == self._digest():
                return self._impl.rebuild(context, pickle.loads(code))
        while before_compiling:
            before_compiling.pop()()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._impl.check_cachable(result):
            file = self._file(signature, result.codegen)
            with suppress(OSError):
                file.unlink(missing_ok=True)  # it may be another user's
                file.write_bytes(zlib.compress(self._digest() + b"\n" + dumps(self._impl.reduce(result)), 1))

    def _file(self, signature: Any, codegen: Any) -> Path:
        build = signature, codegen.magic_tuple(), sys.version, numba.__version__, numba.config.BOUNDSCHECK
        return Path(self.cache_path, f"{self._loop.__module__}.{self._loop.__name__}.{_hashed(build)[:16]}.nbc")

    def _digest(self) -> bytes:
        return _hashed(list(_ingredients(self._dispatcher, {}, (), set()))).encode()


def _ingredients(value: Any, scope: dict[str, Any], names: tuple[str, ...], seen: set[int]) -> Iterator[object]:
    """All that Numba builds into a loop: its code, the constants that it names and the loops that it calls."""
    inner: Any = ()
    if loop := getattr(value, "py_func", None):
        yield loop.__module__, loop.__name__, sorted(value.targetoptions.items())
        if id(loop) not in seen:
            seen.add(id(loop))
            cells = [cell.cell_contents for cell in loop.__closure__ or ()]
            scope, inner = loop.__globals__, [loop.__code__, loop.__defaults__, *cells]
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_exceptiontable
        names = value.co_names
        inner = [*value.co_consts, *(scope[name] for name in names if name in scope)]
    elif isinstance(value, ModuleType):
        yield value.__name__, getattr(value, "__version__", None)
        if value.__name__.partition(".")[0] == "spamd":
            inner = [vars(value)[name] for name in names if name in vars(value)]
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", None)
        inner = value
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    else:
        yield value, getattr(value, "_fields", None)
    for each in inner:
        yield from _ingredients(each, scope, names, seen)


def _hashed(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
