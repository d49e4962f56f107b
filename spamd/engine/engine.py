"""The engine: the models of one deployment, ready to classify and learn."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from spamd.engine.classify import Asked, Chunk, Classified, chunks, classify
from spamd.engine.layer import Layer, OutdatedError
from spamd.engine.learn.bodies import with_bodies
from spamd.engine.learn.feedback import Effect, Feedback
from spamd.engine.learn.learner import Learner
from spamd.engine.learn.receipts import Origin
from spamd.engine.learn.reports import as_learnt
from spamd.engine.migrations import migrated
from spamd.engine.model import Model, unknown_model
from spamd.engine.shares import Steps
from spamd.errors import InputError, UnavailableError
from spamd.logs import log
from spamd.message.authentication import authenticate
from spamd.message.document import Document
from spamd.results import Verdict
from spamd.settings import is_model_name
from spamd.store import stats
from spamd.store.database import Database
from spamd.store.model.store import ModelStore

FOLLOW_SECONDS, _CLOSELY_SECONDS = 0.5, 0.05
_NOT_PERSONAL = "Personal labels need the adaptive estimator. Leave out recipient."


class Engine:
    """Not safe to share between threads."""

    def __init__(self, database: Database, *, copy: bool = True) -> None:
        """With ``copy``, each model's counts are kept in memory. Without, each batch fetches those it needs."""
        self.database, self._copy = database, copy
        self._models: dict[str, Model] = {}
        self._steps = defaultdict[str, Steps](Steps)
        self.events = Counter[tuple[str, ...]]()
        """What happened since the owner last moved these counts to Redis."""

    def model(self, name: str, stamps: list[str] | None = None) -> Model:
        """The model as it is now in Redis, or as it was when the caller read these ``stamps``."""
        if not (model := self._models.get(name)):
            if not is_model_name(name):
                raise unknown_model(name)
            model = Model(self.database.model(name), copy=self._copy, on_older=self._report_older)
        if not (stamps and model.has(stamps)):
            model.refresh()
        self._models[name] = model
        return model

    def follow(self) -> float:
        """Keep the copies near the head while nothing asks for them. Gives the seconds until that is due again."""
        changed = False
        for model in self._models.values():
            with contextlib.suppress(InputError):  # it is gone, and may come back
                changed |= model.refresh()
        return _CLOSELY_SECONDS if changed else FOLLOW_SECONDS  # the log is short, and another may be learning in bulk

    def prepared(self, name: str, documents: Sequence[Document]) -> Chunk:
        """One of ``chunks`` with its features. This alone may be called from another thread."""
        documents = self._authenticate(documents)
        known = [model.estimator] if (model := self._models.get(name)) else []
        return Chunk(documents, {each: each.features(documents) for each in known})

    def classify(self, name: str, documents: Sequence[Document] | Chunk, options: Mapping[int, Asked]) -> list[Verdict]:
        """``options`` go by the documents' places, for those that have any."""
        return self.classified(name, documents, options, traced=False).verdicts

    def classified(
        self,
        name: str,
        documents: Sequence[Document] | Chunk,
        options: Mapping[int, Asked],
        *,
        traced: bool,
        stamps: list[str] | None = None,
    ) -> Classified:
        model, layers = self.model(name, stamps), dict[bytes, ModelStore]()
        given = (
            [documents]
            if isinstance(documents, Chunk)
            else [Chunk(self._authenticate(each), {}) for each in chunks(documents)]
        )
        for chunk in given:
            model.estimator.check(chunk.documents)
        if model.estimator.weighs and (recipients := [*{each.recipient for each in options.values()} - {b""}]):
            if not traced:  # nothing is being published, so Redis answers at once, and most have no layer to fetch
                recipients = self.database.with_layers(name, recipients)
            layers = {each: self.database.model(name, each) for each in recipients}
        while True:
            try:
                return classify(model, given, options, layers, traced, self.database.sent)
            except OutdatedError as error:
                for layer in error.layers:
                    migrated(layer, model.estimator.settings)

    def learner(self, name: str, recipient: bytes = b"") -> Learner:
        model = self.model(name)
        if not recipient:
            return Learner(self.database, model, self._steps[name], self.events, model)
        if not model.estimator.weighs:
            raise InputError(_NOT_PERSONAL)
        return Learner(self.database, Layer(model, self.database.model(name, recipient)), Steps(), self.events, None)

    def learn(
        self, name: str, feedback: Sequence[Feedback], origin: Origin | None = None, *, has_more: bool = False
    ) -> list[Effect | InputError]:
        """What came of each, or in its place why it can never be learnt. ``has_more`` puts off merging."""
        try:
            return self._learn(name, feedback, origin, has_more)
        except InputError as error:  # there is no such model
            return [error] * len(feedback)

    def _learn(
        self, name: str, feedback: Sequence[Feedback], origin: Origin | None, has_more: bool
    ) -> list[Effect | InputError]:
        weighs, places = self.model(name).estimator.weighs, dict[bytes, list[int]]()
        feedback = with_bodies(self.database, name, feedback, origin.partition if origin else None)
        feedback = [as_learnt(each, self.database.authentication_hosts) for each in feedback]
        for place, each in enumerate(feedback):
            if weighs or not each.recipient:
                places.setdefault(each.recipient, []).append(place)
        results: list[Effect | InputError] = [InputError(_NOT_PERSONAL)] * len(feedback)
        with self.database.replicated([self.database.model(name, recipient) for recipient in places]):
            for recipient, own in places.items():
                with self.database.listing(name, recipient):
                    learnt = self.learner(name, recipient).learn(
                        [feedback[n] for n in own], origin, has_more and not recipient
                    )
                for place, result in zip(own, learnt, strict=True):
                    results[place] = result
        return results

    def _authenticate(self, documents: Sequence[Document]) -> Sequence[Document]:
        for document in [each for each in documents if each.authentication]:
            authenticate(document, self.database.authentication_hosts)
        return documents

    def _report_older(self, name: str, lost: int) -> None:
        log.error("Redis has an older model than this process had seen", model=name, changes_lost=lost)
        with contextlib.suppress(UnavailableError):
            stats.add(self.database, Counter({("older_model", name): 1}))
