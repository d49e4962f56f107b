"""Uvicorn, with bounds on its connections."""

import asyncio
import contextlib
import logging
import re
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from spamd.listeners.batcher import Batcher
from spamd.listeners.guard import CROWDED, Guard, Guarded
from spamd.listeners.web.app import create_app
from spamd.settings import Settings

_HEAD_BYTES = 2**16
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_UPGRADE = re.compile(rb"\nupgrade:[^\n]*", re.IGNORECASE)


class _Connection(HttpToolsProtocol, Guarded):
    _head: bytes | None = b""
    """What has come of the next request's head. None while a body is being read."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app = self._run
        if not self.admit(transport):
            self._refuse(b"503 Service Unavailable", b"There are too many connections. Try again.")

    async def _run(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.task, scope["guard"] = asyncio.current_task(), self.guard
        await self.config.loaded_app(scope, receive, send)

    def connection_lost(self, exc: Exception | None) -> None:
        self.release()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head == b"" and (not self.cycle or self.cycle.response_complete):
            self.renew()
        # The rest of a body that was already answered is thrown away, so it holds nothing and earns no time.
        if not (self._head is None and self.cycle.response_complete) and not self.hold(len(data)):
            self._refuse(b"503 Service Unavailable", CROWDED.encode())
            return
        if self._head is not None:
            data = self._head + data
            if not (end := _END_OF_HEAD.search(data, 0, _HEAD_BYTES)):
                self._head = data
                if len(data) >= _HEAD_BYTES:
                    self._refuse(b"431 Request Header Fields Too Large", b"The headers are too large.")
                return
            # httptools skips the body of a request that offers an upgrade, as `curl --http2` and Java do.
            self._head, data = b"", _UPGRADE.sub(b"", data[: end.start()]) + data[end.start() :]
        super().data_received(data)

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            raise ValueError("an upgrade behind another request")
        self._head = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head = b""
        if not self.cycle.response_complete and not self.flow.write_paused:
            self.suspend()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self.renew()
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(b"400 Bad Request", b"This is not a valid HTTP request.")

    def _refuse(self, status: bytes, cause: bytes) -> None:
        body = b'{"error":"%s"}' % cause
        head = b"HTTP/1.1 %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
        if not self.transport.is_closing():
            self.transport.write(head % (status, len(body)) + body)
            self.transport.close()


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process has its own handlers


@contextlib.asynccontextmanager
async def serving(
    listener: socket.socket, batcher: Batcher, settings: Settings, token: str, guard: Guard
) -> AsyncIterator[None]:
    logging.getLogger("uvicorn.error").disabled = True  # its tracebacks may quote a message
    config = uvicorn.Config(
        create_app(batcher, settings, token),
        http=type("Connection", (_Connection,), {"guard": guard}),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=int(settings.client_seconds) + 1,
        timeout_graceful_shutdown=5,
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await running
