"""The engine: the models of one deployment, ready to classify and learn."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from spamd.engine import scoring
from spamd.engine.learning import Learner, as_result
from spamd.engine.lessons import Body, Lesson
from spamd.engine.model import Model, unknown_model
from spamd.engine.personal import Layer
from spamd.engine.receipts import Source
from spamd.engine.retained import find_bodies
from spamd.errors import InputError, UnavailableError
from spamd.features.document import Document
from spamd.logs import log
from spamd.results import Outcome, Verdict
from spamd.settings import is_model_name
from spamd.store import stats
from spamd.store.database import Database
from spamd.store.models import ModelStore

_NOT_PERSONAL = "Personal labels need the adaptive estimator. Leave out recipient."


class Engine:
    """Not safe to share between threads."""

    def __init__(self, database: Database, *, copy: bool = True) -> None:
        """With ``copy``, each model's counts are kept in memory. Without, each batch fetches those it needs."""
        self.database, self._copy = database, copy
        self._learners: dict[str, Learner] = {}
        self.events = Counter[tuple[str, ...]]()
        """What happened since the owner last moved these counts to Redis."""

    def model(self, name: str) -> Model:
        """The model as it is now in Redis."""
        if not (learner := self._learners.get(name)):
            if not is_model_name(name):
                raise unknown_model(name)
            learner = Learner(
                Model(self.database.model(name), copy=self._copy, on_older=self._report_older),
                self.events,
                self.database.erased_at,
            )
        learner.model.refresh()
        self._learners[name] = learner
        return learner.model

    def learner(self, name: str, recipient: bytes = b"") -> Learner:
        model = self.model(name)
        if not recipient:
            return self._learners[name]
        if not model.estimator.weighs:
            raise InputError(_NOT_PERSONAL)
        return Learner(Layer(model, self.database.model(name, recipient)), self.events, self.database.erased_at)

    def follow(self) -> bool:
        """Keep the copies near the head while nothing asks for them. Gives whether any had changed."""
        changed = False
        for name, learner in list(self._learners.items()):
            try:
                changed |= learner.model.refresh()
            except InputError:
                del self._learners[name]
        return changed

    def classify(
        self,
        name: str,
        documents: Sequence[Document],
        explain: Collection[int] = (),
        recipients: Mapping[int, bytes] | None = None,
    ) -> list[Verdict]:
        """``explain`` and ``recipients`` go by the documents' places."""
        model = self.model(name)
        model.estimator.check(documents)
        layers: dict[int, ModelStore] = {}
        if recipients and model.estimator.weighs:
            listed = self.database.with_layers(name, list(set(recipients.values())))
            stores = {recipient: self.database.model(name, recipient) for recipient in listed}
            layers = {place: stores[recipient] for place, recipient in recipients.items() if recipient in stores}
        return scoring.classify(model, documents, explain, layers)

    def learn(self, name: str, lessons: Sequence[Lesson], source: Source | None = None) -> list[Outcome | InputError]:
        """Each lesson's outcome, or in its place why it can never have one."""
        estimator, places = self.model(name).estimator, dict[bytes, list[int]]()
        by_id = [lesson for lesson in lessons if lesson.label is not None and lesson.body is None]
        find_bodies(self.database.layout, name, by_id, source.streams if source else None)
        for place, lesson in enumerate(lessons):
            if estimator.weighs or not lesson.recipient:
                places.setdefault(lesson.recipient, []).append(place)
        outcomes, breaks = [_NOT_PERSONAL] * len(lessons), self.database.link.breaks
        for recipient, own in places.items():
            learner = self.learner(name, recipient)
            with self._listing(name, recipient):
                for place, outcome in zip(own, learner.learn([lessons[place] for place in own], source), strict=True):
                    outcomes[place] = outcome
        self.database.await_replicas([self.database.model(name, recipient) for recipient in places], breaks)
        return list(map(as_result, outcomes))

    def retained(self, name: str, lesson: Lesson) -> Body:
        """The retained message with a lesson's id."""
        find_bodies(self.database.layout, self.model(name).store.name, [lesson], None)
        if lesson.retained is None:
            raise InputError("No retained message has this id. Send the text, mail or features.")
        return lesson.retained[1]

    def _report_older(self, name: str, lost: int) -> None:
        log.error("Redis has an older model than this process had seen", model=name, changes_lost=lost)
        with contextlib.suppress(UnavailableError):
            stats.add(self.database, Counter({("older_model", name): 1}))

    @contextlib.contextmanager
    def _listing(self, name: str, recipient: bytes) -> Iterator[None]:
        """Before, in case this process dies; and after, in case an erase came between."""
        if recipient:
            self.database.list_recipient(name, recipient)
        yield
        if recipient:
            self.database.list_recipient(name, recipient)
