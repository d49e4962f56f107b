"""The ASGI application: routes, the token, and errors as JSON."""

import hmac
from collections.abc import Awaitable, Callable, Mapping

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from spamd.errors import InputError, SpamdError
from spamd.listeners.batcher import Batcher, BugError, failure
from spamd.listeners.guard import TooLargeError
from spamd.listeners.web import api, moderation, openapi, overview, page, review
from spamd.listeners.web.metrics import Metrics
from spamd.listeners.web.requests import Problem
from spamd.message.document import well_formed
from spamd.settings import DEFAULT_MODEL, Settings
from spamd.store.moderation.tokens import ADMIN, Holder, Role

Handler = Callable[[Request], Awaitable[object]]

_ADMIN = Holder(ADMIN, "admin")
_NO_TOKEN = "Send the token as `Authorization: Bearer TOKEN`."
_NOT_READY = "spamd cannot work now. /v1/status and the log say why."
_RETRY = {"retry-after": "1"}
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


def create_app(batcher: Batcher, settings: Settings, token: str) -> Starlette:
    def with_token(handle: Handler, role: Role) -> Handler:
        async def respond(request: Request) -> Response:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            sent = given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
            if not (holder := _ADMIN if hmac.compare_digest(sent, token.encode()) else batcher.holder_of(sent)):
                raise HTTPException(401, _NO_TOKEN, {"www-authenticate": "Bearer"})
            if not holder.may(role):
                raise HTTPException(403, f"This needs the role {role}, and the token has {holder.role}.")
            request.scope["user"] = holder
            answer = await handle(request)
            return answer if isinstance(answer, Response) else _json(answer)

        return respond

    async def ready(_: Request) -> Response:
        try:
            batcher.check(DEFAULT_MODEL)
        except SpamdError:
            raise HTTPException(503, _NOT_READY) from None
        return _json({"ok": True})

    async def numbers(_: Request) -> Response:
        try:
            text = await batcher.in_thread(lambda engine: generate_latest(Metrics(engine.database, settings)))
        except SpamdError:
            raise HTTPException(503, _NOT_READY) from None
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    async def described(_: Request) -> Response:
        return _json(openapi.document(endpoints))

    endpoints = [
        *api.endpoints(batcher, settings, token),
        *moderation.endpoints(batcher),
        *review.endpoints(batcher),
        *overview.endpoints(batcher),
    ]
    routes = [Route(each.path, with_token(each.handle, each.role), methods=[each.method]) for each in endpoints]
    routes += [
        Route("/healthz", _json({"ok": True}), methods=["GET"]),
        Route("/readyz", ready),
        Route("/metrics", with_token(numbers, "producer")),
        Route("/openapi.json", described),
        *page.routes(),
    ]
    errors = (HTTPException, SpamdError, ClientDisconnect, Exception)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(errors, _failure))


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
