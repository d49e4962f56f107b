"""A message as callers give it, and the bounded document that is read from it."""

import math
import re
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from types import ModuleType

from msgspec import Struct

from spamd import limits
from spamd.errors import InputError
from spamd.message.excerpt import excerpt

Scalar = str | int | float | bool | None

_SURROGATE = re.compile("[\ud800-\udfff]")
_INTEGER_BITS = 10_000  # Python refuses to spell much longer ones


class Message(Struct, frozen=True, gc=False):
    """Text or raw mail, features, or both. In feedback, ``id`` alone names an earlier message."""

    text: str | None = None
    mail: bytes | None = None
    features: Mapping[str, Scalar] | None = None
    id: str | None = None
    recipient: str | None = None
    """Whose personal labels apply, or are taught. Never the author."""
    author: str | None = None
    """Who wrote it. For mail, the sender's address unless given."""

    @property
    def has_body(self) -> bool:
        return self.text is not None or self.mail is not None or self.features is not None

    @property
    def size(self) -> int:
        """The length of its text or mail."""
        return len(self.text or self.mail or "")


class Authentication(Struct, gc=False, array_like=True, frozen=True):
    """A mail's Authentication-Results that its sender cannot have written, until the engine believes one."""

    headers: tuple[str, ...]
    sender: str
    """The From address, if there is only one."""


class Document(Struct, gc=False, array_like=True, omit_defaults=True):
    """All that any estimator reads of a message. Examples store this, so its layout is a stored format."""

    text: str = ""
    subject: str = ""
    envelope: str = ""
    """A mail's other headers, its links and its structure: a line each, as ``name: value``."""
    features: dict[str, str] | None = None
    hosts: tuple[str, ...] = ()
    """Where the links of a mail's HTML go. Those of the text are in the text."""
    disguises: tuple[str, ...] = ()
    """Those of a mail that its text no longer shows."""
    is_cut: bool = False
    """Whether a part of it was past the limits, and not read."""
    author: str = ""
    is_forgeable: bool = False
    """Whether it is a mail whose sender is not authenticated."""
    checks: tuple[str, ...] = ()
    """What our mail server found, such as ``dkim=pass``. Not in the envelope, where a sender could write it."""
    replies_to: tuple[str, ...] = ()
    """The Message-IDs that a mail refers to."""
    authentication: Authentication | None = None
    forwarded: "tuple[Document, ...]" = ()
    """What a label spam teaches in its place."""
    others: "tuple[Document, ...]" = ()
    """Of an example that came in a report: the further mails in that."""

    @property
    def is_mail(self) -> bool:
        return self.is_forgeable or self.envelope != ""

    def contains(self, wanted: str) -> bool:
        """In any letter case, and with any white space between its words."""
        if not (words := wanted.casefold().split()):
            return True
        own = "\0".join(
            [self.text, self.subject, self.envelope, self.author, *(self.features or {}).values()]
        ).casefold()
        return words[0] in own and " ".join(words) in " ".join(own.split())


def read(
    text: str | None,
    mail: bytes | None = None,
    features: Mapping[str, Scalar] | None = None,
    author: str | None = None,
    with_forwarded: bool = False,
) -> Document:
    if mail is None:
        if text is None and features is None:
            raise InputError("There is nothing to read. Send text, mail or features.")
        document = Document(text or "")
    elif text is not None:
        raise InputError("Both text and mail are given. Send one of them.")
    elif len(mail) > limits.MESSAGE_BYTES:
        raise too_large(len(mail))
    else:
        document = mail_reader().read_mail(mail, with_forwarded)
    if len(document.text) > limits.TEXT_CHARACTERS:
        if len(document.text) > limits.MESSAGE_BYTES:
            raise too_large(len(document.text))
        bounded(document)
    if features is not None:
        document.features = checked_values(features) or None
    if author:
        document.author = usual_author(author)
    return document


def bounded(document: Document) -> Document:
    if len(document.text) > limits.TEXT_CHARACTERS:
        document.text, is_cut = excerpt(document.text)
        document.is_cut |= is_cut
    return document


def usual_author(name: str) -> str:
    """An address is the same in any letter case."""
    if not isinstance(name, str) or len(name) > limits.ID_BYTES:
        raise InputError(f"The author must be a string of at most {limits.ID_BYTES:,} characters.")
    name = name.strip() if name.isascii() else well_formed(name.strip())
    return name.lower() if "@" in name else name


@cache
def mail_reader() -> ModuleType:
    """It loads the compiler, which a Client seldom needs."""
    return import_module("spamd.message.mail")


def too_large(size: int) -> InputError:
    return InputError(f"The message has {size:,} bytes, and the limit is {limits.MESSAGE_BYTES:,}. Send less of it.")


def features_too_long() -> InputError:
    return InputError(f"features is longer than the limit of {limits.FEATURES_BYTES:,} characters. Send less.")


def well_formed(text: str) -> str:
    """The text without lone surrogates, which cannot be stored. It gets no longer, so its limit still holds."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def checked_values(features: Mapping[str, Scalar]) -> dict[str, str]:
    if not isinstance(features, Mapping):
        raise InputError('features must be a JSON object of names and scalar values, such as {"country": "NZ"}.')
    if len(features) > limits.FEATURES:
        raise InputError(f"There are {len(features):,} features, and the limit is {limits.FEATURES:,}. Send fewer.")
    values = {well_formed(str(name)): _value(name, value) for name, value in features.items() if value is not None}
    if sum(map(len, values)) + sum(map(len, values.values())) > limits.FEATURES_BYTES:
        raise features_too_long()
    return values


def _value(name: str, value: Scalar) -> str:
    match value:
        case str():
            return well_formed(value)
        case bool():
            return "true" if value else "false"
        case int() if value.bit_length() <= _INTEGER_BITS:
            return str(value)
        case float() if math.isfinite(value):
            return str(int(value) if value.is_integer() else value)
    raise InputError(f"The feature {str(name)[:80]!r} is not a string, a finite number or a boolean. Flatten it.")
