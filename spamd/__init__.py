"""spamd: an online spam filter on Redis."""

from importlib import import_module
from typing import TYPE_CHECKING

from spamd.errors import InputError, ModelError, SettingsError, SpamdError, UnavailableError

if TYPE_CHECKING:
    from spamd.api.async_client import AsyncClient
    from spamd.api.client import Client
    from spamd.api.filter import Filter
    from spamd.message.document import Message
    from spamd.results import Decision, Outcome, Verdict

__all__ = [
    "AsyncClient",
    "Client",
    "Decision",
    "Filter",
    "InputError",
    "Message",
    "ModelError",
    "Outcome",
    "SettingsError",
    "SpamdError",
    "UnavailableError",
    "Verdict",
]

# Imported on first use: neither `spamd --help` nor a Client should wait for NumPy.
_HOMES = {
    "AsyncClient": "api.async_client",
    "Client": "api.client",
    "Decision": "results",
    "Filter": "api.filter",
    "Message": "message.document",
    "Outcome": "results",
    "Verdict": "results",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'spamd' has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(f"spamd.{_HOMES[name]}"), name)
    return found
