"""Wrong labels, corrections, waves and numbers."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.accuracy import OTHER, WAVES, misranked, named, sure_spam, wave
from spamd import Message
from spamd.features.fingerprint import HASHES
from spamd.features.tokenizer import tokenize
from spamd.message.document import read
from tests.rig import FEEDBACK, corpus

LETTER = "Hello all, the garden club meets on Tuesday at the old library, please bring your own gloves and seeds"


@pytest.fixture(scope="module")
def sms():
    pairs = named(corpus("sms"))
    return pairs[:2800], pairs[2800:]


def verdicts(spam_filter, pairs):
    return spam_filter.classify_many(message for message, _ in pairs)


def fingerprint(text, salt=""):
    features = tokenize([read(text)], salt)
    return features.names(features.of_message(0)[-HASHES:])


def test_a_fingerprint_is_the_same_everywhere_and_shared_by_near_duplicates():
    own = fingerprint(LETTER)
    code = "from tests.test_teaching import *; print(*fingerprint(LETTER, 'another salt'))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split() == own
    )
    assert fingerprint(LETTER.upper().replace(",", " 42 !"))[1:] == own[1:]
    assert 2 <= len(set(fingerprint(LETTER.replace("Tuesday", "Friday"))) & set(own)) < HASHES
    assert not set(fingerprint("Please bring all of the old seeds to your own club on the day")) & set(own)


def test_a_few_wrong_labels_do_little_harm_and_are_listed(server, spam_filter, cli, sms):
    first, second = sms
    spam_filter.learn_many(first)
    clean, chance = misranked(verdicts(spam_filter, second), second), random.Random(1)
    server.client.flushall()
    flipped = {message.id for message, _ in first if chance.random() < 0.03}
    spam_filter.learn_many((message, OTHER[label] if message.id in flipped else label) for message, label in first)
    found = verdicts(spam_filter, second)
    assert misranked(found, second) < 3 * clean
    assert sure_spam(found, second, "normal") <= 0.3
    listed = [json.loads(line) for line in cli("doubts", "--json").stdout.splitlines()]
    assert len(flipped & {each["id"] for each in listed[: 2 * len(flipped)]}) >= 0.8 * len(flipped)
    assert [each["support"] for each in listed] == sorted(each["support"] for each in listed)
    assert cli("doubts", "--limit", 1).stdout.count("looks") == 1


@pytest.mark.parametrize("only", ["spam", "normal"])
def test_a_run_of_hostile_labels_does_little_harm(spam_filter, sms, only):
    first, second = sms
    spam_filter.learn_many(first)
    rest = second[600:]
    before = misranked(verdicts(spam_filter, rest), rest)
    for message, _ in [pair for pair in second[:600] if pair[1] == only][:60]:
        spam_filter.learn(message, OTHER[only])
    after = verdicts(spam_filter, rest)
    assert misranked(after, rest) < 3 * before
    assert sure_spam(after, rest, "normal") <= 0.3


@pytest.mark.parametrize("label", ["spam", "normal"])
def test_a_correction_decides_at_once_for_its_message_and_near_duplicates(spam_filter, sms, label):
    first, second = sms
    spam_filter.learn_many(first)
    texts = [message.text for message, own in second if own != label and len(message.text.split()) > 20][:25]
    for text in texts:
        spam_filter.learn(text, label)
        same, near = spam_filter.classify_many([text, f"{text} ok"], explain=True)
        assert (same.label, near.label) == (label, label), text
        spam_filter.forget(text)


def test_the_latest_correction_of_a_message_holds(taught):
    for n, label in enumerate(["spam", "normal"] * 5):
        taught.learn(Message(LETTER, id=str(n)), label)
        assert taught.classify(LETTER).label == label


@pytest.mark.parametrize("template", WAVES, ids=["money", "coach", "meeting"])
@pytest.mark.parametrize("by_stream", [False, True])
def test_three_labels_stop_a_wave_and_all_the_rest_cost_little(server, spam_filter, start, sms, template, by_stream):
    (first, second), members = sms, wave(template, 2200, random.Random(1))
    spam_filter.learn_many(first)
    before = sure_spam(verdicts(spam_filter, second), second, "spam")
    if by_stream:
        server.add_many(FEEDBACK, [{"id": each.id, "text": each.text, "label": "spam"} for each, _ in members[:2000]])
        start()
        server.drain()
    else:
        for message, label in members[:3]:
            spam_filter.learn(message, label)
    assert sure_spam(verdicts(spam_filter, members[2000:]), members[2000:], "spam") >= 95
    spam_filter.learn_many(members[:2000])
    after = verdicts(spam_filter, second)
    assert sure_spam(after, second, "spam") >= before - 3
    assert sure_spam(after, second, "normal") <= 0.3


def test_only_the_first_few_near_duplicates_are_counted_and_each_can_be_forgotten(server, taught, cli):
    before, members = server.counts(), [Message(f"{LETTER} zorp {n}", id=str(n)) for n in range(50)]
    taught.learn_many((each, "spam") for each in members)
    assert server.counts()["counts:spam"]["zorp"] == 3
    cli("check")
    assert {taught.forget(each) for each in members} == {"forgotten"}
    assert server.counts() == before


@pytest.mark.parametrize("text", [None, "hello", LETTER])
def test_a_number_says_something_about_its_neighbours(spam_filter, text):
    ages = {"spam": [0, 1, 2, 4, 6, 8], "normal": [90, 200, 365, 700, 1500, 3000]}
    for n in range(6):
        for label, own in ages.items():
            spam_filter.learn(Message(text, features={"age": own[n]}), label)
    young, old = (
        spam_filter.classify_many(Message(text, features={"age": age}) for age in unseen)
        for unseen in ([3, "5", 8.5, 9], [100, 400, "1000", 2500])
    )
    assert np.min([each.score for each in young]) > 0 > np.max([each.score for each in old])


def test_three_labels_stop_a_wave_of_mail_that_looks_normal(spam_filter):
    pairs, chance = named(corpus("sa", 1500)), random.Random(1)
    spam_filter.learn_many(pairs)
    body = " ".join([LETTER, *WAVES[1:], "Thanks, and sorry that this patch for the list took me so long."])
    head = "From: {0}@example.org\nSubject: Re: meeting {0}\n\n"
    mails = [(head.format(chance.randrange(999)) + each.text).encode() for each, _ in wave(body, 103, chance)]
    assert {each.label for each in spam_filter.classify_many(mails)} == {"normal"}
    for mail in mails[:3]:
        spam_filter.learn(mail, "spam")
    assert sum(each.is_sure_spam for each in spam_filter.classify_many(mails[3:])) >= 95
