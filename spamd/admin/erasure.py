"""Erasing one recipient's messages, or one id's, from all that can be read back."""

import contextlib
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from msgspec import Struct

from spamd.admin.examples import Selection, newest_first
from spamd.admin.parts import erase_layer, parts_of
from spamd.engine.core import Engine
from spamd.engine.fields import owner_of, retained_body
from spamd.engine.model import check_tokenizer
from spamd.errors import InputError
from spamd.settings import DEFAULT_MODEL
from spamd.store import erasure
from spamd.store.database import Database
from spamd.store.models import ModelStore
from spamd.store.streams import Fields, Retained, Streams

_ERASED = b"This entry was erased before it was answered."
_FROM_THE_TEXT = (b"evidence", b"recipient")


class Erased(Struct):
    examples: int = 0
    entries: int = 0


class Eraser:
    """For a recipient, or else for an id. With no ``models``, also entries that name an unknown one."""

    def __init__(self, database: Database, models: Sequence[str], recipient: bytes, identity: bytes) -> None:
        self._database, self._models, self._recipient, self._id = database, models, recipient, identity
        self._quoted = quote(recipient, "@+").encode()
        self._engine, self._erased = Engine(database, copy=False), Erased()
        self._contents = {identity} if identity.startswith(b"#") else set()
        """Of the erased bodies. Without an id, a message or an example goes by its content."""
        self._ids = set[bytes]()

    def erase(self) -> Erased:
        """The entries go first, since waiting feedback would bring an example back."""
        models = self._models or self._database.model_names()
        for model in models:
            check_tokenizer(model, self._database.model(model).state())
        for store, _ in parts_of(self._database, models, None) if self._id else ():
            if (stored := store.examples([self._id])[0][0]) is not None:
                self._contents |= {each.content.encode() for each in stored.example.versions} - {b""}
        for streams in self._database.layout.all:
            self._erase_entries(streams)
        for model in models:
            if self._recipient:
                self._erased.examples += erase_layer(self._database, model, self._recipient)
                self._forget(self._database.model(model), list(self._learnt_for_all(model)))
            for store, _ in parts_of(self._database, [model], None) if self._id else ():
                self._forget(store, [self._id, *self._contents])
            self._database.model(model).drop_log()
        if self._database.private:
            self._database.private.rewrite_files()
        return self._erased

    def _erase_entries(self, streams: Streams) -> None:
        keys, judged, replies = streams.keys, set[tuple[bool, bytes]](), set[str]()
        for stream in (keys.messages, keys.scored, keys.feedback, keys.rejects):
            for entry, fields in erasure.entries(streams, stream):
                name, is_feedback = fields.get(b"id") or entry, stream == keys.feedback
                if stream == keys.rejects:
                    is_feedback = fields.get(b"stream") == keys.feedback.encode()
                    fields = {key[9:]: value for key, value in fields.items() if key.startswith(b"original.")}
                if self._is_meant(name, Retained(entry, fields, stream == keys.scored), is_feedback):
                    reply, answer = stream, Fields()
                    if stream in (keys.messages, keys.feedback) and b"reply" in fields:
                        replies.add(reply := keys.reply(fields[b"reply"].decode(errors="replace")))
                        answer = {b"id": name, b"entry": entry, b"error": _ERASED}
                    self._erased.entries += erasure.delete(streams, stream, entry, answer, reply)
                    if stream in (keys.messages, keys.scored):
                        judged.add((stream == keys.scored, entry))
        for stream in (keys.verdicts, *replies):
            for entry, fields in erasure.entries(streams, stream):
                named = fields.get(b"id") == self._id if self._id else fields.get(b"recipient") == self._quoted
                of_erased = (b"via" in fields, fields.get(b"entry")) in judged
                if b"evidence" in fields and self._is_in_models(fields) and (named or of_erased):
                    bare = {key: value for key, value in fields.items() if key not in _FROM_THE_TEXT}
                    self._erased.entries += erasure.delete(streams, stream, entry, bare, stream)

    def _is_meant(self, name: bytes, found: Retained, is_feedback: bool) -> bool:
        """Also notes its content."""
        if not self._is_in_models(found.fields):
            return False
        if self._recipient:
            is_meant = owner_of(found) == self._recipient
        elif found.fields.get(b"id") or not (is_feedback or self._id.startswith(b"#")):
            is_meant = name == self._id or name in self._contents
        else:
            is_meant = name == self._id or _content(found) in self._contents
        if is_meant and (content := _content(found)):
            self._ids.add(name)
            self._contents.add(content)
        return is_meant

    def _is_in_models(self, fields: Fields) -> bool:
        return not self._models or (fields.get(b"model", b"").decode(errors="replace") or DEFAULT_MODEL) in self._models

    def _learnt_for_all(self, model: str) -> Iterator[bytes]:
        """The shared examples that were made of the recipient's messages."""
        store = self._database.model(model)
        for identity, example in newest_first(store, Selection(store.state().settings.labels)):
            for each in example.versions:
                if each.owner == self._recipient or (identity in self._ids and each.content.encode() in self._contents):
                    yield identity

    def _forget(self, store: ModelStore, ids: list[bytes]) -> None:
        if ids:
            learner = self._engine.learner(store.name, store.recipient)
            self._erased.examples += len(learner.revise(ids, lambda _: (None, True)))


def _content(found: Retained) -> bytes:
    with contextlib.suppress(InputError):
        return retained_body(found).content.encode()
    return b""
