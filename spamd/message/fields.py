"""A message as the fields of a stream entry."""

import json
from collections.abc import Mapping
from typing import Any

from spamd import limits
from spamd.errors import InputError
from spamd.message.document import Message, features_too_long


def body_of(fields: Mapping[bytes, bytes]) -> tuple[str | None, bytes | None, Any, str | None]:
    return decoded(fields.get(b"text"), fields.get(b"mail"), fields.get(b"features"), fields.get(b"author"))


def decoded(
    text: bytes | None, mail: bytes | None, features: bytes | None, author: bytes | None
) -> tuple[str | None, bytes | None, Any, str | None]:
    return (
        None if text is None else text.decode("utf-8", "replace"),
        mail,
        parse_features(features) if features else None,
        author.decode("utf-8", "replace") if author else None,
    )


def message_of(fields: Mapping[bytes, bytes]) -> Message:
    """Without its id and recipient."""
    text, mail, features, author = body_of(fields)
    return Message(text, mail, features, author=author)


def label_of(action: str, label: str) -> str | None:
    """None to forget."""
    if action and action.lower() != "learn":
        if action.lower() != "forget":
            raise InputError("The action is not valid. Send learn or forget.")
        return None
    if not label:
        raise InputError("The feedback has no label. Send one, or the action forget.")
    return label


def switch(name: str, value: str) -> bool:
    if value.lower() not in ("", "0", "false", "1", "true"):
        raise InputError(f"{name} is not valid. Send 1 or 0, or leave it out.")
    return value.lower() in ("1", "true")


def parse_features(encoded: bytes, name: str = "features") -> Any:
    if len(encoded) > 8 * limits.FEATURES_BYTES:  # room for escapes; the exact limit is checked on the values
        raise features_too_long()
    try:
        return json.loads(encoded.decode(errors="replace"))
    except (ValueError, RecursionError) as error:
        raise InputError(f'{name} is not valid JSON: {error}. Send an object such as {{"country": "NZ"}}.') from None
