"""``Client`` for asyncio. Each call is the client's own, in a thread, so the two cannot differ."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, Self, TypeVar

from spamd.api.base import Given
from spamd.api.client import Client
from spamd.results import Decision, Outcome, Verdict
from spamd.settings import DEFAULT_MODEL, Settings

P = ParamSpec("P")
R = TypeVar("R")

_CALLS_AT_ONCE = 64


class AsyncClient:
    """A call that is cancelled may still take effect."""

    def __init__(
        self,
        url: str | Settings | None = None,
        *,
        model: str = DEFAULT_MODEL,
        prefix: str | None = None,
        timeout: float = 30.0,
    ) -> None:
        self._client = Client(url, model=model, prefix=prefix, timeout=timeout)
        self.model, self._threads = self._client.model, ThreadPoolExecutor(_CALLS_AT_ONCE, "spamd")

    async def classify(self, message: Given, *, explain: bool = False) -> Verdict:
        return await self._call(self._client.classify, message, explain=explain)

    async def classify_many(self, messages: Iterable[Given], *, explain: bool = False) -> list[Verdict]:
        return await self._call(self._client.classify_many, messages, explain=explain)

    async def submit(self, message: Given) -> str:
        return await self._call(self._client.submit, message)

    async def learn(self, message: Given, label: str, *, by: str = "", group: bool | None = None) -> Outcome:
        return await self._call(self._client.learn, message, label, by=by, group=group)

    async def learn_many(
        self, pairs: Iterable[tuple[Given, str]], *, by: str = "", group: bool | None = None
    ) -> list[Outcome]:
        return await self._call(self._client.learn_many, pairs, by=by, group=group)

    async def forget(self, message: Given, *, by: str = "") -> Outcome:
        return await self._call(self._client.forget, message, by=by)

    async def results(
        self, name: str, *, idle_seconds: float | None = None
    ) -> AsyncGenerator[Verdict | Decision, None]:
        reader = self._client._reader(name, idle_seconds)
        try:
            while batch := await self._call(reader.next_batch):
                for each in batch:
                    yield each
                    reader.handled += 1
        finally:
            await asyncio.to_thread(reader.close)

    async def close(self) -> None:
        self._threads.shutdown(wait=False)
        self._client.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, method: Callable[P, R], *arguments: P.args, **options: P.kwargs) -> R:
        return await asyncio.get_running_loop().run_in_executor(self._threads, partial(method, *arguments, **options))
