"""A process that learns what `train` reads. It loads the inner loops while the files are checked."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from multiprocessing.connection import Connection
from typing import Any, Self, cast

import spamd
from spamd.errors import SpamdError
from spamd.logs import before_compiling
from spamd.message.document import Message
from spamd.results import Outcome
from spamd.settings import Settings

Labelled = list[tuple[Message, str]]


class LearnerProcess:
    """It writes nothing before its first batch. It may be ended at any moment, since each commit is whole."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __enter__(self) -> Self:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(theirs, self._settings), daemon=True
        )
        with theirs:
            self._process.start()
        before_compiling.clear()  # the learner says it, and once is enough
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        with suppress(OSError):  # it may have no group yet, or no longer
            os.killpg(cast("int", self._process.pid), signal.SIGKILL)
        self._process.join()
        self._pipe.close()

    def learn(self, model: str, batches: Iterable[Labelled]) -> Iterator[list[Outcome]]:
        """Each batch's outcomes. While it is learnt, the process reads the next, and a third is taken here."""
        self._send(pickle.dumps(model))
        sent = 0
        for sent, batch in enumerate(chain(batches, [None])):
            request = pickle.dumps(batch)
            outcomes = [self._answer()] if sent > 1 else []
            self._send(request)
            yield from outcomes
        if sent:
            yield self._answer()

    def _send(self, request: bytes) -> None:
        with suppress(ConnectionError):  # its answer, or the lack of one, says why
            self._pipe.send_bytes(request)

    def _answer(self) -> list[Outcome]:
        try:
            answer: list[Outcome] | Exception = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            code = self._process.exitcode or 0
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise SpamdError(f"The process that learns has ended ({how}). Train again to learn the rest.") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(pipe: Connection, settings: Settings) -> None:
    # A group of its own: Ctrl-C is for the command to answer, and a process that compiles ends with this one.
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it may still write to the terminal
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.modules.setdefault("scipy", cast("Any", None))  # Numba would import it if it is there, and no loop uses it
    try:
        from spamd.engine.warm_up import warm_up

        warm_up()
        learner = spamd.Filter(settings, model=pipe.recv())
        for outcomes in learner._teach_batches(iter(pipe.recv, None)):
            pipe.send(outcomes)
    except Exception as error:
        pipe.send(_portable(error))


def _portable(error: Exception) -> Exception:
    """With the same message and exit code. Not every error can be pickled, and no traceback can."""
    if isinstance(error, SpamdError):
        plain = SpamdError(str(error))
        plain.exit_code = error.exit_code
        return plain
    return error if isinstance(error, OSError) else RuntimeError("".join(traceback.format_exception(error)))


def _end_with_parent() -> None:
    """Even with one that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(os.getpid(), signal.SIGKILL)
