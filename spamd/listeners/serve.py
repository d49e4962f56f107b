"""One listener process: every protocol on one event loop and one copy of the models."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from collections.abc import Callable
from ctypes import c_uint64
from importlib import import_module

import uvloop

from spamd.engine.configure import store_settings
from spamd.errors import SpamdError
from spamd.listeners import LISTENERS, sockets
from spamd.listeners.batcher import Batcher
from spamd.listeners.guard import Guard
from spamd.logs import log
from spamd.settings import Settings
from spamd.store.database import Database

_REDIS_SECONDS = 3  # scoring waits for Redis on the event loop
_SWITCH_SECONDS = 0.001  # after each system call, the event loop waits this long for a busy thread

Serving = Callable[[socket.socket, Batcher, Guard], contextlib.AbstractAsyncContextManager[None]]
"""Serves on a socket until its block ends."""


class Listeners:
    """Opened in the supervisor, so that its children share the sockets."""

    def __init__(self, settings: Settings, addresses: dict[str, str]) -> None:
        self._settings, self._opened = settings, list[tuple[socket.socket, Serving]]()
        for name, address in addresses.items():
            listener = sockets.listen(f"{name}.listen", address)
            log.info("listening", protocol=name, address=listener.getsockname())
            self._opened.append((listener, import_module(LISTENERS[name].module).prepare(settings)))

    def serve(self, beats: c_uint64, started: Callable[[], None]) -> None:
        """Until SIGTERM or SIGINT, or until the parent dies."""
        sys.setswitchinterval(_SWITCH_SECONDS)
        uvloop.run(self._serve(beats, started))

    async def _serve(self, beats: c_uint64, started: Callable[[], None]) -> None:
        settings, stopping, parent = self._settings, asyncio.Event(), os.getppid()
        batcher = Batcher(Database(settings, _REDIS_SECONDS, beats), retains_mail=settings.retention.scanned_mail)
        with contextlib.suppress(SpamdError):  # the workers report it, and requests fail until it is mended
            store_settings(batcher.database, settings.models, overwrite=False)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        with contextlib.suppress(SpamdError):
            batcher.check((settings.milter if settings.milter.listen else settings.spamc).model)
        guards = [Guard(settings.max_connections, settings.client_seconds) for _ in self._opened]
        async with contextlib.AsyncExitStack() as stack:
            for (listener, serving), guard in zip(self._opened, guards, strict=True):
                await stack.enter_async_context(serving(listener, batcher, guard))
            started()
            while not stopping.is_set() and os.getppid() == parent:
                beats.value += 1
                for guard in guards:
                    guard.sweep()
                seconds = await batcher.catch_up()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), seconds)
        await batcher.catch_up()
