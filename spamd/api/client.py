"""Score and learn through the streams and the running workers."""

import json
import secrets
import time
from collections.abc import Iterable, Iterator
from typing import cast

from spamd import limits
from spamd.api.base import Given, Interface, as_message, many
from spamd.errors import InputError, UnavailableError
from spamd.features.document import Message, checked_values, id_bytes, too_large
from spamd.results import Outcome, Verdict
from spamd.settings import DEFAULT_MODEL, Settings
from spamd.store.streams import Fields

_Entry = dict[str, bytes | str]


class Client(Interface):
    """A thin producer that holds no model. Safe to share between threads.

    Without a ``url`` it finds the server as the command line does. A call raises ``UnavailableError``
    when no answer comes for ``timeout`` seconds; its entries stay in the streams for the next worker.
    """

    def __init__(
        self,
        url: str | Settings | None = None,
        *,
        model: str = DEFAULT_MODEL,
        prefix: str | None = None,
        timeout: float = 30.0,
    ) -> None:
        super().__init__(url, model, prefix)
        self._timeout = timeout

    def classify_many(self, messages: Iterable[Given], *, explain: bool = False) -> list[Verdict]:
        extra: _Entry = {"explain": "1"} if explain else {}
        return list(
            map(Verdict.from_fields, self._ask("messages", (self._entry(each) | extra for each in many(messages))))
        )

    def submit(self, message: Given) -> str:
        """Add a message without waiting, and give the id that its verdict will have."""
        message, streams = as_message(message), self._database.partitions[0]
        (entry,) = streams.add(streams.keys.messages, [self._entry(message)])
        return message.id or entry.decode()

    def _teach(self, lessons: Iterable[tuple[Given, str | None]]) -> list[Outcome]:
        entries = (
            self._entry(message) | ({"action": "forget"} if label is None else {"label": _utf8(label)})
            for message, label in lessons
        )
        return [cast("Outcome", reply[b"outcome"].decode()) for reply in self._ask("feedback", entries)]

    def _entry(self, given: Given) -> _Entry:
        message: Message = as_message(given)
        if (size := len(message.text or message.mail or "")) > limits.MESSAGE_BYTES:
            raise too_large(size)
        fields = {
            "model": _utf8(self.model),
            "id": id_bytes(message.id) if message.id else None,
            "text": None if message.text is None else _utf8(message.text),
            "mail": message.mail,
            "features": None if message.features is None else json.dumps(checked_values(message.features)).encode(),
        }
        return {name: value for name, value in fields.items() if value is not None}

    def _ask(self, stream: str, entries: Iterable[_Entry]) -> Iterator[Fields]:
        streams = self._database.partitions[0]
        for batch in _batches(entries):
            token, after, replies = secrets.token_urlsafe(12), b"0", dict[bytes, Fields]()
            added = streams.add(getattr(streams.keys, stream), [entry | {"reply": token} for entry in batch])
            deadline = time.monotonic() + self._timeout
            while len(replies) < len(added):
                if (left := deadline - time.monotonic()) <= 0:
                    raise UnavailableError(f"No worker answered within {self._timeout:g} s. Is `spamd run` running?")
                if found := streams.replies(token, after, min(left, 1)):
                    replies |= {reply[b"entry"]: reply for _, reply in found}
                    after, deadline = found[-1][0], time.monotonic() + self._timeout
            streams.drop_replies(token)
            for entry in added:
                if error := replies[entry].get(b"error"):
                    raise InputError(error.decode())
                yield replies[entry]


def _batches(entries: Iterable[_Entry]) -> Iterator[list[_Entry]]:
    batch, size = list[_Entry](), 0
    for entry in entries:
        batch.append(entry)
        size += sum(map(len, entry.values()))
        if len(batch) >= 4 * limits.BATCH_ENTRIES or size >= 4 * limits.BATCH_BYTES:  # work for several workers
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
