"""Scoring each message and then learning it, and what that says about a model."""

import math
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from spamd.api.filter import Filter
from spamd.results import Verdict
from spamd.settings import DEFAULT_MODEL, SPAM, ModelSettings, Settings
from spamd.store.redis.private import throwaway
from spamd.training.files.rows import Row
from spamd.training.repeats import Repeats, key_of

Floats = NDArray[np.float64]


class Threshold(Struct):
    """Scores above this one keep the false positives within the rate that was asked for."""

    asked_rate: float
    score: float
    probability: float
    false_positive_rate: float
    false_negative_rate: float


class TwoLabels(Struct):
    positive: str
    negative: str
    false_positive_rate: float
    false_negative_rate: float
    sure_false_positive_rate: float
    one_minus_roca_percent: float
    threshold: Threshold


class Report(Struct):
    messages: int
    labels: dict[str, int]
    accuracy: float
    unsure_rate: float
    error_rates: dict[str, float]
    """For each label, the share of its messages that got another."""
    two_labels: TwoLabels | None
    interleaved: bool


class Trial:
    """Each message's label, and the verdict that it got before it was learnt."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = labels
        self._positive = SPAM if SPAM in labels else max(labels)  # 1 rather than 0 or -1, yes rather than no
        self._truths, self._wrong, self._unsure, self._scores = array("B"), array("B"), array("B"), array("d")

    def add(self, label: str, verdict: Verdict) -> None:
        self._truths.append(self.labels.index(label))
        self._wrong.append(verdict.label != label)
        self._unsure.append(verdict.unsure)
        # Without a label spam, a score is the winner's.
        self._scores.append(verdict.score if self._positive in (SPAM, verdict.label) else -verdict.score)

    def wrong(self) -> NDArray[np.bool_]:
        return np.array(self._wrong, bool)

    def unsure(self) -> NDArray[np.bool_]:
        return np.array(self._unsure, bool)

    def roc(self) -> tuple[Floats, Floats, Floats]:
        """Each score from the highest down, and the shares of negatives and of positives above it. Ends at -inf."""
        scores, positive = np.array(self._scores), self._has(self._positive)
        cuts = np.append(np.unique(scores)[::-1], -np.inf)
        false, true = (
            (len(own) - np.searchsorted(own, cuts, "right")) / len(own)
            for own in (np.sort(scores[~positive]), np.sort(scores[positive]))
        )
        return cuts, false, true

    def report(self, false_positive_rate: float, *, interleaved: bool) -> Report:
        wrong = self.wrong()
        counts = {label: count for label in self.labels if (count := int(self._has(label).sum()))}
        errors = {label: float(wrong[self._has(label)].mean()) for label in counts}
        two = self._two_labels(errors, false_positive_rate) if len(counts) == len(self.labels) == 2 else None
        return Report(
            len(wrong), counts, float(1 - wrong.mean()), float(self.unsure().mean()), errors, two, interleaved
        )

    def _two_labels(self, errors: dict[str, float], asked: float) -> TwoLabels:
        (negative,) = set(self.labels) - {self._positive}
        cuts, false, true = self.roc()
        at = int(np.flatnonzero(false[:-1] <= asked)[-1])
        score = float(cuts[at])
        return TwoLabels(
            self._positive,
            negative,
            errors[negative],
            errors[self._positive],
            float((self.wrong() & ~self.unsure())[self._has(negative)].mean()),
            100 * float(np.trapezoid(1 - true, false)),
            Threshold(asked, score, (1 + math.tanh(score / 2)) / 2, float(false[at]), float(1 - true[at])),
        )

    def _has(self, label: str) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = np.array(self._truths) == self.labels.index(label)
        return found


def score_then_learn(pairs: Iterator[tuple[Row, str]], model: ModelSettings, batch: int) -> Trial:
    """From an empty model, on a throwaway server."""
    trial = Trial(model.labels)
    with (
        throwaway() as server,
        Filter(Settings(redis_url=server.url, models={DEFAULT_MODEL: model})) as learner,
        closing(Repeats()) as repeats,
    ):
        while step := list(islice(pairs, batch)):
            for (_, label), verdict in zip(step, learner.classify_many(row.message for row, _ in step), strict=True):
                trial.add(label, verdict)
            whys = repeats.why_skipped(step, [key_of(row) for row, _ in step])
            learner.learn_many((row.message, label) for (row, label), why in zip(step, whys, strict=True) if not why)
    return trial
