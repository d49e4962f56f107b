"""The two naive Bayes estimators of the textbooks, exactly as written there."""

from collections.abc import Sequence

import numpy as np

from spamd.errors import InputError
from spamd.estimators.base import Estimator, Flags, Floats, Scores, Totals
from spamd.estimators.table import Counts
from spamd.features.columns import bounded, column_of, column_values
from spamd.features.keys import Features, from_names
from spamd.message.document import Document, well_formed

_SURE_PROBABILITY = 0.9


class _Textbook(Estimator):
    def doubt(self, features: Features, counts: Counts, scores: Scores, totals: Totals) -> Flags:
        doubtful: Flags = scores.posteriors[np.arange(len(scores.winners)), scores.winners] < _SURE_PROBABILITY
        return doubtful


class Presence(_Textbook):
    def features(self, documents: Sequence[Document]) -> Features:
        texts = [well_formed(f"{document.subject} {document.text}") for document in documents]
        return from_names([list(map(bounded, text.split())) for text in texts], self.salt)

    def likelihood(self, features: Features, counts: Counts, totals: Totals) -> tuple[Floats, Floats]:
        examples, alpha = np.array(totals.examples), self.settings.alpha
        return np.log((counts[:, : len(examples)] + alpha) / (examples + 2 * alpha)), np.log(examples / examples.sum())


class Categorical(_Textbook):
    counts_values = True

    def check(self, documents: Sequence[Document]) -> None:
        if any(not each.features and (each.text or each.envelope) for each in documents):
            raise InputError("This model's estimator, categorical, reads columns. Send features.")

    def features(self, documents: Sequence[Document]) -> Features:
        return from_names([column_values(document.features or {}) for document in documents], self.salt)

    def likelihood(self, features: Features, counts: Counts, totals: Totals) -> tuple[Floats, Floats]:
        examples, alpha = np.array(totals.examples), self.settings.alpha
        _, first, which = np.unique(features.keys, return_index=True, return_inverse=True)
        known = [totals.values.get(column_of(name), 0) for name in features.names(first.astype(np.int32))]
        values = np.array(known, float)[which, None]
        # A column that no example has says nothing.
        evidence = np.where(values, np.log((counts[:, : len(examples)] + alpha) / (examples + values * alpha)), 0)
        return evidence, np.log((examples + alpha) / (examples + alpha).sum())
