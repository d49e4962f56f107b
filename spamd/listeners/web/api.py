"""The endpoints that classify and learn."""

import asyncio
from functools import partial

from starlette.requests import Request

from spamd.admin.status import Status, gather
from spamd.engine.fields import lesson_of, switch
from spamd.engine.lessons import Lesson
from spamd.errors import InputError, SpamdError
from spamd.listeners.desk import Desk
from spamd.listeners.web.openapi import Endpoint
from spamd.listeners.web.requests import Feedback, Learnt, Problem, Question, items
from spamd.results import Verdict
from spamd.settings import DEFAULT_MODEL, Settings


def endpoints(desk: Desk, settings: Settings) -> list[Endpoint]:
    async def classify(request: Request) -> object:
        """Give a verdict on one message or a list, and retain them for labelling by id."""
        questions, raw, is_list = await items(request, Question)
        results: dict[int, object] = {}
        answered = asyncio.get_running_loop().create_future()

        def answer(place: int, result: Verdict | SpamdError) -> None:
            results[place] = result
            if len(results) == len(questions) and not answered.done():
                answered.set_result(None)

        for place, each in enumerate(questions):
            try:
                explain = bool(each.explain) and switch("explain", str(each.explain))
                desk.classify("http", each.model or DEFAULT_MODEL, each.message(raw), explain, partial(answer, place))
            except InputError as error:
                answer(place, error)
        if questions:
            await answered
        return _answer(results, is_list)

    async def feedback(request: Request) -> object:
        """Learn, relabel or forget one message or a list, in order."""
        given, raw, is_list = await items(request, Feedback)
        results: dict[int, object] = {}
        by_model: dict[str, dict[int, Lesson]] = {}
        for place, each in enumerate(given):
            try:
                lesson = lesson_of(each.message(raw), each.action or "", "" if each.label is None else str(each.label))
                by_model.setdefault(each.model or DEFAULT_MODEL, {})[place] = lesson
            except InputError as error:
                results[place] = error
        for model, lessons in by_model.items():
            outcomes = await desk.learn(model, list(lessons.values()))
            for (place, lesson), outcome in zip(lessons.items(), outcomes, strict=True):
                results[place] = (
                    outcome if isinstance(outcome, InputError) else Learnt(lesson.id.decode(errors="replace"), outcome)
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
