"""How labels move verdicts, and when a verdict is sure."""

import random

import pytest
from sklearn.metrics import roc_auc_score

from spamd import Message, sample
from tests.rig import corpus


def test_spam_alone_makes_nothing_spam(spam_filter):
    spam_filter.learn_many([pair for pair in sample.examples() if pair[1] == "spam"][:10])
    verdict = spam_filter.classify("lunch at noon?")
    assert (verdict.label, verdict.unsure) == ("normal", True)


def test_a_short_message_is_learnt(taught):
    assert taught.learn("dm 4 crypto", "spam") == "learned"
    assert taught.classify("dm 4 crypto").label == "spam"


def test_relabelling_and_forgetting_leave_every_count_as_it_was(server, taught):
    before, message = server.counts(), Message("see you for a free lunch, zorp", id="x")
    outcomes = [taught.learn(message, label) for label in ("spam", "normal", "normal", "spam")]
    assert [*outcomes, taught.forget(message)] == ["learned", "relabelled", "unchanged", "relabelled", "forgotten"]
    assert server.counts() == before


def test_a_correction_of_a_sure_verdict_is_taken_at_once(taught):
    text = "Thanks, I think that fix worked for me"
    before = taught.classify(text)
    taught.learn(text, "spam")
    assert (before.label, before.unsure, taught.classify(text).label) == ("normal", False, "spam")


def test_chinese_generalises_across_word_order(spam_filter):
    spam_filter.learn_many([("免费领取现金红包", "spam"), ("今晚一起吃饭吗", "normal")])
    assert spam_filter.classify("现金红包免费送").label == "spam"


def test_rehearsal_keeps_the_counts_exact(server, spam_filter):
    chance = random.Random(1)
    examples = [
        (Message(" ".join(f"w{chance.randrange(50) + offset}" for _ in range(8)), id=f"{label}{n}"), label)
        for label, offset in (("spam", 0), ("normal", 20))
        for n in range(150)
    ]
    spam_filter.learn_many(examples[:150])
    unrehearsed = server.counts()
    spam_filter.learn_many(examples[150:])
    assert server.counts()["surprise:spam"] != unrehearsed["surprise:spam"]
    assert server.counts()["counts:spam"] == unrehearsed["counts:spam"]
    for message, _ in examples:
        spam_filter.forget(message)
    assert server.counts() == {}


@pytest.mark.parametrize("name", ["sms", "youtube", "zh-sms"])
def test_ten_examples_make_almost_no_normal_message_sure_spam(server, spam_filter, name):
    pairs, chance, wrong = corpus(name, 2000), random.Random(2), []
    by_label = {label: [pair for pair in pairs if pair[1] == label] for label in ("spam", "normal")}
    for spam in (2, 5, 8) * 3:
        server.client.flushall()
        spam_filter.learn_many(chance.sample(by_label["spam"], spam) + chance.sample(by_label["normal"], 10 - spam))
        wrong += [verdict.is_sure_spam for verdict in spam_filter.classify_many(text for text, _ in by_label["normal"])]
    assert sum(wrong) <= 0.002 * len(wrong)


@pytest.mark.parametrize("first", ["spam", "normal"])
def test_one_label_after_the_other_trains_about_as_well_as_a_mix(server, spam_filter, first):
    pairs, errors = corpus("zh-sms"), []
    for examples in (pairs[:5000], sorted(pairs[:5000], key=lambda pair: pair[1] != first)):
        server.client.flushall()
        spam_filter.learn_many(examples)
        scores = [verdict.score for verdict in spam_filter.classify_many(text for text, _ in pairs[5000:])]
        errors.append(1 - roc_auc_score([label == "spam" for _, label in pairs[5000:]], scores))
    assert errors[1] < 1.25 * errors[0]
