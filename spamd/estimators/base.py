"""What every estimator shares: from each feature's evidence to a decision."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Indices, compiled_nogil
from spamd.estimators.table import Counts
from spamd.features.columns import column_of
from spamd.features.keys import Features
from spamd.message.document import Document
from spamd.settings import NORMAL, SPAM, ModelSettings
from spamd.weight import Weight

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
LookUp = Callable[[Features], Counts]

_TIE, _LEAST = 1e-9, 1e-100


class Totals(NamedTuple):
    examples: list[int]
    """For each label."""
    columns: list[int]
    """For each column of counts: every label's plain counts, then every label's surprise."""
    counted: list[int]
    """For each label, its examples without the repeats."""
    doubt: list[int]
    """For each label, that of its examples."""
    with_one_band: list[int]
    values: Mapping[str, int]
    """For each column of a table, its distinct values. Only kept for estimators that ask."""


class Scores(NamedTuple):
    evidence: Floats
    """For each feature and label, its term of the log-likelihood."""
    posteriors: Floats
    winners: Indices
    scores: Floats
    probabilities: Floats
    unsure: Flags


class Estimator(ABC):
    counts_values = False
    """Whether ``Totals.values`` is needed."""
    weighs = False
    """Whether examples carry a weight beside their plain count."""

    def __init__(self, settings: ModelSettings, salt: str) -> None:
        self.settings, self.labels, self.salt = settings, settings.labels, salt
        self.spam = self.labels.index(SPAM) if SPAM in self.labels else -1
        self.normal = self.labels.index(NORMAL) if NORMAL in self.labels else 0
        self.cut_off = math.log(settings.threshold / (1 - settings.threshold))

    def check(self, documents: Sequence[Document]) -> None:  # noqa: B027
        """Raise ``InputError`` if a document holds nothing of the kind that this estimator reads."""

    def columns_of(self, names: Sequence[str]) -> list[str]:
        return list(map(column_of, names)) if self.counts_values else []

    @abstractmethod
    def features(self, documents: Sequence[Document]) -> Features: ...

    @abstractmethod
    def likelihood(self, features: Features, counts: Counts, totals: Totals) -> tuple[Floats, Floats]:
        """Each feature's log-likelihood under each label, and each label's log prior."""

    @abstractmethod
    def doubt(self, features: Features, counts: Counts, scores: Scores, totals: Totals) -> Flags:
        """Which decisions rest on too little to act on."""

    def look_closer(self, features: Features, scores: Scores, look_up: LookUp, totals: Totals) -> None:  # noqa: B027
        """Make unsure what the features passed for normal, if there is spam in the text that they leave out."""

    def called_normal(self, features: Features, counts: Counts) -> Flags:
        """Which messages are like one that a person has labelled normal."""
        return np.zeros(len(features.offsets) - 1, np.bool_)

    def correct(self, features: Features, counts: Counts, evidence: Floats, prior: Floats) -> None:  # noqa: B027
        """Add the evidence that is not of words: an author's record, and a correction of this message."""

    def score(
        self,
        features: Features,
        counts: Counts,
        totals: Totals,
        personal: Floats | None = None,
        *,
        by_words: bool = False,
    ) -> Scores:
        """``personal`` is more evidence, from recipients' own labels. ``by_words`` leaves out ``correct``."""
        ready = all(totals.examples)
        if ready:
            evidence, prior = self.likelihood(features, counts, totals)
            if not by_words:
                self.correct(features, counts, evidence, prior)
            if personal is not None:
                evidence += personal
        else:
            evidence, prior = np.zeros((len(counts), len(self.labels))), np.zeros(len(self.labels))
        decision = _decide(evidence, features.offsets, prior, self.spam, self.normal, self.cut_off if ready else 0.0)
        scores = Scores(evidence, *decision)
        if not ready:
            scores.scores[:], scores.probabilities[:] = 0, 0.5
        elif not by_words:
            scores.unsure[:] = self.doubt(features, counts, scores, totals)
        return scores

    def weigh(
        self, features: Features, counts: Counts, scores: Scores, totals: Totals, labels: Indices, new: Flags
    ) -> list[Weight]:
        """For each of the first messages, under its label. Those that are not ``new`` are in the counts already."""
        return [Weight()] * len(labels)


def support(scores: Scores, labels: Indices) -> Floats:
    """For each of the first messages, the log odds of its label."""
    others, places = scores.posteriors[: len(labels)].copy(), np.arange(len(labels))
    own, others[places, labels] = others[places, labels], 0
    odds: Floats = np.log((own + _LEAST) / (others.sum(axis=1) + _LEAST))
    return odds


@compiled_nogil
def _decide(
    evidence: Floats, offsets: Indices, prior: Floats, spam: int, normal: int, cut_off: float
) -> tuple[Floats, Indices, Floats, Floats, Flags]:
    messages, labels = len(offsets) - 1, len(prior)
    posteriors, winners = np.empty((messages, labels)), np.empty(messages, np.int32)
    scores, probabilities, joint = np.empty(messages), np.empty(messages), np.empty(labels)
    for message in range(messages):
        for label in range(labels):
            total = prior[label]
            for feature in range(np.uint32(offsets[message]), np.uint32(offsets[message + 1])):
                total += evidence[feature, label]
            joint[label] = total
        winner, best, top = normal, joint[normal], joint[normal]
        for label in range(labels):
            top = max(top, joint[label])
            standing = joint[label] - cut_off if label == spam else joint[label]
            if standing > best + _TIE:
                winner, best = label, standing
        subject, rival, total, others = (spam if spam >= 0 else winner), -math.inf, 0.0, 0.0
        for label in range(labels):
            posteriors[message, label] = math.exp(joint[label] - top)
            total += posteriors[message, label]
            rival = rival if label == subject else max(rival, joint[label])
        for label in range(labels):
            posteriors[message, label] /= total
            others += 0.0 if label == subject else math.exp(joint[label] - rival)
        winners[message], probabilities[message] = winner, posteriors[message, subject]
        scores[message] = joint[subject] - rival - math.log(others)
    return posteriors, winners, scores, probabilities, np.ones(messages, np.bool_)
