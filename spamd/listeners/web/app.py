"""The ASGI application: routes, the token, and errors as JSON."""

import hmac
from collections.abc import Awaitable, Callable, Mapping

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from spamd.errors import InputError, SpamdError
from spamd.listeners.batcher import Batcher, BugError, failure
from spamd.listeners.guard import TooLargeError
from spamd.listeners.web import api, metrics, openapi, page, review
from spamd.listeners.web.requests import Problem
from spamd.message.document import well_formed
from spamd.settings import DEFAULT_MODEL, Settings

Handler = Callable[[Request], Awaitable[Response]]

_NOT_READY = "spamd cannot work now. /v1/status and the log say why."
_RETRY = {"retry-after": "1"}
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


def create_app(batcher: Batcher, settings: Settings, token: str) -> Starlette:
    def check_token(request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode("latin-1"), token.encode()):
            raise HTTPException(401, "Send the token as `Authorization: Bearer TOKEN`.", {"www-authenticate": "Bearer"})

    def guarded(handle: Callable[[Request], Awaitable[object]]) -> Handler:
        async def respond(request: Request) -> Response:
            check_token(request)
            return _json(await handle(request))

        return respond

    async def alive(_: Request) -> Response:
        return _json({"ok": True})

    async def ready(_: Request) -> Response:
        try:
            batcher.check(DEFAULT_MODEL)
        except SpamdError:
            raise HTTPException(503, _NOT_READY) from None
        return _json({"ok": True})

    async def numbers(request: Request) -> Response:
        check_token(request)
        try:
            text = await batcher.in_office(lambda engine: metrics.render(engine.database, settings))
        except SpamdError:
            raise HTTPException(503, _NOT_READY) from None
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    async def described(_: Request) -> Response:
        return _json(openapi.document(endpoints))

    endpoints = [*api.endpoints(batcher, settings, token), *review.endpoints(batcher)]
    routes = [Route(each.path, guarded(each.handle), methods=[each.method]) for each in endpoints]
    routes += [
        Route("/healthz", alive),
        Route("/readyz", ready),
        Route("/metrics", numbers),
        Route("/openapi.json", described),
        *page.routes(),
    ]
    return Starlette(
        routes=routes,
        exception_handlers=dict.fromkeys((HTTPException, SpamdError, ClientDisconnect, Exception), _failure),
    )


def _json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, {**_HEADERS, **(headers or {})}, "application/json")


async def _failure(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return _json(Problem(error.detail), error.status_code, error.headers)
        case InputError():
            return _json(Problem(well_formed(str(error))), 413 if isinstance(error, TooLargeError) else 400)
        case ClientDisconnect():
            return _json(Problem("The request was cut short."), 400)
    told = failure(error)
    return _json(Problem(str(told)), 500) if isinstance(told, BugError) else _json(Problem(str(told)), 503, _RETRY)
