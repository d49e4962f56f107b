"""A label teaches its person's layer, and the shared model while enough people agree."""

from collections.abc import Sequence

import numpy as np

from spamd.engine.classify import words_of
from spamd.engine.engine import Engine
from spamd.engine.learn.feedback import Feedback
from spamd.errors import InputError
from spamd.follow.votes import Votes
from spamd.logs import log
from spamd.moderation.sketches import BINS, sketch
from spamd.settings import NORMAL, SPAM
from spamd.store.body import Body
from spamd.store.database import Database
from spamd.store.followed import SentExamples, StoredVotes, Vote
from spamd.store.model.examples import Example, unpack


class Agreement:
    """Each step can be repeated, so a crash between two loses nothing."""

    def __init__(self, database: Database, model: str, people: int) -> None:
        self._database, self._model, self._people = database, model, people
        self._engine = Engine(database, copy=False)
        self._votes = Votes(StoredVotes(database.redis, database.keys, model))

    def teach(self, person: bytes, labelled: Sequence[tuple[Body, str, bool]]) -> None:
        """Each is a mail, its label, and whether that is a vote. What is no vote is sent mail."""
        self._learn([_feedback(body, label, person, person) for body, label, _ in labelled])
        if sent := [body.content.encode() for body, _, is_vote in labelled if not is_vote]:
            examples = SentExamples(self._database.redis, self._database.keys, self._model, person)
            oldest = examples.add(sent)
            self._learn([Feedback(each, None, recipient=person, by=person.decode(errors="replace")) for each in oldest])
            examples.remove(oldest)
        if cast := [(body, label) for body, label, is_vote in labelled if is_vote]:
            sketches, words = np.zeros((len(cast), BINS), np.uint8), words_of([body.document for body, _ in cast])
            for place, bins in enumerate(sketches):
                sketch(*words, place, len(cast), bins)
            mails = [(body.content.encode(), label, bins) for (body, label), bins in zip(cast, sketches, strict=True)]
            self._settle(self._votes.cast(person, mails))
            self._votes.trim(person)

    def _agreed(self, votes: Sequence[Vote]) -> list[Vote]:
        opinions = {vote.person: vote for vote in votes}.values()
        sides = [[vote for vote in opinions if vote.label == label] for label in (SPAM, NORMAL)]
        fewer, more = sorted(sides, key=len)
        return more[: self._people] if len(more) >= self._people and len(more) > len(fewer) else []

    def _settle(self, groups: Sequence[Sequence[Vote]]) -> None:
        """Of each group, leave in the shared model the mails of the first people who agree, and no other."""
        votes = [vote for group in groups for vote in group]
        wanted = {vote.content: vote for group in groups for vote in reversed(self._agreed(group))}
        feedback, voted = [], {(vote.content, vote.person.decode(errors="replace")) for vote in votes}
        for content, vote in wanted.items():
            if own := self._database.model(self._model, vote.person).examples([content])[0][0]:
                body = Body(own.example.content, own.example.packed, unpack(own.example.packed), vote.person)
                feedback.append(_feedback(body, vote.label, vote.person, b""))

        def without_votes(content: bytes, example: Example) -> tuple[Example | None, bool]:
            """A label that was given in another way stays, or comes back."""
            if (content, example.by) not in voted:
                return example, True
            for place, each in reversed(list(enumerate(example.earlier))):
                if (content, each.by) not in voted:
                    return example.as_it_was(place), each.weight is not None
            return None, True

        others = [vote.content for vote in votes if vote.content not in wanted]
        for change in self._engine.learner(self._model, b"").revise(others, without_votes, is_undo=True):
            log.info("withdrawn", layer="shared", id=change.id.decode())
        self._learn(feedback)

    def _learn(self, feedback: Sequence[Feedback]) -> None:
        for each, effect in zip(feedback, self._engine.learn(self._model, feedback), strict=True):
            if isinstance(effect, InputError):
                log.warning("skipped a mail", by=each.by, cause=str(effect))
            elif effect.outcome != "unchanged":
                layer = "personal" if each.recipient else "shared"
                log.info(effect.outcome, label=each.label, by=each.by, layer=layer, id=each.id.decode())


def _feedback(body: Body, label: str, by: bytes, recipient: bytes) -> Feedback:
    return Feedback(body.content.encode(), label, body, recipient, by=by.decode(errors="replace"), group=False)
