"""What every reader takes and gives."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from spamd.errors import InputError
from spamd.message.document import Message
from spamd.settings import NORMAL, SPAM, ModelSettings
from spamd.training.files.labels import plain_label, renamed

# The likeliest name comes first.
LABEL_NAMES = "label labels class is_spam isspam spam spam/ham target category type y".split()
TEXT_NAMES = "text message content body comment comment_text sms msg message_text email_text tweet".split()
UNCLEAR = "role unclear"


class Options(Struct, frozen=True):
    """What the user has said about the files. The rest is found out."""

    format: str | None = None
    encoding: str = "utf-8-sig"
    separator: str | None = None
    header: bool | None = None
    text_column: str | None = None
    label_column: str | None = None
    table: bool = False
    label: str | None = None
    """For messages that carry none."""
    model_labels: tuple[str, ...] = ()
    """These help to tell which column holds labels."""
    labelled: bool = True
    """Whether labels are needed."""
    renames: Mapping[str, str] = {}
    """From a label's spelling or a folder's name to a label."""
    is_one_path: bool = True

    @property
    def has_other_labels(self) -> bool:
        return bool(self.model_labels) and not {SPAM, NORMAL} <= set(self.model_labels)

    def is_mapped(self, folder: str | None) -> bool:
        return folder is not None and plain_label(folder) in map(plain_label, self.renames)

    def is_skipped(self, folder: str) -> bool:
        return renamed(folder, self.renames) == "skip" and "skip" not in self.model_labels

    def names_label(self, folder: str) -> bool:
        """By --map, or as one of the model's labels beyond spam and normal."""
        own = (plain_label(label) for label in self.model_labels if label not in (SPAM, NORMAL))
        return self.is_mapped(folder) or (self.label is None and plain_label(folder) in own)

    @property
    def needs_label_column(self) -> bool:
        return self.labelled and self.label is None

    def for_model(self, model: ModelSettings | None) -> "Options":
        if model is None:
            return self
        return replace(self, model_labels=model.labels, table=self.table or model.estimator == "categorical")


class Source(Struct, frozen=True, gc=False):
    """The folder or file that a message comes from, and what that says of it."""

    name: str
    """Without whose it is, if it is part of a mailbox."""
    path: str
    mailbox: str = ""
    label: str | None = None
    is_presumed: bool = False
    """Whether its mail is normal only because nobody reported it."""
    skipped: str | None = None
    """Why it is not learnt."""


class Row(Struct, gc=False):
    message: Message
    label: str | None
    """As the file spells it."""
    file: str
    line: int
    id: str | None = None
    """The file's own id. It is no identity, since two files may both count from 1."""
    source: Source = Source("", "")

    @property
    def is_of_table(self) -> bool:
        return self.message.text is None and self.message.mail is None


def bad_row(file: str, line: int, problem: object) -> InputError:
    return InputError(f"{file}, line {line}: {problem}")


def plain_name(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def find_name(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The place of the first wanted name that is there, in any letter case."""
    plain = list(map(plain_name, names))
    return next((plain.index(name) for name in map(plain_name, wanted) if name in plain), None)
