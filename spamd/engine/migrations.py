"""What earlier versions stored, and how it opens.

- Counts of an older tokenizer are rebuilt from the examples: a model's by a worker, a layer's when it is needed.
- The examples of format 1 are read as they are: they keep their surprise and take defaults for the rest.
  Its counts all have names and an older tokenizer, so the rebuild packs them and drops the hashes of surprise.
"""

from spamd.engine.learn.feedback import OTHER_MESSAGE, UNKNOWN_ID
from spamd.engine.rebuild import rebuild
from spamd.errors import ModelError
from spamd.features.version import VERSION
from spamd.settings import ModelSettings
from spamd.store.model.state import State
from spamd.store.model.store import ModelStore

RECEIPT_ERRORS = {"unknown": UNKNOWN_ID, "changed": OTHER_MESSAGE}
"""By the names that receipts of format 1 have for them."""


def is_outdated(state: State) -> bool:
    def numbers(version: str) -> list[int]:
        return [int(part) for part in version.replace("/", ".").split(".") if part.isdecimal()]

    return state.has_other_tokenizer and numbers(state.tokenizer or "") < numbers(VERSION)


def migrated(layer: ModelStore, shared: ModelSettings) -> State:
    """There may be millions of layers, so each waits until it is needed."""
    if is_outdated(state := layer.state()):
        rebuild(layer, shared)
        state = layer.state()
    check_tokenizer(layer.name, state)
    return state


def check_tokenizer(name: str, state: State) -> None:
    if state.has_other_tokenizer:
        raise ModelError(
            f"The model {name!r} was counted by tokenizer {state.tokenizer}, and this is {VERSION}. "
            "Use one version of spamd throughout; `spamd run` or `spamd rebuild` recounts an older model."
        )
