"""Make each call of an inner loop run both compiled and interpreted, and compare all that it gives and changes.

It takes over the process, so it is for a subprocess.
"""

import copy
import importlib
from pathlib import Path
from unittest import mock

import numpy as np

import spamd
from spamd import compiled
from spamd.compiled.interpreted import Interpreted

UNWRITTEN = 0xA5  # each byte of what `np.empty` gives an interpreted loop


def compare_from_now_on():
    """Gives the names of the loops that have not run yet, as a set that shrinks."""
    root = Path(spamd.__file__).parents[1]
    for path in root.glob("spamd/**/*.py"):
        if "from spamd.compiled import" in path.read_text():
            importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
    loops, not_run, prepare = {each.py_func: each for each in compiled._loops}, set(), Interpreted.function

    def noting(loop):
        function, name = prepare(loop), f"{loop.py_func.__module__}.{loop.py_func.__name__}"
        not_run.add(name)
        return lambda *arguments, **options: not_run.discard(name) or function(*arguments, **options)

    with mock.patch.object(Interpreted, "function", noting), mock.patch.object(np, "empty", _marked):
        for loop, function in [(loop, loop.function()) for loop in loops.values()]:
            loop._function = function
    compiled.stop_interpreting()
    from numba.core.registry import CPUDispatcher

    run_compiled = CPUDispatcher.__call__

    def run_both(dispatcher, *arguments):
        loop = dispatcher._cache._loop
        own = arguments if loop is dispatcher.py_func else arguments[1:]  # without whether to release the GIL
        copies = copy.deepcopy(own)
        interpreted = Interpreted.__call__(loops[loop], *copies)
        result = run_compiled(dispatcher, *arguments)
        assert _same((result, own), (interpreted, copies)), f"{loop} differs when interpreted"
        return result

    CPUDispatcher.__call__ = run_both
    return not_run


def _marked(shape, dtype=float):
    array = np.zeros(shape, dtype)
    array.view(np.uint8)[...] = UNWRITTEN
    return array


def _same(ours, interpreted):
    if type(ours) is not type(interpreted):
        return False
    if isinstance(ours, tuple):
        return len(ours) == len(interpreted) and all(map(_same, ours, interpreted))
    if not isinstance(ours, np.ndarray | float):
        return ours == interpreted
    ours, interpreted = np.atleast_1d(ours, interpreted)
    if (ours.dtype, ours.shape) != (interpreted.dtype, interpreted.shape):
        return False
    if ours.dtype.names:
        return ours.tobytes() == interpreted.tobytes()
    bits = f"u{ours.itemsize}"
    differs = (ours != interpreted) & ((ours == ours) | (interpreted == interpreted))
    return bool((interpreted.view(bits)[differs] == _marked(1, bits)).all())
