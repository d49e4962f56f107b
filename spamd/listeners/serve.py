"""One listener process: both protocols on one event loop and one copy of the models."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from collections.abc import Callable
from ctypes import c_uint64
from typing import NamedTuple

import uvloop

from spamd.engine.configure import store_settings
from spamd.errors import SpamdError
from spamd.listeners import sockets, spamc
from spamd.listeners.batcher import Batcher
from spamd.listeners.guard import Guard
from spamd.listeners.web import server as web
from spamd.logs import log
from spamd.settings import Settings
from spamd.store.database import Database

_REDIS_SECONDS = 3  # scoring waits for Redis on the event loop
_SWITCH_SECONDS = 0.001  # after each system call, the event loop waits this long for a busy thread
_LAST_REQUESTS_SECONDS = 5


class Doors(NamedTuple):
    spamc: socket.socket | None
    http: socket.socket | None
    token: str

    @classmethod
    def open(cls, settings: Settings) -> "Doors":
        opened = {}
        for name, address in (("spamc", settings.spamc.listen), ("http", settings.http.listen)):
            if address:
                opened[name] = sockets.listen(f"{name}.listen", address)
                log.info("listening", protocol=name, address=opened[name].getsockname())
        return cls(
            opened.get("spamc"), opened.get("http"), sockets.http_token(settings.http) if "http" in opened else ""
        )


def serve(settings: Settings, doors: Doors, beats: c_uint64, started: Callable[[], None]) -> None:
    """Until SIGTERM or SIGINT, or until the parent dies."""
    batcher = Batcher(Database(settings, _REDIS_SECONDS, beats))
    with contextlib.suppress(SpamdError):  # the workers report it, and requests fail until it is mended
        store_settings(batcher.database, settings.models, overwrite=False)
    sys.setswitchinterval(_SWITCH_SECONDS)
    uvloop.run(_serve(settings, doors, batcher, beats, started))


async def _serve(
    settings: Settings, doors: Doors, batcher: Batcher, beats: c_uint64, started: Callable[[], None]
) -> None:
    loop, stopping, parent = asyncio.get_running_loop(), asyncio.Event(), os.getppid()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    with contextlib.suppress(SpamdError):
        batcher.check(settings.spamc.model)
    guards = [Guard(settings.max_connections, settings.client_seconds) for _ in range(2)]
    async with contextlib.AsyncExitStack() as stack:
        if doors.spamc:
            mail = await loop.create_server(
                lambda: spamc.SpamcProtocol(batcher, settings.spamc, guards[0]), sock=doors.spamc, backlog=1024
            )
            stack.push_async_callback(_drain, mail, guards[0])
        if doors.http:
            await stack.enter_async_context(web.serving(doors.http, batcher, settings, doors.token, guards[1]))
        started()
        while not stopping.is_set() and os.getppid() == parent:
            beats.value += 1
            for guard in guards:
                guard.sweep()
            seconds = await batcher.catch_up()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), seconds)
    await batcher.catch_up()


async def _drain(server: asyncio.Server, guard: Guard) -> None:
    server.close()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LAST_REQUESTS_SECONDS):
            while guard.connections:
                await asyncio.sleep(0.01)
