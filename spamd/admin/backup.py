"""The export file: JSON Lines, with a checksum. The backup page of the manual describes it."""

import hashlib
import json
import pickle
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, islice, starmap
from operator import itemgetter
from typing import IO, Annotated, Any
from urllib.parse import quote, unquote_to_bytes

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

from spamd import limits
from spamd.admin.layers import Stores
from spamd.engine.rebuild import replace_model
from spamd.errors import InputError
from spamd.message.document import Document, checked_values
from spamd.message.identity import id_bytes
from spamd.moderation.rules import checked
from spamd.settings import ModelSettings, is_model_name
from spamd.store.database import Database
from spamd.store.model.examples import VERSION_BYTES, Earlier, Example, from_record, pack, to_record, unpack
from spamd.store.model.lock import ModelLock
from spamd.store.moderation.rules import Rule, change_rules, stored_rules
from spamd.weight import UNIT, Weight

FORMAT = 2
_LONGEST_LINE = 2**23
_PAGE, _IDS_PER_LINE = 500, 200

Time = Annotated[int, Meta(ge=0, lt=2**53)]
Amount = Annotated[int, Meta(ge=0, le=4 * UNIT)]
Text = Annotated[str, Meta(max_length=limits.TEXT_CHARACTERS)]
_Row = tuple[bytes, bytes] | Rule | None


class _Model(Struct, forbid_unknown_fields=True, omit_defaults=True):
    model: str
    settings: ModelSettings
    recipient: str = ""
    """Percent-encoded, if this is a personal layer."""


class _Example(Struct, forbid_unknown_fields=True, omit_defaults=True):
    label: str
    time: Time
    weight: Amount | None = None
    content: str = ""
    current_at: Annotated[int, Meta(ge=-1, lt=2**53)] = 0
    owner: str = ""
    earlier: list[tuple[str, Time]] = []
    """Only in format 1."""
    text: Text = ""
    subject: Text = ""
    envelope: Text = ""
    features: dict[str, str] | None = None
    hosts: tuple[str, ...] = ()
    disguises: tuple[str, ...] = ()
    cut: bool = False
    author: Text = ""
    forgeable: bool = False
    doubt: Amount = 0
    one_band: bool = False
    repeat: bool = False
    vote: Annotated[int, Meta(ge=0, lt=2**30)] = 0
    rehearsals: tuple[tuple[Time, Amount, Amount], ...] = ()
    by: Text = ""
    scored: bool = False
    checks: tuple[Text, ...] = ()
    replies_to: tuple[Text, ...] = ()
    others: tuple[Document, ...] = ()


class Part(Struct):
    """A model or a layer of a verified file."""

    model: str
    recipient: bytes
    settings: ModelSettings
    offset: int
    """Where its pages of examples start in the spool."""
    pages: int = 0
    examples: int = 0
    rules: list[Rule] = []


def export(stores: Stores, out: IO[bytes]) -> Counter[str]:
    """Write each model or layer as it was at one moment. Gives how many examples each model had."""
    digest, counts = hashlib.sha256(), Counter[str]()

    def write(*records: object) -> None:
        lines = "".join([json.dumps(record) + "\n" for record in records]).encode()
        digest.update(lines)
        out.write(lines)

    write({"spamd_export": FORMAT})
    for store, shared in stores:
        with ModelLock(store) as lock:
            write(msgspec.to_builtins(_Model(store.name, shared or lock.state.settings, quote(store.recipient, "@+"))))
            write(*({"rule": msgspec.to_builtins(each)} for each in ([] if store.recipient else stored_rules(store))))
            for page in lock.examples():
                write(*(record for pair in page for record in _records(*pair)))
                counts[store.name] += len(page)
    write({"sha256": digest.hexdigest()})
    return counts


def verify(source: IO[bytes], spool: IO[bytes]) -> list[Part]:
    """Read the whole file, once. Its examples go into the spool, as Redis is to store them."""
    parts = []
    for model, rows in groupby(_read(source), itemgetter(0)):
        parts.append(part := Part(model.model, unquote_to_bytes(model.recipient), model.settings, spool.tell()))
        while page := [row for _, row in islice(rows, _PAGE)]:
            part.rules += [row for row in page if isinstance(row, Rule)]
            pickle.dump(records := [row for row in page if isinstance(row, tuple)], spool)
            part.examples, part.pages = part.examples + len(records), part.pages + 1
    return parts


def restore(database: Database, parts: Iterable[Part], spool: IO[bytes]) -> None:
    """Replace these models and layers. Other layers stay."""
    for part in parts:
        store, settings = database.model(part.model, part.recipient), part.settings
        if part.recipient:
            shared = database.model(part.model).state().settings
            if shared.estimator != settings.estimator or set(settings.labels) - set(shared.labels):
                whose = quote(part.recipient, "@+")
                raise InputError(f"The layer of {whose} has other labels than the model {part.model}.")
        spool.seek(part.offset)
        pages = ([(name, from_record(name, record)) for name, record in pickle.load(spool)] for _ in range(part.pages))
        with database.listing(part.model, part.recipient), ModelLock(store, settings.labels) as lock:
            replace_model(lock, settings, pages)
        if not part.recipient:
            change_rules(store, part.rules, stored_rules(store))
            database.list_model(part.model)


