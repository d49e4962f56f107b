"""Score and learn in the caller's process."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from weakref import WeakSet

from spamd.api.base import Given, Interface, as_message, many
from spamd.batches import ahead, batches
from spamd.engine import packed
from spamd.engine.classify import Asked, chunks
from spamd.engine.configure import store_settings
from spamd.engine.engine import Engine
from spamd.engine.learn.feedback import Effect, Feedback
from spamd.engine.warm_up import warm_up
from spamd.errors import BusyError, InputError, interruptible
from spamd.limits import FEEDBACK_BATCHES, TEXT_CHARACTERS
from spamd.message.document import Document, Message, read
from spamd.message.identity import id_bytes
from spamd.results import Outcome, Verdict
from spamd.settings import DEFAULT_MODEL, Settings

_PATIENCE_SECONDS = 60  # while an export or a rebuild holds the model, or a replica is behind
_FILTERS = WeakSet["Filter"]()

os.register_at_fork(after_in_child=lambda: [each._forked() for each in _FILTERS])  # type: ignore[func-returns-value]


class Filter(Interface):
    """Uses the model in Redis directly, with or without a daemon. Safe to share between threads and across a fork.

    Without a ``url`` it finds the server as the command line does. With ``preload``, it keeps a copy
    of the counts in memory and current; without, each call fetches just the counts that it needs.
    """

    def __init__(
        self,
        url: str | Settings | None = None,
        *,
        model: str = DEFAULT_MODEL,
        prefix: str | None = None,
        preload: bool = True,
    ) -> None:
        super().__init__(url, model, prefix)
        self._engine, self._lock = Engine(self._database, copy=preload), threading.Lock()
        self._preload = preload
        _FILTERS.add(self)
        if self._settings.models:
            store_settings(self._database, self._settings.models, overwrite=False)
        if preload:
            warm_up()

    def _forked(self) -> None:
        if self._lock.locked():  # the copy may be half-way through a change
            self._engine = Engine(self._database, copy=self._preload)
        self._lock = threading.Lock()

    @interruptible()
    def classify_many(self, messages: Iterable[Given], *, explain: bool = False) -> list[Verdict]:
        verdicts: list[Verdict] = []
        given: dict[int, Message] = {}

        def document(place: int, each: Given) -> Document:
            message = as_message(each)
            if message.id is not None or message.recipient:
                given[place] = Message(id=message.id, recipient=message.recipient)  # not the body, which may be large
            return read(message.text, message.mail, message.features, message.author)

        documents = (
            # A short text is read as it stands, and a call would add a tenth to its cost.
            Document(each) if type(each) is str and len(each) <= TEXT_CHARACTERS else document(n, each)
            for n, each in enumerate(many(messages))
        )
        for chunk, _ in ahead(partial(self._engine.prepared, self.model), chunks(documents)):
            start, places = len(verdicts), range(len(chunk.documents))
            own = {n: given.pop(start + n) for n in places if start + n in given} if given else {}
            options = dict.fromkeys(places, Asked(True, b"")) if explain else {}
            options |= {
                n: Asked(explain, id_bytes(each.recipient, "recipient")) for n, each in own.items() if each.recipient
            }
            with self._lock:
                verdicts += self._engine.classify(self.model, chunk, options)
            for n, message in own.items():
                verdicts[start + n].id = message.id
        return verdicts

    @interruptible()
    def _teach(
        self, labelled: Iterable[tuple[Given, str | None]], by: str = "", group: bool | None = None
    ) -> list[Outcome]:
        pairs = ((as_message(message), label) for message, label in labelled)
        given = batches(pairs, lambda pair: pair[0].size, FEEDBACK_BATCHES)
        return [*chain.from_iterable(self._teach_batches(given, by, group))]

    def _teach_batches(
        self, given: Iterable[Sequence[tuple[Message, str | None]]], by: str = "", group: bool | None = None
    ) -> Iterator[list[Outcome]]:
        """Each batch is read while the last is learnt."""
        prepared = ahead(lambda pairs: [Feedback.of(*each, by, group) for each in pairs], given)
        for number, (feedback, has_more) in enumerate(prepared):
            outcomes: list[Outcome] = []
            for effect in self._learn(feedback, has_more):
                if isinstance(effect, InputError):
                    raise effect
                outcomes.append(effect.outcome)
            if number and not has_more:  # a merge that was put off is still due if this batch changed nothing
                packed.merge_if_due(self._database.model(self.model))
            yield outcomes

    def _learn(self, feedback: list[Feedback], has_more: bool) -> list[Effect | InputError]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                with self._lock:
                    return self._engine.learn(self.model, feedback, has_more=has_more)
            except BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
