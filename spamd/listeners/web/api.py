"""The endpoints that classify and learn."""

import asyncio
from functools import partial

from starlette.requests import Request

from spamd.admin.status import Status, gather
from spamd.engine.fields import label_of, switch
from spamd.engine.lessons import Lesson
from spamd.errors import InputError, SpamdError
from spamd.listeners.desk import Desk
from spamd.listeners.web import undo
from spamd.listeners.web.openapi import Endpoint
from spamd.listeners.web.requests import Feedback, Learnt, Problem, Question, Sent, receive
from spamd.results import Verdict
from spamd.settings import DEFAULT_MODEL, Settings


def endpoints(desk: Desk, settings: Settings, token: str) -> list[Endpoint]:
    async def classify(request: Request) -> object:
        """Give a verdict on one message or a list, and retain them for labelling by id."""
        sent, results = await receive(request), dict[int, object]()
        count, is_list, answered = len(sent.items), sent.is_list, asyncio.get_running_loop().create_future()

        def answer(place: int, result: Verdict | SpamdError) -> None:
            results[place] = result
            if len(results) == count and not answered.done():
                answered.set_result(None)

        def submit(sent: Sent, place: int) -> None:
            try:
                question = sent.item(place, Question)
                explain = bool(question.explain) and switch("explain", str(question.explain))
                desk.classify(
                    "http",
                    question.model or DEFAULT_MODEL,
                    question.message(sent.mail),
                    explain,
                    partial(answer, place),
                )
            except InputError as error:
                answer(place, InputError(str(error)))  # a new one, whose traceback holds no body

        for place in range(count):
            submit(sent, place)
        del sent  # only what was read may wait, since a small request can unpack to a large body
        if count:
            await answered
        return _answer(results, is_list)

    def lessons_of(sent: Sent) -> tuple[dict[str, dict[int, tuple[Lesson, bool]]], dict[int, object], bool]:
        by_model, errors = dict[str, dict[int, tuple[Lesson, bool]]](), dict[int, object]()
        for place in range(len(sent.items)):
            try:
                each = sent.item(place, Feedback)
                if each.undo:
                    model, lesson = undo.redeem(token, each.undo)
                else:
                    label = "" if each.label is None else str(each.label)
                    model, lesson = (
                        each.model or DEFAULT_MODEL,
                        Lesson.of(each.message(sent.mail), label_of(each.action or "", label)),
                    )
                    lesson.expected = each.content
                by_model.setdefault(model, {})[place] = lesson, each.undoable
            except InputError as error:
                errors[place] = InputError(str(error))
        return by_model, errors, sent.is_list

    async def feedback(request: Request) -> object:
        """Learn, relabel or forget one message or a list, in order."""
        by_model, results, is_list = lessons_of(await receive(request))
        for model, lessons in by_model.items():
            outcomes = await desk.learn(model, [lesson for lesson, _ in lessons.values()])
            for (place, (lesson, undoable)), outcome in zip(lessons.items(), outcomes, strict=True):
                ticket = undo.ticket(token, model, lesson) if undoable else None
                results[place] = (
                    outcome
                    if isinstance(outcome, InputError)
                    else Learnt(lesson.id.decode(errors="replace"), outcome, ticket)
                )
        return _answer(results, is_list)

    async def status(_: Request) -> Status:
        """The models, the backlog, the workers, and what is wrong or missing."""
        return await desk.in_office(lambda engine: gather(engine.database, settings.retention))

    return [
        Endpoint("POST", "/v1/classify", classify, Verdict, Question),
        Endpoint("POST", "/v1/feedback", feedback, Learnt, Feedback),
        Endpoint("GET", "/v1/status", status, Status),
    ]


def _answer(results: dict[int, object], is_list: bool) -> object:
    for result in results.values():
        if isinstance(result, SpamdError) and not (is_list and isinstance(result, InputError)):
            raise result
    ordered = [results[place] for place in range(len(results))]
    return [Problem(str(each)) if isinstance(each, InputError) else each for each in ordered] if is_list else ordered[0]