def _records(identity: bytes, example: Example) -> Iterator[dict[str, Any]]:
    def record(each: Example | Earlier) -> dict[str, Any]:
        document = unpack(each.packed) if each.packed else Document()
        *read, checks, replies_to, _, _, others = astuple(document)
        surprise, *rest = astuple(each.weight) if each.weight else (None,)
        fields = each.label, each.time, surprise, each.content, each.current_at, quote(each.owner, "@+")
        whole = replace(_Example(*fields, [], *read, *rest), by=each.by, scored=each is example and example.is_scored)
        whole = replace(whole, checks=checks, replies_to=replies_to, others=others)
        return dict(msgspec.to_builtins(whole))

    yield from ({"replaced": record(each)} for each in example.earlier)
    for at in range(0, len(example.rehearsed), _IDS_PER_LINE):
        yield {
            "rehearsed": [each.decode(errors="surrogateescape") for each in example.rehearsed[at : at + _IDS_PER_LINE]]
        }
    yield {"id": identity.decode(errors="surrogateescape"), **record(example)}


def _read(source: IO[bytes]) -> Iterator[tuple[_Model, _Row]]:
    """Each model by itself, and then with each of its rules and examples."""
    digest, model, number = hashlib.sha256(), None, 0
    names: set[tuple[str, str]] = set()
    ids: set[bytes] = set()
    replaced, rehearsed = list[Earlier](), list[bytes]()
    try:
        for number, line in enumerate(iter(lambda: source.readline(_LONGEST_LINE), b""), 1):
            record = json.loads(line)
            if not isinstance(record, dict):
                raise ValueError("it is not a JSON object")
            if number == 1:
                _check_format(record.get("spamd_export"))
            elif "sha256" in record:
                if record["sha256"] != digest.hexdigest() or source.read(100).strip():
                    raise ValueError("the checksum does not match")
                return
            elif model is None or "model" in record:
                model, ids = msgspec.convert(record, _Model), set()
                if (model.model, model.recipient) in names or not is_model_name(model.model):
                    raise ValueError("the model's name is not valid, or comes twice")
                names.add((model.model, model.recipient))
                yield model, None
            elif "rule" in record:
                yield model, checked(msgspec.convert(record["rule"], Rule))
            elif "replaced" in record:
                replaced.append(_version(msgspec.convert(record["replaced"], _Example)))
            elif "rehearsed" in record:
                rehearsed += map(id_bytes, msgspec.convert(record["rehearsed"], list[str]))
            else:
                yield model, _example(record, replaced, rehearsed, model.settings, ids)
                replaced, rehearsed = [], []
            digest.update(line.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n") + b"\n")
        raise ValueError("it ends before its checksum")
    except (ValueError, RecursionError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"The export cannot be used. At line {max(number, 1):,}: {error}.") from None


def _check_format(version: object) -> None:
    if version is None:
        raise ValueError("it was not written by `spamd export`")
    if version not in (1, FORMAT):
        raise ValueError(f"it has format {version!r:.20}, and this spamd reads format {FORMAT}; upgrade spamd")


def _example(
    record: dict[str, Any], replaced: list[Earlier], rehearsed: list[bytes], settings: ModelSettings, ids: set[bytes]
) -> tuple[bytes, bytes]:
    """Its id and its record."""
    name = record.pop("id", None)
    if not isinstance(name, str) or (identity := id_bytes(name)) in ids:
        raise ValueError("the id is missing, or comes twice")
    ids.add(identity)
    found = msgspec.convert(record, _Example)
    if found.label not in settings.labels or found.weight is None or not found.content:
        raise ValueError("the label is not one of the model's, or weight or content is missing")
    own, earlier = _version(found), [*starmap(Earlier, found.earlier), *replaced]
    head = own.label, own.weight or Weight(), own.time
    example = Example(
        *head, own.content, own.packed, own.current_at, earlier, own.owner, rehearsed, own.by, found.scored
    )
    return identity, to_record(identity, example, bytes(VERSION_BYTES))  # fails on what could not be stored


def _version(found: _Example) -> Earlier:
    features = (found.features and checked_values(found.features)) or None
    of_mail = found.hosts, found.disguises, found.cut, found.author, found.forgeable
    document = Document(found.text, found.subject, found.envelope, features, *of_mail, found.checks, found.replies_to)
    document.others = found.others
    packed, owner = pack(document) if found.content else b"", unquote_to_bytes(found.owner)
    rest = found.doubt, found.one_band, found.repeat, found.vote, found.rehearsals
    weight = None if found.weight is None else Weight(found.weight, *rest)
    return Earlier(found.label, found.time, weight, found.content, packed, found.current_at, owner, found.by)
