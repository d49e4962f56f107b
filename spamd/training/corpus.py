"""Labelled files, checked and matched with a model. `train`, `eval` and `demo` all start here."""

import heapq
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from spamd.errors import InputError
from spamd.settings import DEFAULT_MODEL, SPAM, ModelSettings, Settings
from spamd.store.database import Database
from spamd.store.model.store import ModelStore
from spamd.training.files.input_file import InputFile
from spamd.training.files.labels import model_label, new_settings, renamed
from spamd.training.files.reading import STANDARD_INPUT, read_rows, read_with_skipped
from spamd.training.files.roles import folder_names
from spamd.training.files.rows import UNCLEAR, Options, Row
from spamd.training.reports import Reports
from spamd.training.summary import Summary
from spamd.training.table_ids import TableIds
from spamd.training.tally import Tally

NO_MESSAGE = "There is no message in the files."

_MOST_NAMED = 10
_LOOKUPS_AT_ONCE = 1000
_MANY_MAILS = 200  # whose headers take as long to interpret as the loops to load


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
        recipient: bytes = b"",
        lenient: bool = False,
        **given: Any,
    ) -> None:
        """A model that is not among ``models`` is new, and gets settings that fit the files.

        With ``any_labels``, so does one that has none of the files' labels. ``database`` has what was learnt before.
        With ``lenient``, the caller deals with unclear folders, and with there being no message.
        """
        self._files, self._options = (
            files,
            Options(renames=renames, **given).for_model(models.get(model or DEFAULT_MODEL)),
        )
        self.tally, self.reports = Tally(), Reports()
        self._unclear: dict[str, str] = {}
        self.summary = summary = Summary(progress(self._surveyed(), "Checking", None), renames)
        if not lenient:
            self.refuse_unclear()
            if not summary.counts:
                raise InputError(NO_MESSAGE)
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
        self.store = database.model(model, recipient) if database else None
        self._tables = TableIds(partial(_are_learnt, self.store))
        if summary.has_table:
            self._tables.recognise(progress(self._pairs(), "Comparing", self.total))

    def _surveyed(self) -> Iterator[Row]:
        is_spam = cache(lambda label: model_label(renamed(label, self._options.renames), ModelSettings()) == SPAM)
        mails = 0
        for row in read_with_skipped(self._files, self._options):
            source = row.source
            if source.skipped:
                self.tally.add(source, source.label and renamed(source.label, self._options.renames), source.skipped)
                if source.skipped == UNCLEAR:
                    self._unclear.setdefault(source.name, source.path)
                continue
            if row.message.mail is not None:
                if (mails := mails + 1) == _MANY_MAILS:
                    from spamd.compiled import stop_interpreting  # texts need not wait for NumPy

                    stop_interpreting()
                if is_spam(row.label or ""):
                    self.reports.note(row)
            yield row

    def refuse_unclear(self) -> None:
        if not self._unclear:
            return
        named = [name if name == path else f"{name} ({path})" for name, path in self._unclear.items()]
        more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
        name = folder_names(Path(next(iter(self._unclear))).name)[-1]
        raise InputError(
            f"Nothing was learnt, since it is unclear whether these hold junk: {', '.join(named[:_MOST_NAMED])}{more}. "
            f"Say it for each, as in --map {shlex.quote(f'{name}=spam')}, or =normal, or =skip. "
            "--label normal settles those whose names do not suggest junk."
        )

    def in_order(self) -> Iterator[tuple[Row, str]]:
        return self._tables.named(self._pairs()) if self.summary.has_table else self._pairs()

    def _pairs(self) -> Iterator[tuple[Row, str]]:
        # A folder that was empty at the check may have got mail since. That waits for the next run.
        return (
            (row, self._labels[row.label]) for row in read_rows(self._files, self._options) if row.label in self._labels
        )

    def mixed(self) -> Iterator[tuple[Row, str]]:
        """In order, unless that is by label: then each label's rows are spread evenly, in their own order."""

        def spread(label: str, count: int) -> Iterator[tuple[float, tuple[Row, str]]]:
            own = (pair for pair in self.in_order() if pair[1] == label)
            return (((place + 0.5) / count, pair) for place, pair in enumerate(own))

        if not self.summary.is_sorted:
            return self.in_order()
        spreads = [spread(label, count) for label, count in self.counts.items() if count]
        return (pair for _, pair in heapq.merge(*spreads, key=lambda placed: placed[0]))


def settings_by_model(settings: Settings, database: Database | None) -> dict[str, ModelSettings]:
    """Stored settings win over the file's, as they do for every command but `run`."""
    models = {DEFAULT_MODEL: ModelSettings(), **settings.models}
    states = {name: database.model(name).state() for name in database.model_names()} if database else {}
    return models | {name: state.settings for name, state in states.items() if state.stored_settings}


def _are_learnt(store: ModelStore | None, ids: list[str]) -> list[bool]:
    return [label is not None for label in stored_labels(store, ids)]


def stored_labels(store: ModelStore | None, ids: list[str]) -> list[str | None]:
    found: list[str | None] = [] if store else [None] * len(ids)
    while store and (some := ids[len(found) : len(found) + _LOOKUPS_AT_ONCE]):
        found += [each.example.label if each else None for each in store.examples([i.encode() for i in some])[0]]
    return found


def _named_after(file: InputFile) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", file.unpacked_name.stem).strip("-.")[:64]
    return name if name not in ("", DEFAULT_MODEL) and file.name != STANDARD_INPUT else "table"
