"""Erasing one recipient's messages, one author's or one id's, from all that can be read back."""

import contextlib
from collections.abc import Sequence
from itertools import chain
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from spamd.admin.examples import Selection, newest_first
from spamd.admin.layers import erase_layer, holding, with_layers
from spamd.engine.engine import Engine
from spamd.engine.migrations import check_tokenizer
from spamd.engine.packed import merge_for_sure
from spamd.errors import InputError
from spamd.limits import ID_BYTES
from spamd.message.document import Document, usual_author
from spamd.settings import DEFAULT_MODEL
from spamd.store.body import Body
from spamd.store.database import Database
from spamd.store.followed import erase_followed
from spamd.store.model.examples import Earlier, Example, unpack
from spamd.store.model.store import ModelStore
from spamd.store.moderation.queue import Queue
from spamd.store.moderation.queued import Queued, QueueView
from spamd.store.streams import erasure
from spamd.store.streams.partition import Fields, Partition
from spamd.store.streams.retained import Retained

_ERASED = b"This entry was erased before it was answered."
_FROM_THE_TEXT = (b"evidence", b"recipient")


class Erased(Struct):
    examples: int = 0
    entries: int = 0


class Eraser:
    """For a recipient, an author or an id. With no ``models``, also entries that name an unknown one."""

    def __init__(
        self, database: Database, models: Sequence[str], recipient: bytes, identity: bytes, author: str = ""
    ) -> None:
        self._author = usual_author(author)
        self._database, self._models, self._recipient, self._id = database, models, recipient, identity
        self._quoted = quote(recipient, "@+").encode()
        self._engine, self._erased = Engine(database, copy=False), Erased()
        self._contents = {identity} if identity.startswith(b"#") else set()
        """Of the erased bodies. Without an id, a message or an example goes by its content."""
        self._ids, self._newest = set[bytes](), set[bytes]()
        """Of the erased messages; and those of them that no other message has taken since."""

    def erase(self) -> Erased:
        """The entries go first, since waiting feedback would bring an example back."""
        database = self._database
        models = self._models or database.model_names()
        for model in models:
            check_tokenizer(model, database.model(model).state())
        for store in holding(database, models, [self._id]) if self._id else ():
            if (stored := store.examples([self._id])[0][0]) is not None:
                self._contents |= {each.content.encode() for each in stored.example.versions} - {b""}
        database.note_erasure()
        for partition in database.partitions.all:
            self._erase_entries(partition, partition.keys.messages, partition.keys.scored)
        for partition in database.partitions.all:
            self._erase_entries(partition, partition.keys.feedback, partition.keys.rejects)
            for entry, fields in erasure.entries(partition, partition.keys.decisions) if self._recipient else ():
                if fields.get(b"recipient") == self._recipient and self._is_in_models(fields):
                    erasure.delete(partition, partition.keys.decisions, entry, {}, partition.keys.decisions)
        for model in models:
            self._erase_queued(database.model(model))
            for store, _ in with_layers(database, [model], None) if self._author else ():
                self._erase_examples(store)
            if self._recipient:
                erase_followed(database.redis, database.keys, model, self._recipient)
                self._erased.examples += erase_layer(database, model, self._recipient)
                self._erase_examples(database.model(model))
            for store in holding(database, [model], [self._id, *self._contents]) if self._id else ():
                learner = self._engine.learner(store.name, store.recipient)
                self._erased.examples += len(learner.revise([self._id, *self._contents], lambda *_: (None, True)))
            merge_for_sure(database.model(model))
            database.model(model).drop_log()
        database.note_erasure()
        if database.private:
            database.private.rewrite_files()
        return self._erased

    def _erase_entries(self, partition: Partition, *sources: str) -> None:
        keys, erased, replies = partition.keys, set[tuple[bool, bytes]](), set[str]()
        for stream in sources:
            for entry, fields in erasure.entries(partition, stream):
                name, is_feedback = fields.get(b"id") or entry, stream == keys.feedback
                if stream == keys.rejects:
                    is_feedback = fields.get(b"stream") == keys.feedback.encode()
                    fields = {key[9:]: value for key, value in fields.items() if key.startswith(b"original.")}
                if self._is_meant(name, Retained(entry, fields, stream == keys.scored), is_feedback):
                    reply, answer = stream, Fields()
                    if stream in (keys.messages, keys.feedback) and b"reply" in fields:
                        replies.add(reply := keys.reply(fields[b"reply"].decode(errors="replace")))
                        answer = {b"id": name, b"entry": entry, b"error": _ERASED}
                    self._erased.entries += erasure.delete(partition, stream, entry, answer, reply)
                    erased.add((stream == keys.scored, entry))
        for stream in [keys.verdicts, *replies] if keys.messages in sources else replies:
            for entry, fields in erasure.entries(partition, stream):
                named = fields.get(b"id") == self._id if self._id else fields.get(b"recipient") == self._quoted
                of_erased = (b"via" in fields, fields.get(b"entry")) in erased
                if b"evidence" in fields and self._is_in_models(fields) and (named or of_erased):
                    bare = {key: value for key, value in fields.items() if key not in _FROM_THE_TEXT}
                    self._erased.entries += erasure.delete(partition, stream, entry, bare, stream)
                elif of_erased and fields.get(b"error", _ERASED) != _ERASED:  # it may quote a feature's name
                    erasure.delete(partition, stream, entry, fields | {b"error": _ERASED}, stream)

    def _is_meant(self, name: bytes, found: Retained, is_feedback: bool) -> bool:
        """Also notes its id and content."""
        if not self._is_in_models(found.fields):
            return False
        if self._author:
            body = _body(found)
            named = found.fields.get(b"author", b"")[:ID_BYTES].decode(errors="replace")
            wrote = _authors(body.document) if body else {usual_author(named)}
            is_meant = self._author in wrote or (is_feedback and not any(wrote) and name in self._newest)
        elif self._recipient and is_feedback and not found.recipient:
            is_meant = content in self._contents if (content := _content(found)) else name in self._newest
        elif self._recipient:
            is_meant = found.recipient == self._recipient
        elif found.fields.get(b"id") or not (is_feedback or self._id.startswith(b"#")):
            is_meant = name == self._id or name in self._contents
        else:
            is_meant = name == self._id or _content(found) in self._contents
        if is_meant and (content := _content(found)):
            self._ids.add(name)
            self._contents.add(content)
        if not is_feedback:
            (self._newest.add if is_meant else self._newest.discard)(name)
        return is_meant

    def _erase_queued(self, store: ModelStore) -> None:
        def is_meant(identity: bytes, message: Queued) -> bool:
            if self._id:
                return identity == self._id or identity in self._contents
            return self._author in _authors(message.document) if self._author else message.recipient == self._recipient

        view = QueueView(store)
        # Waiting, decided, and waiting again: one may move either way meanwhile.
        for ids in chain(*(view.pages(key, 500) for key in (view.keys.waiting, view.keys.decided, view.keys.waiting))):
            while True:
                queue = Queue(store)
                for identity in [each for each, message in queue.load(ids).items() if is_meant(each, message)]:
                    queue.put(identity, None)
                if queue.commit():  # even with no change, so that a worker that holds an erased body starts again
                    break

    def _is_in_models(self, fields: Fields) -> bool:
        return not self._models or (fields.get(b"model", b"").decode(errors="replace") or DEFAULT_MODEL) in self._models

    def _erase_examples(self, store: ModelStore) -> None:
        """The examples that were made of the recipient's or author's messages, and such earlier versions of others."""

        def without(identity: bytes, example: Example) -> tuple[Example | None, bool]:
            def is_meant(each: Example | Earlier) -> bool:
                content = each.content.encode()
                is_known = content in self._contents and (
                    identity in self._ids or (identity == content and not self._author)
                )
                if self._author:
                    return bool(content) and (is_known or self._author in _authors(unpack(each.packed)))
                return each.owner == self._recipient or is_known

            if is_meant(example):
                return None, True
            kept = [each for each in example.earlier if not is_meant(each)]
            return example if len(kept) == len(example.earlier) else replace(example, earlier=kept), True

        examples = newest_first(store, Selection(list(store.state().examples)))
        if ids := [identity for identity, example in examples if without(identity, example)[0] is not example]:
            self._erased.examples += len(self._engine.learner(store.name, store.recipient).revise(ids, without))


def _authors(document: Document) -> set[str]:
    """A report holds the text of each mail that it forwards."""
    return {each.author for each in (document, *document.forwarded, *document.others)}


def _body(found: Retained) -> Body | None:
    with contextlib.suppress(InputError):
        return Body.of_retained(found)
    return None


def _content(found: Retained) -> bytes:
    return body.content.encode() if (body := _body(found)) else b""
