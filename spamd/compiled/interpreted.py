"""Run an inner loop's own code in Python, with Numba's arithmetic.

Numba computes in 64 bits whatever an array holds, counts a truth as 1, and cuts a number down only to store or cast it.
NumPy's scalars stay narrow, and overflow or raise. So here a loop sees arrays whose narrow items are Python's numbers.
"""

import math
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_NARROW = np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32
_WIDER: dict[type, type] = dict.fromkeys(_NARROW, int) | {np.bool_: bool}
_get, _set = np.ndarray.__getitem__, np.ndarray.__setitem__


class Interpreted:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function
        self._function: FunctionType | None = None

    def __call__(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):  # hashes wrap around on purpose
            return _for_python(self.function()(*[_for_loop(each) for each in arguments]))

    def function(self) -> FunctionType:
        """The same code, with what it names made fit for it."""
        if not self._function:
            own, names = self.py_func, set(_names(self.py_func.__code__))
            scope = {name: _for_loop(own.__globals__[name], names) for name in names if name in own.__globals__}
            scope["__builtins__"] = own.__globals__["__builtins__"]
            self._function = FunctionType(own.__code__, scope, None, own.__defaults__, own.__closure__)
        return self._function


class _Array(np.ndarray[Any, Any]):
    def __getitem__(self, index: Any) -> Any:
        if self.itemsize < 8 and (self.ndim == 1 or type(index) is tuple):
            try:
                return self.item(index)
            except (TypeError, ValueError):  # a slice or a row
                pass
        if type(found := _get(self, index)) is np.void:  # a record, whose fields may be narrow
            return MappingProxyType({name: _for_loop(found[name]) for name in self.dtype.names})
        return found

    def __setitem__(self, index: Any, value: Any) -> None:
        try:
            _set(self, index, value)
        except OverflowError:
            _set(self, index, _Cast(self.dtype.type)(value))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return _for_loop(array if array.ndim else array[()])


class _Cast:
    """Stands for one of NumPy's integer types, also as a dtype."""

    def __init__(self, kind: Any) -> None:
        self.dtype, self._result = np.dtype(kind), _WIDER.get(kind, kind)
        self._mask = (1 << 8 * self.dtype.itemsize) - 1
        self._lowest = -(self._mask // 2) - 1 if self.dtype.kind == "i" else 0

    def __call__(self, number: Any) -> Any:
        return self._result((int(number) - self._lowest & self._mask) + self._lowest)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _names(each)


def _for_loop(value: Any, names: set[str] | None = None) -> Any:
    """``names`` are those that the loop may ask a module for."""
    if isinstance(value, np.ndarray):
        return value.view(_Array)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_for_loop, value))
    if isinstance(value, Interpreted):
        return value.function()
    if isinstance(value, ModuleType):
        return SimpleNamespace(**{name: _member(value, name) for name in names or () if name in vars(value)})
    return _WIDER[type(value)](value) if type(value) in _WIDER else value


def _member(module: ModuleType, name: str) -> Any:
    value = getattr(module, name)
    if isinstance(value, type):
        return _Cast(value) if issubclass(value, np.integer) else value
    if module is np and callable(value):
        return lambda *arguments, **options: _for_loop(value(*arguments, **options))
    if module is math and callable(value):
        return _without_errors(value, name)
    return _for_loop(value)


def _without_errors(function: Callable[..., float], name: str) -> Callable[..., Any]:
    """As in C, the logarithm of 0 is an infinity."""

    def call(*arguments: float) -> Any:
        try:
            return function(*arguments)
        except (ValueError, OverflowError):
            return getattr(np, name)(*arguments)

    return call


def _for_python(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_for_python, value))
    if isinstance(value, np.ndarray):
        return value.view(np.ndarray)
    return value.item() if isinstance(value, np.generic) else value
