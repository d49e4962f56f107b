"""A message's text in pieces, each with its share of the score."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from spamd.engine.model import Model
from spamd.engine.scoring import feature_weights
from spamd.features.document import Document
from spamd.features.spans import FAMILY, PLACE
from spamd.features.tokenizer import WORD_FAMILIES

Pieces = list[tuple[str, float]]

_UNSPACED = "\u2e80-\u9fff\uac00-\ud7af\uff00-\uff0f\uff1a-\uff20"
_PIECE = re.compile(rf"\s*+(?:[{_UNSPACED}]|[!-/:-@\[-`{{-~]++|[^\s!-/:-@\[-`{{-~{_UNSPACED}]++)")


def tint(model: Model, document: Document, characters: int) -> tuple[Pieces, Pieces]:
    """The subject, and the start of the text.

    Each piece is read by itself and with its neighbour, and gets the weights of the features that it
    has in common with the whole. So this needs no second tokenizer.
    """
    estimator = model.estimator
    features = estimator.features([document])
    scores = model.score(features, model.counts(features))
    weights = dict(zip(features.keys.tolist(), feature_weights(estimator, features, scores, 0).tolist(), strict=True))

    def weigh(field: str, texts: Sequence[str]) -> list[float]:
        if not texts:
            return []
        own = estimator.features([Document(**{field: text}) for text in texts])  # type: ignore[arg-type]
        of_words = (own.spans[:, FAMILY] < WORD_FAMILIES) | (own.spans[:, PLACE] >= 0)
        sums = np.append(0, np.cumsum([weights.get(key, 0.0) for key in own.keys.tolist()] * of_words))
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
