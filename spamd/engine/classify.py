"""From documents to verdicts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from spamd.engine.explain import explanation
from spamd.engine.layer import evidence_of
from spamd.engine.model import Model
from spamd.message.document import Document
from spamd.results import Verdict
from spamd.settings import SPAM
from spamd.store.model.store import ModelStore

_CHUNK_CHARACTERS = 60_000  # small enough for the arrays to stay in the processor's cache
_MORE = 1000  # for a mail's envelope, or features
_GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
"""The string that every filter takes for spam, to test a set-up with."""
_CERTAIN = 20.0


class Asked(NamedTuple):
    """What only some messages come with."""

    explain: bool
    recipient: bytes


def classify(
    model: Model, documents: Sequence[Document], options: Mapping[int, Asked], layers: Mapping[bytes, ModelStore]
) -> list[Verdict]:
    """Every interface's verdicts are made here, so whatever may overrule the words belongs here too."""
    estimator, verdicts = model.estimator, list[Verdict]()
    for chunk in _chunks(documents):
        features, start = estimator.features(chunk), len(verdicts)
        counts = model.counts(features)
        asked = {n: options[start + n] for n in range(len(chunk)) if start + n in options} if options else {}
        own = {n: layers[each.recipient] for n, each in asked.items() if each.recipient in layers}
        personal = evidence_of(own, model, features, counts) if own else None
        scores = estimator.score(features, counts, model.totals, personal)
        estimator.look_closer(features, scores, model.counts, model.totals)
        labels = map(estimator.labels.__getitem__, scores.winners.tolist())
        columns = scores.scores.tolist(), scores.probabilities.tolist(), scores.unsure.tolist()
        verdicts += map(Verdict, labels, *columns, repeat(model.store.name))
        for n in [n for n, each in asked.items() if each.explain]:
            verdicts[start + n].evidence, verdicts[start + n].posteriors = explanation(estimator, features, scores, n)
    if estimator.spam >= 0:
        for n in [n for n, each in enumerate(documents) if each.is_cut or _GTUBE in each.text]:
            _overrule(verdicts[n], documents[n])
    return verdicts


def _overrule(verdict: Verdict, document: Document) -> None:
    if _GTUBE in document.text:
        verdict.label, verdict.unsure, verdict.score = SPAM, False, _CERTAIN
        verdict.probability = 1 / (1 + math.exp(-_CERTAIN))
    elif verdict.label != SPAM:  # anything may stand in what was not read
        verdict.unsure = True


def _chunks(documents: Sequence[Document]) -> Iterator[Sequence[Document]]:
    sizes = [len(each.text) + (_MORE if each.envelope or each.features else 0) for each in documents]
    start = 0
    if sum(sizes) > _CHUNK_CHARACTERS:
        for stop in (np.flatnonzero(np.diff(np.cumsum(sizes) // _CHUNK_CHARACTERS)) + 1).tolist():
            yield documents[start:stop]
            start = stop
    if documents:
        yield documents[start:]
