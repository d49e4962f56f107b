"""Uvicorn, with bounds on its connections."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from spamd.listeners.desk import Desk
from spamd.listeners.guard import Guard, Guarded
from spamd.listeners.web.app import create_app
from spamd.settings import Settings

_HEAD_BYTES = 2**16


class _Connection(HttpToolsProtocol, Guarded):
    _head_bytes: int | None = 0
    """None while a body is being read."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if not self.admit(transport):
            self._refuse(b"503 Service Unavailable", b"There are too many connections. Try again.")

    def connection_lost(self, exc: Exception | None) -> None:
        self.release()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if not self.hold(len(data)):
            self._refuse(b"503 Service Unavailable", b"Too many large requests are under way. Try again.")
            return
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > _HEAD_BYTES:
            self._refuse(b"431 Request Header Fields Too Large", b"The headers are too large.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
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
    listener: socket.socket, desk: Desk, settings: Settings, token: str, guard: Guard
) -> AsyncIterator[None]:
    logging.getLogger("uvicorn.error").disabled = True  # its tracebacks may quote a message
    config = uvicorn.Config(
        create_app(desk, settings, token),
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
