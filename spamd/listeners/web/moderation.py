"""The endpoints of the queue, the decisions and the rules."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request

from spamd.admin.rules import add_rules, remove_rules
from spamd.admin.waiting import Waiting, waiting_groups
from spamd.engine.engine import Engine
from spamd.listeners.batcher import Batcher
from spamd.listeners.web.openapi import Endpoint
from spamd.listeners.web.requests import json_body, query
from spamd.results import Decision
from spamd.settings import DEFAULT_MODEL
from spamd.store.moderation.rules import Action, Kind, Rule, stored_rules
from spamd.store.moderation.tokens import Holder
from spamd.store.streams.consumer import decisions_after


class QueueQuery(Struct):
    model: Annotated[str, Meta(description="By default, all.")] = ""
    offset: Annotated[int, Meta(ge=0, le=100_000)] = 0
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000


class DecisionsQuery(Struct):
    cursor: str | None = None
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000


class Decisions(Struct):
    decisions: list[Decision]
    next: str


class ModelQuery(Struct):
    model: str = DEFAULT_MODEL


class RuleChange(Struct, forbid_unknown_fields=True):
    action: Action
    kind: Kind
    value: str
    model: str = DEFAULT_MODEL
    remove: bool = False


class Changed(Struct):
    changed: bool


def endpoints(batcher: Batcher) -> list[Endpoint]:
    async def queue(request: Request) -> Waiting:
        """All that waits for a person, with near-duplicates as one group."""
        asked = query(request, QueueQuery)

        def read(engine: Engine) -> Waiting:
            models = [engine.model(asked.model).store.name] if asked.model else engine.database.model_names()
            return waiting_groups(engine.database, models, asked.offset, asked.limit)

        return await batcher.inspect(read)

    async def decisions(request: Request) -> Decisions:
        """The decisions after a cursor, the oldest first. Keep `next`, and ask with it again."""
        asked = query(request, DecisionsQuery)
        found, cursor = await batcher.inspect(
            lambda engine: decisions_after(engine.database.partitions, asked.cursor, asked.limit)
        )
        return Decisions([Decision.from_fields(each, errors="replace") for each in found], cursor)

    async def rules(request: Request) -> list[Rule]:
        """A model's rules, the oldest first."""
        asked = query(request, ModelQuery)
        return await batcher.inspect(lambda engine: stored_rules(engine.model(asked.model).store))

    async def change_rule(request: Request) -> Changed:
        """Add a rule, or remove it."""
        asked = await json_body(request, RuleChange)
        rule, change = (
            Rule(asked.action, asked.kind, asked.value, request.user.name),
            remove_rules if asked.remove else add_rules,
        )
        return Changed(
            bool(
                await batcher.in_thread(
                    lambda engine: change(engine.database, engine.model(asked.model).store.name, [rule])
                )
            )
        )

    async def me(request: Request) -> Holder:
        """The token's name and role."""
        holder: Holder = request.user
        return holder

    return [
        Endpoint("GET", "/v1/queue", queue, Waiting, query=QueueQuery),
        Endpoint("GET", "/v1/decisions", decisions, Decisions, query=DecisionsQuery, role="producer"),
        Endpoint("GET", "/v1/rules", rules, list[Rule], query=ModelQuery),
        Endpoint("POST", "/v1/rules", change_rule, Changed, body=RuleChange),
        Endpoint("GET", "/v1/me", me, Holder, role="producer"),
    ]
