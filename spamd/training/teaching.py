"""Learning a corpus, or finding out what that would do."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from spamd.api.base import Interface, batches
from spamd.limits import FEEDBACK_BATCHES
from spamd.message.document import Message
from spamd.message.identity import content_id
from spamd.results import Outcome
from spamd.training.corpus import Corpus, stored_labels
from spamd.training.files.rows import Row
from spamd.training.repeats import Repeats

_Pairs = list[tuple[Row, str]]


class Taught(Struct):
    learned: int
    relabelled: int
    unchanged: int
    repeats: int
    conflicts: int
    first_conflict: str | None


def teach(
    learner: Interface | None, corpus: Corpus, pairs: Iterator[tuple[Row, str]], recipient: str | None = None
) -> Taught:
    """Without a learner, nothing is written. Either way, the corpus' tally gets what came of each message."""
    counts = Counter[str]()
    with closing(Repeats()) as repeats:
        for batch in batches(pairs, lambda pair: pair[0].message.size, 2 * FEEDBACK_BATCHES):
            new = list(_worth_learning(batch, corpus, repeats))
            if learner is None:
                outcomes = _foreseen(new, corpus)
            else:
                outcomes = learner.learn_many((_addressed(row.message, recipient), label) for row, label in new)
            counts.update(outcomes)
            for (row, label), outcome in zip(new, outcomes, strict=True):
                corpus.tally.add(row.source, label, "learnt before" if outcome == "unchanged" else None)
    if learner and corpus.store:
        corpus.reports.save(corpus.store)
    done = counts["learned"], counts["relabelled"], counts["unchanged"]
    return Taught(*done, repeats.count, repeats.conflicts, repeats.first_conflict)


def _worth_learning(batch: _Pairs, corpus: Corpus, repeats: Repeats) -> Iterator[tuple[Row, str]]:
    ids = {n: content_id(row.message) for n, (row, _) in enumerate(batch) if row.source.is_presumed}
    stored = dict(zip(ids, stored_labels(corpus.store, list(ids.values())), strict=True))
    for n, (row, label) in enumerate(batch):
        is_outranked = n in ids and corpus.reports.outranks(row, ids[n], stored[n], corpus.store)
        if why := "reported as spam" if is_outranked else repeats.why_skipped(row, label, ids.get(n)):
            corpus.tally.add(row.source, label, why)
        else:
            yield row, label


def _addressed(message: Message, recipient: str | None) -> Message:
    return replace(message, recipient=recipient) if recipient else message


def _foreseen(pairs: _Pairs, corpus: Corpus) -> list[Outcome]:
    stored = stored_labels(corpus.store, [row.message.id or content_id(row.message) for row, _ in pairs])
    return [
        "learned" if old is None else "unchanged" if old == label else "relabelled"
        for (_, label), old in zip(pairs, stored, strict=True)
    ]
