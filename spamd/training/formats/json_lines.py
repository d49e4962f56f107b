"""One JSON object a line."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from spamd.errors import InputError
from spamd.message.document import Message
from spamd.training.files.input_file import InputFile
from spamd.training.files.rows import LABEL_NAMES, TEXT_NAMES, Options, Row, bad_row, find_name

_STRING = str | None
_ONE_A_LINE = "JSON Lines has one whole object on each line; `jq -c '.[]'` makes that of an array."


def read_json_lines(file: InputFile, options: Options) -> Iterator[Row]:
    for number, line in enumerate(file.text_lines(options.encoding), 1):
        if not line.isspace():
            try:
                message, label, identity = _fields(_object(line), options)
            except InputError as error:
                raise bad_row(file.name, number, error) from None
            yield Row(message, label, file.name, number, identity)


def _object(line: str) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid JSON ({getattr(error, 'msg', error)}). {_ONE_A_LINE}") from None
    if not isinstance(value, dict):
        raise InputError(f"This is not a JSON object. {_ONE_A_LINE}")
    return value


def _fields(values: dict[str, Any], options: Options) -> tuple[Message, str | None, str | None]:
    keys = _keys(tuple(values), options.text_column, options.label_column, options.table)
    text, mail, features, label, identity = [None if key is None else values.pop(key, None) for key in keys]
    if text is None and mail is None and features is None:
        if not options.table:
            raise InputError(
                "There is no text, mail or features. Name the text's field with --text-column, "
                "or use --table if every field is a feature."
            )
        features = values
    if not isinstance(text, _STRING) or not isinstance(mail, _STRING):
        raise InputError("The text or mail is not a string. Put it in quotes.")
    if text is not None and mail is not None:
        raise InputError("There is both text and mail. Keep one of them.")
    try:
        message = Message(text, None if mail is None else mail.encode("latin-1"), features)
    except UnicodeEncodeError:
        raise InputError("mail must hold the raw bytes, each as its Latin-1 character.") from None
    return message, _spelled(label), _spelled(identity)


@lru_cache(256)
def _keys(names: tuple[str, ...], text: str | None, label: str | None, table: bool) -> list[str | None]:
    texts = [text] if text else [] if table else TEXT_NAMES
    places = [
        find_name(names, each) for each in (texts, ["mail"], ["features"], [label] if label else LABEL_NAMES, ["id"])
    ]
    return [None if place is None else names[place] for place in places]


def _spelled(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
