"""What a first pass finds in labelled rows. A bad one stops a command before anything is learnt."""

from collections import Counter
from collections.abc import Iterable, Mapping

from spamd.settings import ModelSettings
from spamd.training.files.labels import model_label, renamed
from spamd.training.files.rows import Row, bad_row

_MOST_LABELS = 100


class Summary:
    def __init__(self, rows: Iterable[Row], renames: Mapping[str, str]) -> None:
        self.counts = Counter[str]()
        """For each spelling of a label."""
        self.is_table, self.has_table = True, False
        self._first_places, self._runs = dict[str, tuple[str, int]](), 0
        previous = None
        for row in rows:
            if (label := row.label) is None:
                mend = "Give one with --label, or name the labels' column with --label-column."
                raise bad_row(row.file, row.line, f"This message has no label. {mend}")
            if label != previous:
                self._runs, previous = self._runs + 1, label
                self._first_places.setdefault(label, (row.file, row.line))
                if len(self._first_places) > _MOST_LABELS:
                    raise bad_row(row.file, row.line, f"There are over {_MOST_LABELS} labels. Check --label-column.")
            self.counts[label] += 1
            self.is_table = self.is_table and row.is_of_table
            self.has_table = self.has_table or row.is_of_table
        self.is_table = self.is_table and self.has_table
        self.spellings = [renamed(spelling, renames) for spelling in self.counts]

    @property
    def is_sorted(self) -> bool:
        """Whether the label changes far less often than it would by chance."""
        total, labels = self.counts.total(), len(self.counts)
        by_chance = total - sum(count * count for count in self.counts.values()) / total
        return labels > 1 and (self._runs == labels < total / 2 or self._runs < by_chance / 20)

    def labels_for(self, settings: ModelSettings) -> dict[str, str]:
        """The model's label for each spelling."""
        labels = {}
        for (spelling, place), name in zip(self._first_places.items(), self.spellings, strict=True):
            if (label := model_label(name, settings)) is None:
                raise bad_row(
                    *place,
                    f"The label {name[:64]!r} is not one of the model's ({', '.join(settings.labels)}). Say what it "
                    "means with --map FROM=TO, give --label for unlabelled files, or name a new model with --model.",
                )
            labels[spelling] = label
        return labels
