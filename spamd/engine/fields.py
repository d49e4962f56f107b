"""A message as the fields of a stream entry."""

import json
from typing import Any

from spamd import limits
from spamd.errors import InputError
from spamd.features.document import Message
from spamd.store.streams import Fields


def body_of(fields: Fields) -> tuple[str | None, bytes | None, Any]:
    """Text, mail and features."""
    text, features = fields.get(b"text"), fields.get(b"features")
    return (
        None if text is None else text.decode("utf-8", "replace"),
        fields.get(b"mail"),
        _features(features) if features else None,
    )


def message_of(fields: Fields) -> Message:
    return Message(*body_of(fields), fields.get(b"id", b"").decode(errors="surrogateescape"))


def _features(encoded: bytes) -> Any:
    if len(encoded) > 8 * limits.FEATURES_BYTES:  # room for escapes; the exact limit is checked on the values
        raise InputError(f"features is longer than the limit of {limits.FEATURES_BYTES:,} characters. Send less.")
    try:
        return json.loads(encoded.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise InputError('features is not valid JSON. Send an object such as {"country": "NZ"}.') from None
