"""The engine: the models of one deployment, ready to classify and learn."""

import contextlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from spamd.engine import scoring
from spamd.engine.fields import message_of
from spamd.engine.learning import Learner, as_error
from spamd.engine.lessons import Body, Lesson
from spamd.engine.model import Model, unknown_model
from spamd.engine.receipts import OUT_OF_ORDER, Source
from spamd.errors import InputError, SettingsError
from spamd.features.document import Document
from spamd.results import Verdict
from spamd.settings import DEFAULT_MODEL, ModelSettings, is_model_name
from spamd.store.database import Database
from spamd.store.examples import unpack
from spamd.store.models import State


class Engine:
    """Not safe to share between threads."""

    def __init__(self, database: Database, *, copy: bool = True) -> None:
        """With ``copy``, each model's counts are kept in memory. Without, each batch fetches those it needs."""
        self.database, self._copy = database, copy
        self._learners: dict[str, Learner] = {}
        self.events = Counter[tuple[str, ...]]()
        """What happened since the owner last moved these counts to Redis."""

    def model(self, name: str, head: str | None = None) -> Model:
        """The model as it is now in Redis."""
        if not (learner := self._learners.get(name)):
            if not is_model_name(name):
                raise unknown_model(name)
            learner = Learner(Model(self.database.model(name), copy=self._copy))
        learner.model.refresh(head)
        self._learners[name] = learner
        return learner.model

    def learner(self, name: str) -> Learner:
        self.model(name)
        return self._learners[name]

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
        self, name: str, documents: Sequence[Document], explain: Collection[int] = (), head: str | None = None
    ) -> list[Verdict]:
        model = self.model(name, head)
        model.estimator.check(documents)
        return scoring.classify(model, documents, explain)

    def learn(self, name: str, lessons: Sequence[Lesson], source: Source | None = None) -> list[str | InputError]:
        """Each lesson's outcome. An id that is nowhere to be found is an error in its place."""
        settings = self.model(name).estimator.settings
        for label in {lesson.label for lesson in lessons if lesson.label is not None}:
            settings.label(label)
        self._find_bodies(name, [lesson for lesson in lessons if lesson.label is not None and lesson.body is None])
        learner = self._learners[name]
        outcomes = learner.learn(lessons, source)
        for lesson, outcome in zip(lessons, outcomes, strict=True):
            # A body that was refused left no receipt. In a repeated batch, refuse it for the same cause.
            if outcome == OUT_OF_ORDER and (body := lesson.retained[1] if lesson.retained else lesson.body):
                learner.model.estimator.check([unpack(body.packed)])
        return [as_error(outcome) or outcome for outcome in outcomes]

    def _find_bodies(self, name: str, lessons: list[Lesson]) -> None:
        for streams in self.database.partitions:
            if own := [lesson for lesson in lessons if self.database.streams_for(lesson.id) is streams]:
                found = streams.find(name, [(lesson.id, lesson.sent) for lesson in own])
                for lesson, message in zip(own, found, strict=True):
                    with contextlib.suppress(InputError):  # a rejected message has no body to learn
                        lesson.retained = (message[0], Body.of(message_of(message[1]))) if message else None


def store_settings(database: Database, models: Mapping[str, ModelSettings], *, overwrite: bool) -> None:
    """Put the models' settings where every interface reads them, unless they would misread stored counts."""
    for name, settings in {DEFAULT_MODEL: ModelSettings(), **models}.items():
        store = database.model(name)
        while True:
            state = store.state()
            if state.stored_settings and (state.settings == settings or not overwrite):
                break
            _check_change(name, state, settings)
            if store.configure(settings, state):
                break
        database.list_model(name)


def _check_change(name: str, state: State, settings: ModelSettings) -> None:
    mend = f"Change it back, give the model a new name, or empty it with `spamd reset --model {name}`."
    if state.examples and state.settings.estimator != settings.estimator:
        raise SettingsError(
            f"models.{name}.estimator is {settings.estimator}, but its examples were counted by "
            f"{state.settings.estimator}. {mend}"
        )
    if missing := sorted(state.examples.keys() - set(settings.labels)):
        raise SettingsError(f"models.{name}.labels leaves out {', '.join(missing)}, which has examples. {mend}")
