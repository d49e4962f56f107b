"""The ways in which files and folders spell a label."""

import re
from collections.abc import Mapping

from spamd.errors import InputError
from spamd.settings import NORMAL, SPAM, ModelSettings

NAMED = dict.fromkeys(("spam", "junk"), SPAM) | dict.fromkeys(
    ("normal", "ham", "not spam", "not_spam", "non-spam", "nonspam", "legit", "legitimate"), NORMAL
)
FLAGS = dict.fromkeys(("1", "true", "yes"), SPAM) | dict.fromkeys(("0", "false", "no"), NORMAL)

_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")
_FOLDER = re.compile(r"(?:inbox)?\.?(?:easy_|hard_)?(spam|junk|ham|normal)(?:[-_]?\d+)?", re.IGNORECASE)


def plain_label(spelling: str) -> str:
    """Without what a spreadsheet adds: spaces, capitals, and the decimals of 1.0."""
    label = spelling.strip().casefold()
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(label)) else label


def label_in_name(name: str) -> str | None:
    """The label of a folder or mailbox such as ``spam``, ``.Junk`` or ``easy_ham_2``."""
    return NAMED[found[1].casefold()] if (found := _FOLDER.fullmatch(name)) else None


def model_label(spelling: str, settings: ModelSettings) -> str | None:
    own = {plain_label(label): label for label in settings.labels}
    label = plain_label(spelling)
    return own.get(label) or own.get((NAMED | FLAGS).get(label, ""))


def renamed(spelling: str, renames: Mapping[str, str]) -> str:
    return next((new for old, new in renames.items() if plain_label(old) == plain_label(spelling)), spelling.strip())


def new_settings(spellings: list[str], *, table: bool) -> ModelSettings:
    """Settings for a model that is made for the files."""
    labels = {plain_label(each): NAMED.get(plain_label(each), each) for each in reversed(spellings)}
    if not table and labels.keys() <= NAMED.keys() | FLAGS.keys():
        return ModelSettings()
    if len(distinct := sorted(set(labels.values()))) < 2:
        raise InputError(
            f"A new model needs two labels or more, and the files have only {distinct[0][:64]!r}. "
            "Give it all its files at once, or list its labels under [models] in the settings."
        )
    try:
        return ModelSettings("categorical" if table else "adaptive", tuple(distinct))
    except ValueError as error:
        raise InputError(f"The files' labels cannot be a model's: {error}. Check --label-column.") from None
