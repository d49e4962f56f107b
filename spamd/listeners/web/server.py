"""Uvicorn, with bounds on its connections."""

import asyncio
import contextlib
import logging
import re
import socket
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, cast

import httptools
import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from spamd.listeners.batcher import Batcher
from spamd.listeners.guard import CROWDED, SHUTDOWN_SECONDS, Guard, Guarded
from spamd.listeners.serve import Serving
from spamd.listeners.web.app import create_app
from spamd.listeners.web.token import http_token
from spamd.settings import Settings

_HEAD_BYTES = 2**16
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_UPGRADE = re.compile(rb"\nupgrade:[^\n]*", re.IGNORECASE)


class _Connection(Guarded):
    """Stands before uvicorn's protocol, with a parser of its own: ASGI does not tell where a refused body ends."""

    def __init__(self, guard: Guard, **given: Any) -> None:
        self.guard, self._parser = guard, httptools.HttpRequestParser(self)
        with contextlib.suppress(AttributeError):  # as uvicorn does, from httptools 0.6.3 on
            self._parser.set_dangerous_leniencies(lenient_data_after_close=True)
        given["app_state"] = {"connection": self}
        self._uvicorn, self._url, self._unanswered = HttpToolsProtocol(**given), b"", 0
        self._head: bytes | None = b""
        """What has come of the next request's head. None while a body is being read."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        has_room = self.admit(transport)
        self._uvicorn.connection_made(self.transport)
        if not has_room:
            self._refuse(b"503 Service Unavailable", b"There are too many connections. Try again.")

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._uvicorn.connection_lost(error)
        del self._parser, self._uvicorn  # they refer to this, and the cycle would keep a body until a collection

    def pause_writing(self) -> None:
        self._uvicorn.pause_writing()

    def resume_writing(self) -> None:
        self._uvicorn.resume_writing()

    def data_received(self, data: bytes) -> None:
        if self._head == b"" and not self._unanswered:
            self.renew()
        # The rest of a body that was already answered is thrown away, so it holds nothing and earns no time.
        if (self._head is not None or self._unanswered) and not self.hold(len(data)):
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
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            self._refuse(b"400 Bad Request", b"This is not a valid HTTP request.")
        else:
            self._uvicorn.data_received(data)

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_headers_complete(self) -> None:
        # Uvicorn would refuse such a path too, but not in JSON.
        if self._parser.should_upgrade() or not httptools.parse_url(self._url).path.isascii():
            raise ValueError("an upgrade behind another request, or a bad path")
        self._head, self._url = None, b""
        self._unanswered += 1

    def on_message_complete(self) -> None:
        self._head = b""
        if self._unanswered and not self.transport.get_write_buffer_size():  # else it waits for the client
            self.suspend()

    @staticmethod
    async def middleware(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        connection: _Connection = scope["state"]["connection"]
        connection.task, scope["guard"] = asyncio.current_task(), connection.guard
        try:
            await app(scope, receive, send)
        finally:
            connection._unanswered -= 1
            connection.renew()

    def _refuse(self, status: bytes, cause: bytes) -> None:
        body = b'{"error":"%s"}' % cause
        head = b"HTTP/1.1 %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
        if not self.transport.is_closing():
            self.transport.write(head % (status, len(body)) + body)
            self.transport.close()


def prepare(settings: Settings) -> Serving:
    logging.getLogger("uvicorn.error").disabled = True  # its tracebacks may quote a message
    return partial(_serving, settings, http_token(settings.http))


@contextlib.asynccontextmanager
async def _serving(
    settings: Settings, token: str, listener: socket.socket, batcher: Batcher, guard: Guard
) -> AsyncIterator[None]:
    config = uvicorn.Config(
        partial(_Connection.middleware, create_app(batcher, settings, token)),
        interface="asgi3",
        http=cast("type[asyncio.Protocol]", partial(_Connection, guard)),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=int(settings.client_seconds) + 1,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)  # it takes SIGTERM and SIGINT too, and passes them on
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await running
