"""Learning a corpus, or finding out what that would do."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from spamd.batches import batches
from spamd.limits import FEEDBACK_BATCHES
from spamd.message.identity import content_id
from spamd.results import Outcome
from spamd.training.corpus import Corpus, stored_labels
from spamd.training.files.rows import Row, Source
from spamd.training.learner import Labelled
from spamd.training.repeats import Repeats, key_of

Learn = Callable[[Iterable[Labelled]], Iterable[list[Outcome]]]
"""From batches to their outcomes. It may take batches before the last one is learnt."""
_Came = tuple[Source, str, str | None]
"""Where a message is from, its label, and why it is skipped."""


class Taught(Struct):
    learned: int
    relabelled: int
    unchanged: int
    repeats: int
    conflicts: int
    first_conflict: str | None


def teach(
    learn: Learn | None, corpus: Corpus, pairs: Iterator[tuple[Row, str]], recipient: str | None = None
) -> Taught:
    """Without ``learn``, nothing is written. Either way, the corpus' tally gets what came of each message."""
    counts, under_way = Counter[str](), deque[list[_Came]]()

    def worth_learning() -> Iterator[Labelled]:
        for batch in batches(pairs, lambda pair: pair[0].message.size, FEEDBACK_BATCHES):
            judged = list(zip(batch, _why_skipped(batch, corpus, repeats), strict=True))
            under_way.append([(row.source, label, why) for (row, label), why in judged])
            new = [(row.message, label) for (row, label), why in judged if not why]
            yield [(replace(message, recipient=recipient), label) for message, label in new] if recipient else new

    with closing(Repeats()) as repeats:
        for outcomes in learn(worth_learning()) if learn else (_foreseen(each, corpus) for each in worth_learning()):
            counts.update(outcomes)
            _tally(corpus, under_way.popleft(), outcomes)
    if learn and corpus.store:
        corpus.reports.save(corpus.store)
    done = counts["learned"], counts["relabelled"], counts["unchanged"]
    return Taught(*done, repeats.count, repeats.conflicts, repeats.first_conflict)


def _why_skipped(batch: list[tuple[Row, str]], corpus: Corpus, repeats: Repeats) -> list[str | None]:
    ids = {n: content_id(row.message) for n, (row, _) in enumerate(batch) if row.source.is_presumed}
    keys, outranked = [key_of(row, ids.get(n)) for n, (row, _) in enumerate(batch)], set[int]()
    sent = repeats.first_labels([keys[n] for n in ids])  # Redis may not have the last batch yet
    for (n, identity), stored in zip(ids.items(), stored_labels(corpus.store, list(ids.values())), strict=True):
        if corpus.reports.outranks(batch[n][0], identity, sent.get(keys[n], stored), corpus.store):
            outranked.add(n)
            keys[n] = None
    return ["reported as spam" if n in outranked else why for n, why in enumerate(repeats.why_skipped(batch, keys))]


def _tally(corpus: Corpus, came: list[_Came], outcomes: list[Outcome]) -> None:
    counts = Counter(each for each in came if each[2])
    new = zip((each for each in came if not each[2]), outcomes, strict=True)
    counts.update((*each[:2], "learnt before") if outcome == "unchanged" else each for each, outcome in new)
    for each, count in counts.items():
        corpus.tally.add(*each, count)


def _foreseen(pairs: Labelled, corpus: Corpus) -> list[Outcome]:
    stored = stored_labels(corpus.store, [message.id or content_id(message) for message, _ in pairs])
    return [
        "learned" if old is None else "unchanged" if old == label else "relabelled"
        for (_, label), old in zip(pairs, stored, strict=True)
    ]
