"""A verdict in sentences that its message's author or recipient can read, with parts that add up to the score."""

from collections import defaultdict

from msgspec import Struct

from spamd.engine.explain import feature_weights
from spamd.engine.model import Model
from spamd.features.keys import FAMILY, PLACE
from spamd.features.tokenizer import AUTHOR, FIRST_DISGUISE, MAIL_WORDS, SUBJECT_PAIRS, SUBJECT_WORDS
from spamd.message.document import Document
from spamd.results import Verdict
from spamd.settings import SPAM
from spamd.text.words import cut

_QUOTED, _LEAST = 3, 0.05
_DISGUISES = {
    "invisible": "It has invisible characters",
    "styled": "It is written in decorative letters",
    "marks": "Its letters are covered with marks",
    "look-alike": "It has letters that only look like ordinary ones",
    "spaced": "Its words are spaced out",
    "reversed": "Its text is stored backwards",
    "hidden": "It has text that a reader cannot see",
    "link": "A link shows one address and goes to another",
    "sender": "The sender's name shows another address",
    "attachment": "An attachment's name hides its real type",
}
_RULES = {"author": "the author {}", "domain": "the domain {}", "phrase": "a phrase in it"}


class Part(Struct):
    text: str
    score: float


class Why(Struct):
    summary: str
    parts: list[Part]
    """The largest first."""
    score: float
    text: str
    """All of it, to copy."""


def why(model: Model, document: Document, verdict: Verdict, *, is_personal: bool) -> Why:
    """``verdict`` is today's on this document."""
    about = SPAM if model.estimator.spam >= 0 else verdict.label
    summary, score = _summary(model, document, verdict, about), round(verdict.score, 1)
    if verdict.reason == "rule":
        parts = [Part("The rule decides alone", score)]
    else:
        sums = _sums(model, document, about)
        rest = verdict.score - sum(sums.values())
        sums["The recipient's own labels" if is_personal else "Everything else"] += rest
        ranked = sorted(sums.items(), key=lambda pair: -abs(pair[1]))
        parts = [Part(text, round(value, 1)) for text, value in ranked if abs(value) >= _LEAST]
        if not parts:
            parts = [Part("Nothing in it is known to speak either way", 0.0)]
        parts[0].score = round(score - sum(each.score for each in parts[1:]), 1)  # so that the rounded ones add up too
    lines = [f"{each.score:+z5.1f}  {each.text}" for each in parts]
    return Why(
        summary, parts, score, "\n".join([summary, *lines, f"{score:+z5.1f}  In all. Above 0 speaks for {about}."])
    )


def _summary(model: Model, document: Document, verdict: Verdict, about: str) -> str:
    if verdict.reason == "rule":
        rule = model.rules.deciding([document], cut([document.text, document.subject], 2, 2))[0]
        does = "blocks" if rule.action == "block" else "allows"
        return f"This message counts as {verdict.label}, because a rule {does} {_RULES[rule.kind].format(rule.value)}."
    if not all(model.totals.examples):
        return "The filter cannot judge this message, since it has not been shown examples of each kind yet."
    if not verdict.unsure:
        return f"The filter is sure that this message is {verdict.label}, from what people have labelled before."
    if verdict.reason == "flood":
        cause = "many messages like it came in a short time"
    elif verdict.reason == "reply":
        cause = "it answers a mail that was sent from here"
    elif document.is_cut and verdict.label != SPAM:
        cause = "it is too long or involved to be read whole"
    elif verdict.label != about and verdict.score < -3:
        cause = "a passage in it, or its author's earlier messages, look like spam"
    else:
        cause = "the evidence is not enough to act on"
    looks = "like spam" if verdict.label == SPAM else verdict.label
    return f"This message looks {looks}, but a person should look at it, because {cause}."


def _sums(model: Model, document: Document, about: str) -> dict[str, float]:
    """By sentence."""
    estimator = model.estimator
    features = estimator.features([document])
    scores = estimator.score(features, model.counts(features), model.totals)
    weights, names = feature_weights(estimator, features, scores, 0).tolist(), features.names(features.of_message(0))
    sums, words = defaultdict[str, float](float), dict[bool, list[tuple[float, str]]]({True: [], False: []})
    for name, weight, (family, place) in zip(names, weights, features.spans[:, [FAMILY, PLACE]].tolist(), strict=True):
        prefix = features.families.prefixes[family]
        if not estimator.weighs or family <= SUBJECT_PAIRS or (place >= 0 and prefix in ("prefix:", "part:")):
            is_whole = not estimator.weighs or (family in (0, SUBJECT_WORDS) and name[-1].isalpha())
            words[weight > 0].append((weight, name.removeprefix(prefix) if is_whole else ""))
        else:
            sums[_sentence(name, prefix, family)] += weight
    for speaks_for, found in words.items():
        strongest = [word for _, word in sorted(found, key=lambda pair: -abs(pair[0])) if word]
        quoted = ", ".join(f"“{word}”" for word in list(dict.fromkeys(strongest))[:_QUOTED])
        kind = f"that are {'more' if speaks_for else 'less'} common in {about}"
        sums[f"{'Values' if estimator.counts_values else 'Words'} {kind}{', such as ' if quoted else ''}{quoted}"] += (
            sum(w for w, _ in found)
        )
    return sums


def _sentence(name: str, prefix: str, family: int) -> str:
    if family in (MAIL_WORDS, MAIL_WORDS + 1):
        return "Who sent it, by what route, and how the mail is built"
    if family >= AUTHOR:
        return (
            "How its author's earlier messages were labelled"
            if prefix == "author:"
            else "A person's label on this or a like message"
        )
    if family >= FIRST_DISGUISE:
        return _DISGUISES[prefix.removeprefix("disguise:")]
    if prefix:
        return "Its length and form, such as capitals and numbers"
    if name.startswith("auth:"):
        return "Whether its sender is who they claim to be"
    return (
        "Where its links go" if name.startswith("link:") and "=" not in name else "The details that were sent with it"
    )
