"""Score and learn in the caller's process."""

import os
import threading
import time
from collections.abc import Iterable
from itertools import islice
from weakref import WeakSet

from spamd.api.base import Given, Interface, as_message, batches, many
from spamd.engine.classify import Asked
from spamd.engine.configure import store_settings
from spamd.engine.engine import Engine
from spamd.engine.learn.feedback import Effect, Feedback
from spamd.engine.warm_up import warm_up
from spamd.errors import BusyError, InputError
from spamd.limits import BATCH_ENTRIES, FEEDBACK_BATCHES, TEXT_CHARACTERS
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

    def classify_many(self, messages: Iterable[Given], *, explain: bool = False) -> list[Verdict]:
        verdicts: list[Verdict] = []
        given: dict[int, Message] = {}

        def document(place: int, each: Given) -> Document:
            message = as_message(each)
            if message.id is not None or message.recipient:
                given[place] = Message(id=message.id, recipient=message.recipient)  # not the body, which may be large
            return read(message.text, message.mail, message.features, message.author)

        rest = iter(many(messages))
        while batch := [
            # A short text is read as it stands, and a call would add a tenth to its cost.
            Document(each) if type(each) is str and len(each) <= TEXT_CHARACTERS else document(n, each)
            for n, each in enumerate(islice(rest, BATCH_ENTRIES))
        ]:
            start = len(verdicts)
            options = dict.fromkeys(range(len(batch)), Asked(True, b"")) if explain else {}
            options |= {
                n: Asked(explain, id_bytes(each.recipient, "recipient")) for n, each in given.items() if each.recipient
            }
            with self._lock:
                verdicts += self._engine.classify(self.model, batch, options)
            while given:
                place, message = given.popitem()
                verdicts[start + place].id = message.id
        return verdicts

    def _teach(
        self, labelled: Iterable[tuple[Given, str | None]], by: str = "", group: bool | None = None
    ) -> list[Outcome]:
        outcomes: list[Outcome] = []
        pairs = ((as_message(message), label) for message, label in labelled)
        for batch in batches(pairs, lambda pair: pair[0].size, 2 * FEEDBACK_BATCHES):
            for outcome in self._learn(batch, by, group):
                if isinstance(outcome, InputError):
                    raise outcome
                outcomes.append(outcome.outcome)
        return outcomes

    def _learn(self, pairs: list[tuple[Message, str | None]], by: str, group: bool | None) -> list[Effect | InputError]:
        deadline, feedback = time.monotonic() + _PATIENCE_SECONDS, [Feedback.of(*each, by, group) for each in pairs]
        while True:
            try:
                with self._lock:
                    return self._engine.learn(self.model, feedback)
            except BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
