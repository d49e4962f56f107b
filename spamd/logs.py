"""Logs: readable on a terminal, JSON otherwise. They never hold message text or passwords."""

import math
import sys
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

_QUIET_SECONDS = 60

COMPILING = "compiling the inner loops, once for this version; half a minute to a minute"
before_compiling: list[Callable[[], object]] = []
"""Each is called once, when a loop is not in the cache."""


class _Log:
    """Most commands log nothing, and should not wait for structlog's import."""

    def __getattr__(self, name: str) -> Any:
        import structlog

        return getattr(structlog.get_logger(), name)


log = cast("FilteringBoundLogger", _Log())


def configure(level: str) -> None:
    import structlog

    before_compiling[:] = [lambda: log.info(COMPILING)]
    on_terminal = sys.stderr.isatty()
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if on_terminal else "iso", utc=not on_terminal),
            structlog.dev.ConsoleRenderer() if on_terminal else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )


def fault(error: BaseException) -> dict[str, object]:
    """An unexpected exception's type and place. Its text may quote a message, so that is left out."""
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    return {"exception_type": type(error).__name__, "at": [f"{frame.filename}:{frame.lineno}" for frame in frames]}


class Trouble:
    """A warning that is logged once for each spell, however often it is noted."""

    def __init__(self, event: str) -> None:
        self._event, self.noted_at = event, -math.inf

    def note(self, error: Exception) -> None:
        if time.monotonic() - self.noted_at >= _QUIET_SECONDS:
            log.warning(self._event, cause=str(error))
        self.noted_at = time.monotonic()

    def end(self) -> None:
        self.noted_at = -math.inf
        log.info("resumed")
