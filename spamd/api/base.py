"""The calls that ``Filter`` and ``Client`` share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Self

from spamd import settings
from spamd.errors import InputError
from spamd.message.document import Message, Scalar
from spamd.results import Outcome, Verdict
from spamd.settings import DEFAULT_MODEL, Settings
from spamd.store.database import Database

Given = str | bytes | Mapping[str, Scalar] | Message
"""Text, raw mail, features, or a ``Message`` that combines them."""


class Interface(ABC):
    def __init__(self, url: str | Settings | None, model: str, prefix: str | None) -> None:
        if url is None:
            url = settings.load(flags={"prefix": prefix})
        elif isinstance(url, str):
            url = Settings(redis_url=url, prefix=prefix or Settings().prefix)
        self.model, self._settings, self._database = model or DEFAULT_MODEL, url, Database(url)

    @abstractmethod
    def classify_many(self, messages: Iterable[Given], *, explain: bool = False) -> list[Verdict]:
        """A verdict for each message, in order."""

    @abstractmethod
    def _teach(self, labelled: Iterable[tuple[Given, str | None]], by: str, group: bool | None) -> list[Outcome]: ...

    def classify(self, message: Given, *, explain: bool = False) -> Verdict:
        return self.classify_many([message], explain=explain)[0]

    def learn_many(
        self, pairs: Iterable[tuple[Given, str]], *, by: str = "", group: bool | None = None
    ) -> list[Outcome]:
        """Learn each ``(message, label)``, in order. After an error it is safe to send them all again."""
        return self._teach(map(_labelled, pairs), by, group)

    def learn(self, message: Given, label: str, *, by: str = "", group: bool | None = None) -> Outcome:
        """``Message(id=...)`` names a message that the daemon has seen, or an example."""
        return self.learn_many([(message, label)], by=by, group=group)[0]

    def forget(self, message: Given, *, by: str = "") -> Outcome:
        return self._teach([(message, None)], by, None)[0]

    def close(self) -> None:
        self._database.redis.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def as_message(given: Given) -> Message:
    match given:
        case str():
            return Message(given)
        case bytes():
            return Message(mail=given)
        case Message():
            return given
        case Mapping():
            return Message(features=given)
    raise InputError(
        f"A message is str (text), bytes (mail), a dict (features) or a Message, not {type(given).__name__}."
    )


def many(messages: Iterable[Given]) -> Iterable[Given]:
    if isinstance(messages, str | bytes | Mapping):
        raise InputError("classify_many takes a list of messages. For one, call classify.")
    return messages


def _labelled(pair: tuple[Given, str]) -> tuple[Given, str]:
    try:
        message, label = pair
    except (TypeError, ValueError):
        raise InputError("learn_many takes pairs of a message and a label, such as ('hello', 'normal').") from None
    if not isinstance(label, str):  # None above all, which would forget
        raise InputError(f"A label is a str, such as 'spam', not {type(label).__name__}.")
    return message, label
