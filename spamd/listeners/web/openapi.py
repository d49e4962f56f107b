"""The list of endpoints, from which both the routes and the OpenAPI document are made."""

from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from typing import Annotated, Any, NamedTuple

import msgspec
from starlette.requests import Request

from spamd.listeners.web.requests import MAIL_TYPE, MOST_ITEMS, Item, Problem

_ERRORS = {
    "400": "The request can never succeed as it is.",
    "401": "The bearer token is missing or wrong.",
    "413": "The body is too large.",
    "500": "A bug in spamd, and no fault of the request.",
    "503": "Redis or the model is not available now. Try again.",
}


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


def document(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    components: dict[str, Any] = {}

    def schema(kind: Any) -> dict[str, Any]:
        (found,), named = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
        components.update(named)
        return found

    def as_json(kind: Any) -> dict[str, Any]:
        return {"application/json": {"schema": schema(kind)}}

    paths: dict[str, Any] = {}
    for method, path, handle, gives, takes, query, lists in endpoints:
        operation: dict[str, Any] = {
            "summary": handle.__doc__,
            "operationId": handle.__name__,
        }
        paths.setdefault(path, {})[method.lower()] = operation
        responses = {code: {"description": text, "content": as_json(Problem)} for code, text in _ERRORS.items()}
        operation["responses"] = responses | {"200": {"description": "Done.", "content": as_json(gives)}}
        if query:
            schema(query)
            fields = components.pop(query.__name__)["properties"]
            operation["parameters"] = [{"name": name, "in": "query", "schema": each} for name, each in fields.items()]
        if takes:
            many = Annotated[list[takes], msgspec.Meta(max_length=MOST_ITEMS)]  # type: ignore[valid-type]
            content = {
                "application/json": {"schema": {"anyOf": [schema(takes), schema(many)]} if lists else schema(takes)}
            }
            operation["requestBody"] = {
                "required": True,
                "content": content | {MAIL_TYPE: {"schema": {"type": "string", "format": "binary"}}},
            }
            operation["parameters"] = [
                {
                    "name": name,
                    "in": "query",
                    "schema": {"type": "string"},
                    "description": "For every item that does not set it.",
                }
                for name in takes.__struct_fields__
                if name not in ("text", "mail")
            ]
        if takes and lists:
            answers = [schema(gives), {"type": "array", "items": {"anyOf": [schema(gives), schema(Problem)]}}]
            operation["responses"]["200"] = {
                "description": "Done. A list is answered by a list, in which an item that failed has its error.",
                "content": {"application/json": {"schema": {"anyOf": answers}}},
            }
    return {
        "openapi": "3.1.0",
        "info": {"title": "spamd", "version": version("spamd")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}],
    }
