"""The endpoints that classify and learn."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from starlette.requests import Request

from spamd.admin.status import Status, gather
from spamd.engine.fields import label_of, switch
from spamd.engine.lessons import Lesson
from spamd.engine.publishing import Job
from spamd.errors import InputError, SpamdError
from spamd.features.document import Message
from spamd.listeners.desk import Desk, job_of
from spamd.listeners.web import undo
from spamd.listeners.web.openapi import Endpoint
from spamd.listeners.web.requests import Feedback, Item, Learnt, Problem, Question, receive
from spamd.results import Verdict
from spamd.settings import DEFAULT_MODEL, Settings

T = TypeVar("T", bound=Item)
R = TypeVar("R")


def endpoints(desk: Desk, settings: Settings, token: str) -> list[Endpoint]:
    async def classify(request: Request) -> object:
        """Give a verdict on one message or a list, and retain them for labelling by id."""
        return _answer(*await _work_through(request, Question, read_question, partial(desk.verdicts, "http")))

    def read_question(question: Question, message: Message) -> tuple[str, Job]:
        explain = bool(question.explain) and switch("explain", str(question.explain))
        return question.model or DEFAULT_MODEL, job_of(message, explain)

    async def feedback(request: Request) -> object:
        """Learn, relabel or forget one message or a list, in order."""
        return _answer(*await _work_through(request, Feedback, read_feedback, learn))

    def read_feedback(each: Feedback, message: Message) -> tuple[str, Lesson, bool]:
        if each.undo:
            return *undo.redeem(token, each.undo), each.undoable
        lesson = Lesson.of(message, label_of(each.action or "", "" if each.label is None else str(each.label)))
        lesson.expected = each.content
        return each.model or DEFAULT_MODEL, lesson, each.undoable

    async def learn(rows: list[tuple[str, Lesson, bool]]) -> list[Learnt | InputError]:
        outcomes, results = {}, list[Learnt | InputError]()
        for model in dict.fromkeys(model for model, _, _ in rows):
            outcomes[model] = iter(await desk.learn(model, [lesson for own, lesson, _ in rows if own == model]))
        for model, lesson, undoable in rows:
            if isinstance(outcome := next(outcomes[model]), InputError):
                results.append(outcome)
            else:
                ticket = undo.ticket(token, model, lesson) if undoable else None
                results.append(Learnt(lesson.id.decode(errors="replace"), outcome, ticket))
        return results

    async def status(_: Request) -> Status:
        """The models, the backlog, the workers, and what is wrong or missing."""
        return await desk.in_office(lambda engine: gather(engine.database, settings.retention))

    return [
        Endpoint("POST", "/v1/classify", classify, Verdict, Question),
        Endpoint("POST", "/v1/feedback", feedback, Learnt, Feedback),
        Endpoint("GET", "/v1/status", status, Status),
    ]


async def _work_through(
    request: Request,
    kind: type[T],
    read: Callable[[T, Message], R],
    handle: Callable[[list[R]], Awaitable[Sequence[object]]],
) -> tuple[list[object], bool]:
    """Each item's result, and whether they came as a list. Other requests are served between its parts."""
    results = list[object]()
    async with receive(request, kind) as sent:
        while len(results) < len(sent.items):
            part = await sent.turn.run(partial(sent.part, len(results), kind, read))
            handled = await handle([each for each in part if not isinstance(each, InputError)])
            for each in handled:
                if isinstance(each, SpamdError) and not isinstance(each, InputError):
                    return [each], False
            rest = iter(handled)
            results += [each if isinstance(each, InputError) else next(rest) for each in part]
        return results, sent.is_list


def _answer(results: list[object], is_list: bool) -> object:
    if is_list:
        return [Problem(str(each)) if isinstance(each, InputError) else each for each in results]
    if isinstance(results[0], SpamdError):
        raise results[0]
    return results[0]
