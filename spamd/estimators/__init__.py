"""Pure functions from counts to decisions."""

import secrets

from spamd.estimators.adaptive import Adaptive
from spamd.estimators.base import Estimator
from spamd.estimators.textbook import Categorical, Presence
from spamd.settings import ModelSettings

_BY_NAME: dict[str, type[Estimator]] = {"adaptive": Adaptive, "presence": Presence, "categorical": Categorical}


def create(settings: ModelSettings, salt: str = "") -> Estimator:
    return _BY_NAME[settings.estimator](settings, salt or secrets.token_hex(16))
