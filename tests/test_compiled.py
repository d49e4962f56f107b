import os
import subprocess
import sys

import numpy as np
import pytest

from spamd.engine.warm_up import warm_up
from tests.rig import Daemon, wait_for

FILES = {
    "constants": "import numpy\nSTEP = 1\nTABLE = numpy.array([10])",
    "inner": """
from spamd.compiled import compiled
from constants import STEP, TABLE
@compiled
def inner(n):
    return n + STEP + TABLE[0]
""",
    "outer": """
from spamd.compiled import compiled, stop_interpreting
from inner import inner
@compiled
def outer(n):
    return inner(n)
stop_interpreting()
print(outer(100), "loaded" if outer.stats.cache_hits else "compiled")
""",
}
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000));"


@pytest.fixture
def run(tmp_path):
    def run(before=""):
        command = [sys.executable, "-B", "-c", before + "import outer"]
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip()

    for name, text in FILES.items():
        (tmp_path / f"{name}.py").write_text(text)
    assert run() == "111 compiled"
    return run


def test_a_change_in_another_file_compiles_again(run, tmp_path):
    for name, old, new, result in ("constants", "= 1", "= 2", 112), ("inner", "n +", "-n +", -88):
        (tmp_path / f"{name}.py").write_text(FILES[name].replace(old, new))
        assert run() == f"{result} compiled"
    assert run("import constants; constants.TABLE[0] = 20;") == "-78 compiled"


def test_a_damaged_cache_compiles_again(run, tmp_path):
    for number, file in enumerate(sorted(tmp_path.glob("cache/*/*"))):
        file.write_bytes(file.read_bytes()[: 100 * (number % 2)])
    assert [run(), run()] == ["111 compiled", "111 loaded"]


def test_a_full_disk_neither_fails_nor_brings_old_code_back(run, tmp_path):
    (tmp_path / "outer.py").write_text(FILES["outer"].replace("inner(n)", "-inner(n)"))
    assert [run(FULL_DISK), run()] == ["-111 compiled"] * 2


def test_the_package_loads_its_loops_in_a_new_process_whatever_the_cpu_gives_numpy():
    warm_up()
    check = """
import gc, numba
from spamd.engine.warm_up import warm_up
warm_up()
print([each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher
    and each.py_func.__module__.startswith("spamd") and each.stats.cache_misses])
"""
    found = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    env = os.environ | {"NPY_DISABLE_CPU_FEATURES": " ".join(found)}
    assert subprocess.check_output([sys.executable, "-c", check], env=env, text=True) == "[]\n"


def test_a_daemon_that_is_still_compiling_stops_at_once(server, tmp_path):
    with Daemon(server.url, tmp_path, env={"NUMBA_CACHE_DIR": str(tmp_path)}) as daemon:
        wait_for(lambda: daemon.logged("compiling") and daemon.children())
        for helper in daemon.children():
            helper.kill()
        assert daemon.stop() == 0
    assert not [*tmp_path.rglob("*weighing*.nbc")]
