"""Storing the models' settings."""

from collections.abc import Mapping

import msgspec

from spamd.errors import SettingsError
from spamd.settings import DEFAULT_MODEL, ModelSettings
from spamd.store.database import Database
from spamd.store.model.state import State


def store_settings(database: Database, models: Mapping[str, ModelSettings], *, overwrite: bool) -> None:
    """Put the models' settings where every interface reads them, unless they would misread stored counts.

    Stored settings change only with ``overwrite``, and then only those that are named.
    """
    for name in dict.fromkeys([DEFAULT_MODEL, *models]):
        store, named = database.model(name), models[name].named if name in models else {}
        while True:
            state = store.state()
            settings = _merged(name, state.settings, named if overwrite or not state.stored_settings else {})
            if state.stored_settings and state.settings == settings:
                break
            _check_change(name, state, settings, database.count_recipients(name) > 0)
            if store.configure(settings, state):
                break
        database.list_model(name)


def _merged(name: str, stored: ModelSettings, named: Mapping[str, object]) -> ModelSettings:
    try:
        return ModelSettings(**{**msgspec.structs.asdict(stored), **named})
    except ValueError as error:
        raise SettingsError(
            f"models.{name} does not fit its stored settings: {error}. Name that setting too, with its default."
        ) from None


def _check_change(name: str, state: State, settings: ModelSettings, has_layers: bool) -> None:
    used = set(state.settings.labels if has_layers else state.examples)
    mend = f"Change it back, give the model a new name, or empty it with `spamd reset --model {name}`."
    if used and state.settings.estimator != settings.estimator:
        raise SettingsError(
            f"models.{name}.estimator is {settings.estimator}, but its examples were counted by "
            f"{state.settings.estimator}. {mend}"
        )
    if missing := sorted(used - set(settings.labels)):
        raise SettingsError(f"models.{name}.labels leaves out {', '.join(missing)}, which has examples. {mend}")
