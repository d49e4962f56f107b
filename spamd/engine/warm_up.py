"""Compile or load every inner loop, so that no caller's first message waits for it."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL

import numpy as np

from spamd import estimators
from spamd.compiled import stop_interpreting
from spamd.engine.classify import words_of
from spamd.engine.packed import sums
from spamd.engine.shares import add_shares, deltas_of
from spamd.estimators.base import Estimator, Totals
from spamd.estimators.personal import personal_evidence, words_in
from spamd.estimators.table import Counts, Table
from spamd.features.keys import Features, keys_of
from spamd.limits import TEXT_CHARACTERS
from spamd.logs import before_compiling
from spamd.message.document import Document, read
from spamd.moderation.floods import COPIES, Window
from spamd.moderation.rules import Rules, checked
from spamd.moderation.sketches import BINS, Index
from spamd.moderation.traces import floods_of, traces_of
from spamd.settings import ModelSettings
from spamd.store.moderation.rules import Rule
from spamd.text import alphabet

# The alphabets of Europe and the Middle East, symbols, styled letters and emoji.
_COMMON_BLOCKS = (0, 0x700), (0x2000, 0x27C0), (0x1D400, 0x1D800), (0x1F100, 0x1FB00)
_PAGE = "<style></style><p hidden id=&lt;>a</p><font color=a hidden></font>warm up"


@cache
def warm_up() -> None:
    """Where they must be compiled, a second process compiles those for HTML meanwhile, into the cache."""
    stop_interpreting()
    with ExitStack() as helper:
        before_compiling.append(lambda: helper.callback(_compile_html_aside()))
        try:
            _warm_up_words()
            read(None, b"Subject: a\n\nb")
        finally:
            before_compiling.clear()
    read(None, b"Content-Type: text/html\n\n" + _PAGE.encode())


def _compile_html_aside() -> Callable[[], object]:
    """Gives a way to wait for it."""
    code = f"import sys; sys.path[:] = {sys.path!r}; import spamd.compiled; spamd.compiled.stop_interpreting(); "
    code += f"from spamd.message.html import read_html; read_html({_PAGE!r})"
    if Path(sys.executable).name.startswith("python"):  # an embedding program may be named there
        with suppress(OSError):
            return subprocess.Popen([sys.executable, "-c", code], stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL).wait
    return bool


def _warm_up_words() -> None:
    for block in _COMMON_BLOCKS:
        alphabet.fill(np.arange(*block, dtype=np.uint32))
    estimator, table = estimators.create(ModelSettings()), Table(2)
    features = estimator.features([Document("warm www.up.example", "a", "b"), read("up " * TEXT_CHARACTERS)])
    keys = keys_of(deltas_of(estimator, features, [(0, 0, 1, 1, 1, 1, 0)]).named[0][1], "")
    table.add(keys, np.zeros(len(keys), np.int32), np.zeros(len(keys), np.int32))
    table.sweep()
    counts = table.look_up(features.keys)
    add_shares(counts, features.of_message(0), features, [])
    scores = estimator.score(features, counts, totals := Totals([1, 1], [1, 1, 1, 1], [1, 1], [0, 0], [0, 0], {}))
    scores.winners[:], scores.unsure[:] = 1, False
    estimator.look_closer(features, scores, lambda own: table.look_up(own.keys), totals)
    _warm_up_layers(features, counts)
    _warm_up_moderation(estimator, features, counts)
    estimator.weigh(features, counts, scores, totals, np.zeros(1, np.int32), np.ones(1, np.bool_))


def _warm_up_layers(features: Features, counts: Counts) -> None:
    words, starts = words_in(one := np.ones(1, np.int32), features.offsets, features.spans, features.families.counting)
    weights = sums([b""], features.unsalted(words), starts, 2)
    personal_evidence(counts, 1, words, starts, one, weights, weights)


def _warm_up_moderation(estimator: Estimator, features: Features, counts: Counts) -> None:
    documents, every = [read("one two three four five six seven")] * COPIES, np.ones(COPIES, np.bool_)
    Rules([checked(Rule("block", "phrase", "one"))]).deciding(documents, tokens := words_of(documents))
    estimator.called_normal(features, counts)
    traces, window, index = traces_of(documents, tokens, every, every, every, ~every), Window(), Index(1)
    floods_of(traces, traces[:1, :BINS].copy())
    for flood in window.floods(window.add(traces, np.ones(COPIES, np.int64))):
        index.add(flood.sketch)
        index.nearest(flood.sketch, 1.0)
