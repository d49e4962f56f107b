"""Labelled files, checked and matched with a model. `train`, `eval` and `demo` all start here."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Struct

from spamd.api.base import Interface
from spamd.settings import DEFAULT_MODEL, ModelSettings, Settings
from spamd.store.database import Database
from spamd.training.files.input_file import InputFile
from spamd.training.files.labels import model_label, new_settings
from spamd.training.files.reading import STANDARD_INPUT, read_rows
from spamd.training.files.rows import Options, Row
from spamd.training.repeats import Repeats
from spamd.training.summary import Summary
from spamd.training.table_ids import TableIds

_ROWS_AT_ONCE = 50_000


class Corpus:
    def __init__(
        self,
        files: list[InputFile],
        models: Mapping[str, ModelSettings],
        model: str | None,
        progress: Callable[[Iterable[Any], str, int | None], Iterable[Any]],
        renames: Mapping[str, str],
        any_labels: bool = False,
        database: Database | None = None,
        **given: Any,
    ) -> None:
        """A model that is not among ``models`` is new, and gets settings that fit the files.

        With ``any_labels``, so does one that has none of the files' labels. ``database`` has what was learnt before.
        """
        self._files, self._options = files, Options(**given).for_model(models.get(model or DEFAULT_MODEL))
        self.summary = summary = Summary(progress(read_rows(files, self._options), "Checking", None), renames)
        if model is None:
            # `spamd run` puts the default model's settings back, so a table must not change them.
            has_place = DEFAULT_MODEL in models and models[DEFAULT_MODEL].estimator == "categorical"
            model = _named_after(files[0]) if summary.is_table and not has_place else DEFAULT_MODEL
        known = models.get(model)
        if known and any_labels and not any(model_label(spelling, known) for spelling in summary.spellings):
            known = None
        self.model, self.is_new = model, known is None
        self.settings = known or new_settings(summary.spellings, table=summary.is_table)
        self._labels = summary.labels_for(self.settings)
        self.total, self.counts = summary.counts.total(), dict.fromkeys(self.settings.labels, 0)
        for spelling, count in summary.counts.items():
            self.counts[self._labels[spelling]] += count
        self._tables = TableIds(partial(_are_learnt, database, model))
        if summary.has_table:
            self._tables.recognise(progress(self._pairs(), "Comparing", self.total))

    def in_order(self) -> Iterator[tuple[Row, str]]:
        return self._tables.named(self._pairs()) if self.summary.has_table else self._pairs()

    def _pairs(self) -> Iterator[tuple[Row, str]]:
        return ((row, self._labels[row.label or ""]) for row in read_rows(self._files, self._options))

    def mixed(self) -> Iterator[tuple[Row, str]]:
        """In order, unless that is by label: then each label's rows are spread evenly, in their own order."""

        def spread(label: str, count: int) -> Iterator[tuple[float, tuple[Row, str]]]:
            own = (pair for pair in self.in_order() if pair[1] == label)
            return (((place + 0.5) / count, pair) for place, pair in enumerate(own))

        if not self.summary.is_sorted:
            return self.in_order()
        spreads = [spread(label, count) for label, count in self.counts.items() if count]
        return (pair for _, pair in heapq.merge(*spreads, key=lambda placed: placed[0]))


class Taught(Struct):
    learned: int
    relabelled: int
    unchanged: int
    repeats: int
    conflicts: int
    first_conflict: str | None


def settings_by_model(settings: Settings, database: Database | None) -> dict[str, ModelSettings]:
    """Stored settings win over the file's, as they do for every command but `run`."""
    models = {DEFAULT_MODEL: ModelSettings(), **settings.models}
    states = {name: database.model(name).state() for name in database.model_names()} if database else {}
    return models | {name: state.settings for name, state in states.items() if state.stored_settings}


def _are_learnt(database: Database | None, model: str, ids: list[str]) -> list[bool]:
    found: list[bool] = [] if database else [False] * len(ids)
    while database and (rest := ids[len(found) :]):
        found += [each is not None for each in database.model(model).examples([each.encode() for each in rest])[0]]
    return found


def teach(learner: Interface, pairs: Iterator[tuple[Row, str]]) -> Taught:
    outcomes = Counter[str]()
    with closing(Repeats()) as repeats:
        examples = repeats.skip(pairs)
        while learnt := learner.learn_many(islice(examples, _ROWS_AT_ONCE)):
            outcomes.update(learnt)
    counts = outcomes["learned"], outcomes["relabelled"], outcomes["unchanged"]
    return Taught(*counts, repeats.count, repeats.conflicts, repeats.first_conflict)


def _named_after(file: InputFile) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", file.unpacked_name.stem).strip("-.")[:64]
    return name if name not in ("", DEFAULT_MODEL) and file.name != STANDARD_INPUT else "table"
