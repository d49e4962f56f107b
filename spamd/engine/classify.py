"""From documents to verdicts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import repeat

import numpy as np

from spamd.engine.model import Model
from spamd.engine.personal import evidence_of
from spamd.estimators.base import Estimator, Floats, Scores
from spamd.features.document import Document
from spamd.features.spans import Features
from spamd.results import Verdict
from spamd.store.models import ModelStore

_CHUNK_CHARACTERS = 60_000  # small enough for the arrays to stay in the processor's cache
_MORE = 1000  # for a mail's envelope, or features
_EVIDENCE = 20


def classify(
    model: Model, documents: Sequence[Document], explain: Collection[int], layers: Mapping[int, ModelStore]
) -> list[Verdict]:
    """``explain`` and ``layers`` go by the documents' places: which get evidence, and whose labels apply."""
    estimator, verdicts = model.estimator, list[Verdict]()
    for chunk in _chunks(documents):
        features, start = estimator.features(chunk), len(verdicts)
        counts = model.counts(features)
        own = {n: layers[start + n] for n in range(len(chunk)) if start + n in layers} if layers else {}
        scores = estimator.score(
            features, counts, model.totals, evidence_of(own, model, features, counts) if own else None
        )
        labels = map(estimator.labels.__getitem__, scores.winners.tolist())
        columns = scores.scores.tolist(), scores.probabilities.tolist(), scores.unsure.tolist()
        verdicts += map(Verdict, labels, *columns, repeat(model.store.name))
        for index in range(len(chunk)) if explain else ():
            if start + index in explain:
                _explain(verdicts[start + index], model, features, scores, index)
    return verdicts


def _chunks(documents: Sequence[Document]) -> Iterator[Sequence[Document]]:
    sizes = [len(each.text) + (_MORE if each.envelope or each.features else 0) for each in documents]
    start = 0
    if sum(sizes) > _CHUNK_CHARACTERS:
        for stop in (np.flatnonzero(np.diff(np.cumsum(sizes) // _CHUNK_CHARACTERS)) + 1).tolist():
            yield documents[start:stop]
            start = stop
    if documents:
        yield documents[start:]


def feature_weights(estimator: Estimator, features: Features, scores: Scores, index: int) -> Floats:
    """For one message: log odds for the label that the score is about, against its strongest rival."""
    subject, own = estimator.spam if estimator.spam >= 0 else scores.winners[index], features.of_message(index)
    rival = next(label for label in np.argsort(-scores.posteriors[index]) if label != subject)
    weights: Floats = scores.evidence[own, subject] - scores.evidence[own, rival]
    return weights


def _explain(verdict: Verdict, model: Model, features: Features, scores: Scores, index: int) -> None:
    weights, own = feature_weights(model.estimator, features, scores, index), features.of_message(index)
    strongest = np.argsort(-np.abs(weights), kind="stable")[: min(_EVIDENCE, int(np.count_nonzero(weights)))]
    verdict.evidence = dict(zip(features.names(own[strongest]), weights[strongest].tolist(), strict=True))
    verdict.posteriors = dict(zip(model.estimator.labels, scores.posteriors[index].tolist(), strict=True))
