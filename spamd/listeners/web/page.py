"""The review page's files. They hold no data, so they need no token."""

from importlib.resources import files

from starlette.responses import Response
from starlette.routing import Route

_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def routes() -> list[Route]:
    return [
        Route(
            "/" if file.name == "index.html" else f"/static/{file.name}",
            Response(file.read_bytes(), headers=_HEADERS, media_type=_TYPES[file.name.rpartition(".")[2]]),
            methods=["GET"],
        )
        for file in (files(__package__) / "static").iterdir()
    ]
