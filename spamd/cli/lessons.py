"""Labelled files, checked and matched with a model. `train`, `eval` and `demo` all start here."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct

from spamd.api.base import Interface
from spamd.cli.file_options import options_for, progress
from spamd.settings import DEFAULT_MODEL, ModelSettings, Settings
from spamd.store.database import Database
from spamd.training.files.identity import Identities
from spamd.training.files.labels import model_label, new_settings
from spamd.training.files.reading import STANDARD_INPUT, opened, read_rows
from spamd.training.files.rows import Options, Row
from spamd.training.files.source import Source
from spamd.training.files.survey import Survey
from spamd.training.files.table_ids import TableIds

_ROWS_AT_ONCE = 50_000


class Lessons(NamedTuple):
    sources: list[Source]
    options: Options
    survey: Survey
    model: str
    settings: ModelSettings
    is_new: bool
    """Whether the settings were made for these files."""
    labels: dict[str, str]
    tables: TableIds

    @property
    def counts(self) -> dict[str, int]:
        counts = dict.fromkeys(self.settings.labels, 0)
        for spelling, count in self.survey.counts.items():
            counts[self.labels[spelling]] += count
        return counts

    @property
    def total(self) -> int:
        return self.survey.counts.total()

    def in_order(self) -> Iterator[tuple[Row, str]]:
        pairs = _labelled(self.sources, self.options, self.labels)
        return self.tables.named(pairs) if self.survey.has_table else pairs

    def mixed(self) -> Iterator[tuple[Row, str]]:
        """In order, unless that is by label: then each label's rows are spread evenly, in their own order."""

        def spread(label: str, count: int) -> Iterator[tuple[float, tuple[Row, str]]]:
            own = (pair for pair in self.in_order() if pair[1] == label)
            return (((place + 0.5) / count, pair) for place, pair in enumerate(own))

        if not self.survey.is_sorted:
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


@contextmanager
def lessons_in(
    files: Sequence[str],
    models: Mapping[str, ModelSettings],
    model: str | None,
    renames: Mapping[str, str],
    any_labels: bool = False,
    database: Database | None = None,
    **given: Any,
) -> Iterator[Lessons]:
    """A model that is not among ``models`` gets settings that fit the files.

    With ``any_labels``, so does one that has none of the files' labels. ``database`` has what was learnt before.
    """
    with opened(files) as sources:
        options = options_for(models.get(model or DEFAULT_MODEL), **given)
        survey = Survey(progress(read_rows(sources, options), "Checking"), renames)
        if model is None:
            # `spamd run` puts the default model's settings back, so a table must not change them.
            has_place = DEFAULT_MODEL in models and models[DEFAULT_MODEL].estimator == "categorical"
            model = _named_after(sources[0]) if survey.is_table and not has_place else DEFAULT_MODEL
        known = models.get(model)
        if known and any_labels and not any(model_label(spelling, known) for spelling in survey.spellings):
            known = None
        settings = known or new_settings(survey.spellings, table=survey.is_table)
        labels, tables = survey.labels_for(settings), TableIds(partial(_are_learnt, database, model))
        if survey.has_table:
            tables.recognise(progress(_labelled(sources, options, labels), "Comparing", survey.counts.total()))
        yield Lessons(sources, options, survey, model, settings, known is None, labels, tables)


def _labelled(sources: list[Source], options: Options, labels: dict[str, str]) -> Iterator[tuple[Row, str]]:
    return ((row, labels[row.label or ""]) for row in read_rows(sources, options))


def _are_learnt(database: Database | None, model: str, ids: list[str]) -> list[bool]:
    found: list[bool] = [] if database else [False] * len(ids)
    while database and (rest := ids[len(found) :]):
        found += [each is not None for each in database.model(model).examples([each.encode() for each in rest])[0]]
    return found


def teach(learner: Interface, pairs: Iterator[tuple[Row, str]]) -> Taught:
    outcomes = Counter[str]()
    with closing(Identities()) as identities:
        examples = identities.examples(pairs)
        while learnt := learner.learn_many(islice(examples, _ROWS_AT_ONCE)):
            outcomes.update(learnt)
    counts = outcomes["learned"], outcomes["relabelled"], outcomes["unchanged"]
    return Taught(*counts, identities.repeats, identities.conflicts, identities.first_conflict)


def _named_after(source: Source) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", source.unpacked_name.stem).strip("-.")[:64]
    return name if name not in ("", DEFAULT_MODEL) and source.name != STANDARD_INPUT else "table"
