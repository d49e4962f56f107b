"""From documents to verdicts."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from spamd.engine.explain import explanation
from spamd.engine.layer import Personal
from spamd.engine.model import Model
from spamd.estimators.base import Estimator, Scores
from spamd.features.keys import Features
from spamd.message.document import Document
from spamd.moderation.sketches import Bytes
from spamd.moderation.traces import FLAGS, WAITS, floods_of, traces_of
from spamd.results import Verdict
from spamd.store.model.store import ModelStore
from spamd.store.sent import SentMail
from spamd.text.words import Tokens, cut

_CHUNK_CHARACTERS = 160_000  # so that the arrays take a few megabytes
_LEAST, _MORE = 20, 1000  # for what every message has; for a mail's envelope, or features
_CERTAIN = 20.0

# Once glibc has freed a block of this size, it reuses smaller ones. Else each chunk's arrays are new pages from the
# kernel, which take a quarter of the time.
np.empty(2**24, np.uint8)


class Asked(Struct, gc=False):
    """What only some messages come with."""

    explain: bool
    recipient: bytes


class Chunk(NamedTuple):
    documents: Sequence[Document]
    features: Mapping[Estimator, Features]
    """Any that were made ahead. The model may have another estimator by now."""


class Classified(NamedTuple):
    verdicts: list[Verdict]
    traces: list[Bytes]
    """For the queue, if they were asked for: some rows at a time."""
    stamp: str


def classify(
    model: Model,
    given: Iterable[Chunk],
    options: Mapping[int, Asked],
    layers: Mapping[bytes, ModelStore],
    traced: bool,
    sent: SentMail,
) -> Classified:
    """Every interface's verdicts are made here, so whatever may overrule the words belongs here too."""
    estimator, traces = model.estimator, []
    verdicts: list[Verdict] = []
    for chunk, made in given:
        start = len(verdicts)
        asked = {n: options[start + n] for n in range(len(chunk)) if start + n in options} if options else {}
        own = {n: layers[each.recipient] for n, each in asked.items() if each.recipient in layers}
        personal, features = Personal(own, model) if own else None, made.get(estimator) or estimator.features(chunk)
        counts, tokens = model.counts(features), features.tokens or words_of(chunk)
        evidence = personal.evidence(features, counts) if personal else None
        scores = estimator.score(features, counts, model.totals, evidence)
        estimator.look_closer(features, scores, model.counts, model.totals)
        reasons = _apply_rules(model, chunk, tokens, scores) if estimator.spam >= 0 else {}
        reasons |= _spare_replies(sent, chunk, scores, estimator.spam, reasons)
        if traced or len(model.floods):
            by_words, are_spam = np.full(len(chunk), estimator.spam >= 0), scores.winners == estimator.spam
            by_words[list(reasons)] = False
            called_normal = estimator.called_normal(features, counts)
            traces.append(traces_of(chunk, tokens, scores.unsure, are_spam, by_words, called_normal))
            reasons |= _apply_floods(model.floods, traces[-1], scores) if len(model.floods) else {}
        labels = map(estimator.labels.__getitem__, scores.winners.tolist())
        columns = scores.scores.tolist(), scores.probabilities.tolist(), scores.unsure.tolist()
        verdicts += map(Verdict, labels, *columns, repeat(model.store.name))
        for n, reason in reasons.items():
            verdicts[start + n].reason = reason
        for n in [n for n, each in asked.items() if each.explain]:
            verdicts[start + n].evidence, verdicts[start + n].posteriors = explanation(estimator, features, scores, n)
    return Classified(verdicts, traces, model.stamp)


def words_of(documents: Sequence[Document]) -> Tokens:
    """What rules and floods go by, also where the estimator reads something else."""
    texts = [each.text for each in documents] + [each.subject for each in documents]
    return cut(texts, len(texts), len(texts))


def _apply_rules(model: Model, documents: Sequence[Document], tokens: Tokens, scores: Scores) -> dict[int, str]:
    spam, normal = model.estimator.spam, model.estimator.normal
    for n in [n for n, each in enumerate(documents) if each.is_cut]:
        scores.unsure[n] |= scores.winners[n] != spam  # anything may stand in what was not read
    found = model.rules.deciding(documents, tokens)
    for n, rule in found.items():
        label, score = (spam, _CERTAIN) if rule.action == "block" else (normal, -_CERTAIN)
        scores.winners[n], scores.unsure[n], scores.scores[n] = label, False, score
        scores.probabilities[n] = 1 / (1 + math.exp(-score))
    return dict.fromkeys(found, "rule")


def _spare_replies(
    sent: SentMail, documents: Sequence[Document], scores: Scores, spam: int, decided: Mapping[int, str]
) -> dict[int, str]:
    """An answer to our user's mail is never sure spam. Redis is asked only about those that would be."""
    replies = [n for n, each in enumerate(documents) if each.replies_to]
    if not (replies := [n for n in replies if scores.winners[n] == spam and not scores.unsure[n] and n not in decided]):
        return {}
    ours = sent.among([each for n in replies for each in documents[n].replies_to])
    spared = [n for n in replies if ours.intersection(documents[n].replies_to)]
    scores.unsure[spared] = True
    return dict.fromkeys(spared, "reply")


def _apply_floods(floods: Bytes, traces: Bytes, scores: Scores) -> dict[int, str]:
    """A flood's messages wait for a person, whatever their words say."""
    passing = np.flatnonzero((floods_of(traces, floods) >= 0) & ~scores.unsure)
    scores.unsure[passing] = True
    traces[passing, FLAGS] |= WAITS
    return dict.fromkeys(passing.tolist(), "flood")


def chunks(documents: Iterable[Document]) -> Iterator[list[Document]]:
    chunk, size = list[Document](), 0
    for each in documents:
        chunk.append(each)
        size += len(each.text) + (_MORE if each.envelope or each.features else _LEAST)
        if size > _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
