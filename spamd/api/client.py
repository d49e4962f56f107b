"""Score and learn through the streams and the running workers."""

import json
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from spamd import limits
from spamd.api.base import Given, Interface, as_message, many
from spamd.api.results import Results
from spamd.batches import batches
from spamd.errors import InputError, UnavailableError
from spamd.message.document import Message, checked_values, too_large, usual_author
from spamd.message.fields import message_of
from spamd.message.identity import content_id, id_bytes
from spamd.results import Decision, Outcome, Verdict
from spamd.settings import DEFAULT_MODEL, Settings
from spamd.store.streams.partition import Fields, Partition

_BATCHES_AT_ONCE = 8  # work for several workers
_Entry = dict[str, bytes]


class Client(Interface):
    """A thin producer that holds no model. Safe to share between threads and across a fork.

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
        extra: _Entry = {"explain": b"1"} if explain else {}
        return list(
            map(Verdict.from_fields, self._ask("messages", (self._entry(each) | extra for each in many(messages))))
        )

    def submit(self, message: Given) -> str:
        """Add a message without waiting, and give the id that its verdict will have."""
        entry = self._entry(message)
        ((partition, _),) = self._place("messages", [entry])
        (added,) = partition.add(partition.keys.messages, [entry])
        return entry.get("id", added).decode(errors="surrogateescape")

    def results(self, name: str, *, idle_seconds: float | None = None) -> Iterator[Verdict | Decision]:
        """Each verdict and decision of this model, for one process that goes by this name.

        One counts as handled when the loop asks for the next, so after a crash the rest come again. It waits out
        an outage, and ends only after ``idle_seconds`` with nothing new.
        """
        reader = self._reader(name, idle_seconds)
        try:
            while batch := reader.next_batch():
                for each in batch:
                    yield each
                    reader.handled += 1
        finally:
            reader.close()

    def _reader(self, name: str, idle_seconds: float | None) -> Results:
        return Results(self._database, name, self.model, idle_seconds)

    def _teach(self, labelled: Iterable[tuple[Given, str | None]], by: str, group: bool | None) -> list[Outcome]:
        extra: _Entry = ({"by": id_bytes(by, "by")} if by else {}) | ({} if group is None else {"group": b"%d" % group})
        entries = (
            self._entry(message) | extra | ({"action": b"forget"} if label is None else {"label": _utf8(label)})
            for message, label in labelled
        )
        return [cast("Outcome", reply[b"outcome"].decode()) for reply in self._ask("feedback", entries)]

    def _entry(self, given: Given) -> _Entry:
        message: Message = as_message(given)
        if message.size > limits.MESSAGE_BYTES:
            raise too_large(message.size)
        fields = {
            "model": _utf8(self.model),
            "id": id_bytes(message.id) if message.id else None,
            "recipient": id_bytes(message.recipient, "recipient") if message.recipient else None,
            "author": _utf8(usual_author(message.author)) if message.author else None,
            "text": None if message.text is None else _utf8(message.text),
            "mail": message.mail,
            "features": None if message.features is None else json.dumps(checked_values(message.features)).encode(),
        }
        return {name: value for name, value in fields.items() if value is not None}

    def _place(self, stream: str, entries: list[_Entry]) -> list[tuple[Partition, Sequence[int]]]:
        partitions = self._database.partitions
        partitions.read()  # an entry added to a retired partition might never be read
        if len(partitions.current) == 1:
            return [(partitions.current[0], range(len(entries)))]
        for entry in entries:
            if "id" not in entry and entry.keys() & {"text", "mail", "features"}:
                # An entry id would not lead back to its partition.
                body = message_of({name.encode(): value for name, value in entry.items()})
                entry["id"] = (secrets.token_hex(12) if stream == "messages" else content_id(body)).encode()
        return partitions.by_partition([entry.get("id", b"") for entry in entries])

    def _ask(self, stream: str, entries: Iterable[_Entry]) -> Iterator[Fields]:
        for batch in batches(entries, lambda entry: sum(map(len, entry.values())), _BATCHES_AT_ONCE):
            token, answers = secrets.token_urlsafe(12), dict[int, Fields]()
            sent = [
                (
                    partition,
                    places,
                    partition.add(
                        getattr(partition.keys, stream), [batch[n] | {"reply": token.encode()} for n in places]
                    ),
                )
                for partition, places in self._place(stream, batch)
            ]
            for partition, places, added in sent:
                answers |= zip(places, self._replies(partition, token, added), strict=True)
            for place in range(len(batch)):
                if error := answers[place].get(b"error"):
                    raise InputError(error.decode())
                yield answers[place]

    def _replies(self, partition: Partition, token: str, entries: list[bytes]) -> list[Fields]:
        after, replies, deadline = b"0", dict[bytes, Fields](), time.monotonic() + self._timeout
        while len(replies) < len(entries):
            if (left := deadline - time.monotonic()) <= 0:
                raise UnavailableError(f"No worker answered within {self._timeout:g} s. Is `spamd run` running?")
            if found := partition.replies(token, after, min(left, 1)):
                replies |= {reply[b"entry"]: reply for _, reply in found}
                after, deadline = found[-1][0], time.monotonic() + self._timeout
        partition.drop_replies(token)
        return [replies[entry] for entry in entries]


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
