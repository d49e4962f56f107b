"""The list of endpoints, from which both the routes and the OpenAPI document are made."""

from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec
from starlette.requests import Request

from spamd.listeners.web.requests import MAIL_TYPE, MOST_ITEMS, Item, Problem
from spamd.store.moderation.tokens import Role

_ERRORS = {
    "400": "The request can never succeed as it is.",
    "401": "The bearer token is missing or wrong.",
    "403": "The token's role may not do this.",
    "413": "The body is too large.",
    "500": "A bug in spamd, and no fault of the request.",
    "503": "Redis or the model is not available now. Try again.",
}
_DEFAULT = {"in": "query", "schema": {"type": "string"}, "description": "For every item that does not set it."}
_MAIL = {MAIL_TYPE: {"schema": {"type": "string", "format": "binary"}}}
_LIST_DONE = "Done. A list is answered by a list, in which an item that failed has its error."


class Endpoint(NamedTuple):
    method: str
    path: str
    handle: Callable[[Request], Awaitable[object]]
    """Its docstring is the summary."""
    gives: Any
    takes: type[Item] | None = None
    query: type[msgspec.Struct] | None = None
    lists: bool = True
    """Whether a list of what it takes is also taken."""
    role: Role = "moderator"
    """The least that may call it."""
    body: type[msgspec.Struct] | None = None
    """What it takes, if that is no message."""


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def document(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    components: dict[str, Any] = {}

    def schema(kind: Any) -> dict[str, Any]:
        (found,), named = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
        components.update(named)
        return found

    paths: dict[str, Any] = {}
    for method, path, handle, gives, takes, query, lists, role, other_body in endpoints:
        responses = {code: _response(text, schema(Problem)) for code, text in _ERRORS.items()}
        responses["200"] = _response("Done.", schema(gives))
        operation: dict[str, Any] = {"summary": handle.__doc__, "operationId": handle.__name__, "responses": responses}
        operation["description"] = f"Needs the role {role}."
        if other_body:
            operation["requestBody"] = {
                "required": True,
                "content": {"application/json": {"schema": schema(other_body)}},
            }
        paths.setdefault(path, {})[method.lower()] = operation
        if query:
            schema(query)
            fields = components.pop(query.__name__)["properties"]
            operation["parameters"] = [{"name": name, "in": "query", "schema": each} for name, each in fields.items()]
        if takes:
            body = schema(takes)
            if lists:
                body = {"anyOf": [body, {"type": "array", "items": body, "maxItems": MOST_ITEMS}]}
                answers = {"type": "array", "items": {"anyOf": [schema(gives), schema(Problem)]}}
                responses["200"] = _response(_LIST_DONE, {"anyOf": [schema(gives), answers]})
            operation["requestBody"] = {"required": True, "content": {"application/json": {"schema": body}} | _MAIL}
            names = [name for name in takes.__struct_fields__ if name not in ("text", "mail")]
            operation["parameters"] = [{"name": name} | _DEFAULT for name in names]
    return {
        "openapi": "3.1.0",
        "info": {"title": "spamd", "version": version("spamd")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}],
    }
