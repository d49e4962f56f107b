"""Why a message got its score: the strongest features, and each piece of its text with its share."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from spamd.engine.model import Model
from spamd.estimators.base import Estimator, Floats, Scores
from spamd.features.keys import FAMILY, PLACE, Features
from spamd.features.tokenizer import MAIL_WORDS
from spamd.message.document import Document

Pieces = list[tuple[str, float]]

_EVIDENCE = 20
_UNSPACED = "\u2e80-\u9fff\uac00-\ud7af\uff00-\uff0f\uff1a-\uff20"
_PIECE = re.compile(rf"\s*+(?:[{_UNSPACED}]|[!-/:-@\[-`{{-~]++|[^\s!-/:-@\[-`{{-~{_UNSPACED}]++)")


def feature_weights(estimator: Estimator, features: Features, scores: Scores, index: int) -> Floats:
    """For one message: log odds for the label that the score is about, against its strongest rival."""
    subject, own = estimator.spam if estimator.spam >= 0 else scores.winners[index], features.of_message(index)
    rival = next(label for label in np.argsort(-scores.posteriors[index]) if label != subject)
    weights: Floats = scores.evidence[own, subject] - scores.evidence[own, rival]
    return weights


def explanation(
    estimator: Estimator, features: Features, scores: Scores, index: int
) -> tuple[dict[str, float], dict[str, float]]:
    """One message's evidence and posteriors."""
    weights, own = feature_weights(estimator, features, scores, index), features.of_message(index)
    strongest = np.argsort(-np.abs(weights), kind="stable")[: min(_EVIDENCE, int(np.count_nonzero(weights)))]
    evidence = dict(zip(features.names(own[strongest]), weights[strongest].tolist(), strict=True))
    return evidence, dict(zip(estimator.labels, scores.posteriors[index].tolist(), strict=True))


def weighed_pieces(model: Model, document: Document, characters: int) -> tuple[Pieces, Pieces]:
    """The subject, and the start of the text.

    Each piece is read by itself and with its neighbour, and gets the weights of the features that it
    has in common with the whole. So this needs no second tokenizer.
    """
    estimator = model.estimator
    features = estimator.features([document])
    scores = estimator.score(features, model.counts(features), model.totals)
    weights = dict(zip(features.keys.tolist(), feature_weights(estimator, features, scores, 0).tolist(), strict=True))

    def weigh(field: str, texts: Sequence[str]) -> list[float]:
        if not texts:
            return []
        own = estimator.features([Document(**{field: text}) for text in texts])  # type: ignore[arg-type]
        of_words = (own.spans[:, FAMILY] < MAIL_WORDS) | (own.spans[:, PLACE] >= 0)
        sums = np.append(0, np.cumsum(np.where(of_words, [weights.get(key, 0.0) for key in own.keys.tolist()], 0)))
        shares: list[float] = np.diff(sums[own.offsets]).tolist()
        return shares

    def pieces(field: str, text: str) -> Pieces:
        texts = _PIECE.findall(text.strip())
        alone = weigh(field, texts)
        together = weigh(field, [a + b for a, b in pairwise(texts)])
        shared = [0, *((both - a - b) / 2 for both, (a, b) in zip(together, pairwise(alone), strict=True)), 0]
        return [(text, round(alone[n] + shared[n] + shared[n + 1], 3)) for n, text in enumerate(texts)]

    shown = document.text if len(document.text) <= characters else document.text[:characters] + "…"
    return pieces("subject", document.subject), pieces("text", shown)
