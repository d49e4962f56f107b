"""What can go wrong with the workers in the chaos run."""

import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import psutil

from tests.proxy import STEPS, Trap
from tests.rig import wait_for

WORKERS = 3
RECLAIM_SECONDS = 0.5
FROZEN_SECONDS = RECLAIM_SECONDS + 1.5  # workers look for idle entries once a second


class WorkerFaults:
    """Faults of the workers and of their connections, at any moment or at a chosen step."""

    def __init__(self, daemon, proxies):
        self._daemon, self._proxies = daemon, proxies
        self._frozen = threading.Semaphore(WORKERS - 1)  # one is left to take over

    def faults(self):
        at_steps = [
            *(("connection cut", partial(self._cut, step)) for step in STEPS),
            *(("worker killed", partial(self._kill_after, step)) for step in ("publish", "commit")),
            *(("worker frozen", partial(self._freeze_before, step)) for step in ("publish", "commit", "settle")),
        ]
        return [*(at_steps if self._proxies else ()), ("worker killed", self.kill), ("worker frozen", self._freeze)]

    def heal(self):
        for proxy in self._proxies:
            proxy.trap = None
        for _ in range(WORKERS - 1):
            self._frozen.acquire()

    @contextmanager
    def all_frozen(self):
        with ExitStack() as thaw:
            for _ in range(WORKERS - 1):
                thaw.enter_context(self._frozen)
            for worker in self._daemon.children():
                with suppress(psutil.NoSuchProcess):
                    worker.suspend()
                    thaw.callback(_resume, worker)
            yield

    def _cut(self, step, chance):
        return self._spring(Trap(step, drop_reply=True), chance)

    def kill(self, chance):
        return killed(self._any_worker(chance))

    def _kill_after(self, step, chance):
        return self._spring(Trap(step, after=lambda port: killed(self._worker_at(port))), chance)

    def _freeze(self, chance):
        threading.Thread(target=self._hold_still, args=(self._any_worker(chance),)).start()
        return True

    def _freeze_before(self, step, chance):
        # Its command is held back as well, and so arrives when others have done the work.
        return self._spring(Trap(step, before=lambda port: self._hold_still(self._worker_at(port))), chance)

    def _hold_still(self, worker):
        with self._frozen, suppress(psutil.NoSuchProcess):
            if worker:
                worker.suspend()
                time.sleep(FROZEN_SECONDS)
                worker.resume()

    def _spring(self, trap, chance):
        proxy = chance.choice(self._proxies)
        proxy.trap = trap
        struck = trap.sprung.wait(2 * FROZEN_SECONDS)
        proxy.trap = None
        return struck

    def _any_worker(self, chance):
        workers = wait_for(self._daemon.children)
        return workers[int(chance.random() * len(workers))]

    def _worker_at(self, port):
        for worker in self._daemon.children():
            with suppress(psutil.Error):
                if any(each.laddr.port == port for each in worker.net_connections("tcp4")):
                    return worker
        return None


def _resume(worker):
    with suppress(psutil.NoSuchProcess):
        worker.resume()


def killed(worker):
    with suppress(psutil.NoSuchProcess):
        if worker:
            worker.kill()
            return True
    return False
