"""Adding and removing rules."""

from collections.abc import Sequence

from msgspec.structs import replace

from spamd import limits
from spamd.errors import InputError
from spamd.moderation.rules import checked
from spamd.settings import SPAM
from spamd.store.database import Database
from spamd.store.moderation.rules import Rule, change_rules, count_rules, has_rules


def add_rules(database: Database, model: str, rules: Sequence[Rule]) -> list[Rule]:
    """Gives those that are new. One bad rule refuses all."""
    store, now = database.model(model), database.now()
    if SPAM not in store.state().settings.labels:
        raise InputError(f"The model {model!r} has no label spam, so there is nothing to allow or block.")
    wanted = list({each.name: replace(each, time=now) for each in map(checked, rules)}.values())
    new = [each for each, is_there in zip(wanted, has_rules(store, wanted), strict=True) if not is_there]
    if count_rules(store) + len(new) > limits.RULES:
        raise InputError(f"A model has at most {limits.RULES:,} rules. Remove some first.")
    change_rules(store, new, [])
    return new


def remove_rules(database: Database, model: str, rules: Sequence[Rule]) -> list[Rule]:
    """Gives those that were there."""
    store, wanted = database.model(model), list(dict.fromkeys(map(checked, rules)))
    there = [each for each, is_there in zip(wanted, has_rules(store, wanted), strict=True) if is_there]
    change_rules(store, [], there)
    return there
