"""The endpoints that classify and learn."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import replace
from starlette.requests import Request

from spamd.admin.status import Status, gather
from spamd.engine.learn.feedback import Feedback
from spamd.engine.publish import Job
from spamd.errors import InputError, SpamdError
from spamd.listeners.batcher import Batcher, job_of
from spamd.listeners.web import requests, undo
from spamd.listeners.web.openapi import Endpoint
from spamd.listeners.web.requests import Item, Problem, Question, receive
from spamd.message.document import Message
from spamd.message.fields import label_of, switch
from spamd.results import Verdict
from spamd.settings import DEFAULT_MODEL, Settings

T = TypeVar("T", bound=Item)
R = TypeVar("R")


def endpoints(batcher: Batcher, settings: Settings, token: str) -> list[Endpoint]:
    async def classify(request: Request) -> object:
        """Give a verdict on one message or a list, and retain them for labelling by id."""
        return await _answer(request, Question, read_question, partial(batcher.verdicts, "http"))

    def read_question(question: Question, message: Message) -> tuple[str, Job]:
        explain = bool(question.explain) and switch("explain", str(question.explain))
        return question.model or DEFAULT_MODEL, job_of(message, explain)

    async def feedback(request: Request) -> object:
        """Learn, relabel or forget one message or a list, in order."""
        return await _answer(request, requests.Feedback, partial(read_feedback, request.user.name), learn)

    def read_feedback(by: str, each: requests.Feedback, message: Message) -> tuple[str, Feedback, bool]:
        if each.undo:
            model, undoing = undo.redeem(token, each.undo)
            return model, replace(undoing, by=by), each.undoable
        label = label_of(each.action or "", "" if each.label is None else str(each.label))
        read = Feedback.of(message, label, by, None if each.group is None else switch("group", str(each.group)))
        return each.model or DEFAULT_MODEL, replace(read, expected=each.content, seen=each.seen), each.undoable

    async def learn(rows: list[tuple[str, Feedback, bool]]) -> list[requests.Learnt | InputError]:
        by_model, results = {}, list[requests.Learnt | InputError]()
        for model in dict.fromkeys(model for model, _, _ in rows):
            by_model[model] = iter(await batcher.learn(model, [each for own, each, _ in rows if own == model]))
        for model, each, undoable in rows:
            if isinstance(learnt := next(by_model[model]), InputError):
                results.append(learnt)
            else:
                ticket = undo.ticket(token, model, each, learnt) if undoable else None
                results.append(requests.Learnt(each.id.decode(errors="replace"), learnt.outcome, ticket))
        return results

    async def status(_: Request) -> Status:
        """The models, the backlog, the workers, and what is wrong or missing."""
        return await batcher.in_thread(lambda engine: gather(engine.database, settings.retention))

    return [
        Endpoint("POST", "/v1/classify", classify, Verdict, Question, role="producer"),
        Endpoint("POST", "/v1/feedback", feedback, requests.Learnt, requests.Feedback),
        Endpoint("GET", "/v1/status", status, Status),
    ]


async def _answer(
    request: Request,
    kind: type[T],
    read: Callable[[T, Message], R],
    handle: Callable[[list[R]], Awaitable[Sequence[object]]],
) -> object:
    """One item's result, or a list of them. Other requests are served between the parts of a list."""
    results = list[object]()
    async with receive(request, kind) as sent:
        while len(results) < len(sent.items):
            part = await sent.payload.run(partial(sent.part, len(results), kind, read))
            handled = await handle([each for each in part if not isinstance(each, InputError)])
            for each in handled:
                if isinstance(each, SpamdError) and not isinstance(each, InputError):
                    raise each
            rest = iter(handled)
            results += [each if isinstance(each, InputError) else next(rest) for each in part]
    if sent.is_list:
        return [Problem(str(each)) if isinstance(each, InputError) else each for each in results]
    if isinstance(results[0], InputError):
        raise results[0]
    return results[0]
