"""The parent process: starts the workers, replaces those that die or hang, and reports to systemd."""

import contextlib
import ctypes
import gc
import multiprocessing
import os
import secrets
import signal
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from multiprocessing.sharedctypes import RawValue
from pathlib import Path

import structlog

from spamd import logs
from spamd.daemon.systemd import notify
from spamd.daemon.vitals import Vitals
from spamd.daemon.worker import Worker
from spamd.engine.warm_up import warm_up
from spamd.errors import SettingsError, SpamdError, UnavailableError
from spamd.listeners import LISTENERS
from spamd.logs import log
from spamd.settings import Settings
from spamd.store.database import Database
from spamd.store.redis.private import PrivateRedis

_DEFAULT_WORKERS = 4
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_TRIES = 3
_UNHEALTHY_TICKS, _HUNG_TICKS = 5, 120
_STOP_SECONDS = 30


@dataclass
class Slot:
    """A place for one child. Its replacements keep its name, and so find the entries that it left."""

    name: str
    job: Callable[["Slot"], None]
    vitals: Vitals = field(default_factory=lambda: RawValue(Vitals))
    process: BaseProcess | None = None
    deaths: int = 0
    start_at: float = 0.0
    beats_seen: int = 0
    silent_ticks: int = 0

    @property
    def is_healthy(self) -> bool:
        serving = self.process is not None and self.vitals.started and not self.vitals.waiting
        return serving and self.silent_ticks < _UNHEALTHY_TICKS


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._deaths_by_entry = Counter[bytes]()
        self._stopping = False
        self._run = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        workers = settings.workers or min(_cores(), _DEFAULT_WORKERS)
        self._slots = [Slot(f"{self._run}-{number}", self._work) for number in range(1, workers + 1)]

    def run(self) -> int:
        """Serve until SIGTERM or SIGINT, and give the exit code."""
        _on_signals(lambda *_: os._exit(0))  # nothing is in hand yet, and compiling takes a minute
        database = Database(self._settings)
        connect = {"connect": database.private.cli_line} if database.private else {}
        log.info("starting", redis=database.redis.address, workers=len(self._slots), **connect)
        if addresses := {name: address for name in LISTENERS if (address := getattr(self._settings, name).listen)}:
            self._add_listeners(addresses)
        warm_up()
        _settle_memory()
        _on_signals(self._stop)
        try:
            return self._supervise(database.private)
        finally:
            notify("STOPPING=1")
            self._stop_children()
            log.info("stopped")

    def _add_listeners(self, addresses: dict[str, str]) -> None:
        from spamd.listeners.serve import Listeners  # only a daemon that listens pays for their libraries

        listeners = Listeners(self._settings, addresses)

        def listen(slot: Slot) -> None:
            listeners.serve(slot.vitals.counter, lambda: setattr(slot.vitals, "started", True))

        self._slots += [Slot(f"{self._run}-listener-{number}", listen) for number in range(1, len(self._slots) + 1)]

    def _supervise(self, private: PrivateRedis | None) -> int:
        ready, next_tick = False, 0.0
        while not self._stopping:
            for slot in self._slots:
                if slot.process and (code := slot.process.exitcode) is not None:
                    # It has logged why it cannot start, and another would fare no better.
                    if code > 1 and not slot.vitals.configured:
                        return code
                    self._note_death(slot, code)
                if slot.process is None and time.monotonic() >= slot.start_at:
                    self._start(slot)
            if not ready and all(slot.vitals.started for slot in self._slots):
                ready = True
                notify("READY=1")
                log.info("ready")
            if time.monotonic() >= next_tick:
                next_tick = time.monotonic() + 1
                self._end_hung()
                # Open connections outlive a deleted socket, so no worker would notice that producers are shut out.
                if private and not private.is_running():
                    with contextlib.suppress(UnavailableError):  # the workers log it
                        private.start()
                notify("WATCHDOG=1")
                self._show_health()
            wait([slot.process.sentinel for slot in self._slots if slot.process], 0.2 if ready else 0.02)
        return 0

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _start(self, slot: Slot) -> None:
        # Forked, so that children share the compiled loops and a replacement is ready at once.
        slot.process = multiprocessing.get_context("fork").Process(target=_child, args=(slot,))
        slot.process.start()
        slot.start_at, slot.silent_ticks = time.monotonic() + 1, 0

    def _note_death(self, slot: Slot, code: int) -> None:
        log.error("a worker died; replacing it", worker=slot.name, exit_code=code)
        if slot.vitals.in_hand:
            self._deaths_by_entry[slot.vitals.in_hand] += 1
        slot.process, slot.deaths, slot.vitals.in_hand = None, slot.deaths + 1, b""
        slot.vitals.started = False

    def _end_hung(self) -> None:
        # Counted in ticks, not by the clock, so that suspending the whole machine ends nobody.
        for slot in self._slots:
            slot.silent_ticks = slot.silent_ticks + 1 if slot.vitals.beats == slot.beats_seen else 0
            slot.beats_seen = slot.vitals.beats
            if slot.process and slot.silent_ticks > _HUNG_TICKS:
                slot.process.kill()

    def _show_health(self) -> None:
        if (path := self._settings.health_file) and all(slot.is_healthy for slot in self._slots):
            try:
                Path(path).touch()
            except OSError as error:
                raise SettingsError(f"Cannot write {path} (health_file): {error.strerror}.") from None

    def _stop_children(self) -> None:
        children = [slot.process for slot in self._slots if slot.process]
        for child in children:
            child.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        for child in children:
            child.join(max(deadline - time.monotonic(), 0))
            child.kill()

    def _work(self, slot: Slot) -> None:
        fatal = {entry for entry, deaths in self._deaths_by_entry.items() if deaths >= _TRIES}
        Worker(self._settings, slot.name, slot.vitals, after_crash=slot.deaths > 0, fatal=fatal).run()


def _child(slot: Slot) -> None:
    structlog.contextvars.bind_contextvars(worker=slot.name)
    _on_signals(signal.SIG_DFL)
    try:
        slot.job(slot)
    except SpamdError as error:
        log.error("cannot run", cause=str(error))
        sys.exit(error.exit_code)
    except Exception as error:
        log.error("unexpected error", **logs.fault(error))
        sys.exit(1)


def _on_signals(handler: Callable[..., object] | signal.Handlers) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handler)


def _settle_memory() -> None:
    # Numba's many objects are then never scanned, which also keeps their pages shared with the children.
    gc.freeze()
    # glibc would give each batch's arrays back to the kernel, and fault them in again for the next.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
        mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)


def _cores() -> int:
    from joblib import cpu_count  # unlike os, it knows a container's CPU quota

    return int(cpu_count())
