import json
import math

import numpy as np
import pytest
from sklearn.naive_bayes import CategoricalNB
from sklearn.preprocessing import OrdinalEncoder

import spamd
from spamd import Message, estimators
from spamd.estimators.base import Totals
from spamd.message.document import Document
from spamd.settings import ModelSettings, Settings
from tests.rig import FEEDBACK, MESSAGES, corpus

TEXTBOOK = """
[models.words]
estimator = "presence"
[models.table]
estimator = "categorical"
labels = ["1", "-1"]
"""
SPAM = ["send me your password", "send me your bank account number", "add $1000 to your account today"]
NORMAL = ["Hi, how are you?", "I am at home", "See you later"]


def filter_with(server, preload=True, **model):
    return spamd.Filter(Settings(server.url, models={"m": ModelSettings(**model)}), model="m", preload=preload)


def test_worked_values_of_presence_through_the_streams(server, start):
    start(TEXTBOOK)
    for model in ("words", "default"):
        for label, texts in (("spam", SPAM), ("normal", NORMAL)):
            for text in texts:
                assert server.ask(FEEDBACK, model=model, text=text, label=label)["outcome"] == "learned"
        assert server.ask(MESSAGES, model=model, text=SPAM[0])["label"] == "spam"
        assert server.ask(MESSAGES, model=model, text=NORMAL[1])["label"] == "normal"
    for text, probability, odds in ((SPAM[0], 72 / 73, 72), (NORMAL[1], 1 / 17, 1 / 16)):
        verdict = server.ask(MESSAGES, model="words", text=text)
        assert float(verdict["probability"]) == pytest.approx(probability, abs=1e-9)
        assert float(verdict["score"]) == pytest.approx(math.log(odds), abs=1e-9)
    assert server.client.hget("spamd:model:{default}:counts:spam", "password") == b"1"
    assert server.client.hget("spamd:model:{default}:counts:spam", "your") == b"3"


def test_worked_values_of_categorical_through_the_streams(server, start):
    start(TEXTBOOK)
    labels = [-1, -1, 1, 1, -1, -1, -1, 1, 1, 1, 1, 1, 1, 1, -1]
    for n, (x1, x2, y) in enumerate(zip("111112222233333", "SMMSSSMMLLLMMLL", labels, strict=True)):
        server.ask(FEEDBACK, model="table", id=n, label=y, features=json.dumps({"x1": int(x1), "x2": x2}))
    verdict = server.ask(MESSAGES, model="table", features='{"x2": "S", "x1": "2"}', explain=1)
    assert verdict["label"] == "-1"
    assert float(verdict["probability"]) == pytest.approx(28 / 43, abs=1e-9)
    assert json.loads(verdict["posteriors"]) == pytest.approx({"1": 15 / 43, "-1": 28 / 43})
    assert json.loads(server.ask(MESSAGES, model="table", features="{}", explain=1)["posteriors"]) == pytest.approx(
        {"1": 10 / 17, "-1": 7 / 17}
    )


def test_categorical_agrees_with_scikit_learn_on_mushrooms(server):
    rows, labels = zip(*corpus("mushroom"), strict=True)
    names, counts = np.unique(labels, return_counts=True)
    table = OrdinalEncoder().fit_transform([list(row.values()) for row in rows])
    expected = CategoricalNB(class_prior=(counts + 1) / (counts + 1).sum()).fit(table, labels).predict_proba(table)
    with filter_with(server, estimator="categorical", labels=tuple(names.tolist())) as ours:
        ours.learn_many((Message(features=row, id=str(n)), labels[n]) for n, row in enumerate(rows))
        found = [list(verdict.posteriors.values()) for verdict in ours.classify_many(rows, explain=True)]
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("preload", [True, False])
def test_a_forgotten_value_leaves_its_column(server, preload):
    with filter_with(server, preload, estimator="categorical") as table:
        table.learn_many([({"a": 1}, "spam"), ({"a": 2}, "normal"), ({"a": 2, "b": 1}, "normal")])
        before = table.classify({"a": 1})
        table.learn({"a": 3}, "spam")
        table.forget({"a": 3})
        assert table.classify({"a": 1}) == before == table.classify({"a": "1", "unknown": 5})


def test_a_value_belongs_to_its_column(server):
    with filter_with(server, estimator="categorical") as table:
        table.learn_many([({"a=b": "c", "x": "line\nbreak"}, "spam"), ({"a": "b=c", "x": "line"}, "normal")])
        assert [v.label for v in table.classify_many([{"a=b": "c"}, {"x": "line\nbreak"}, {"x": "line"}])] == [
            "spam",
            "spam",
            "normal",
        ]
        with pytest.raises(spamd.InputError, match="Send features"):
            table.classify("text")


@pytest.mark.parametrize("estimator", ["adaptive", "presence"])
def test_many_labels(server, estimator):
    texts = {"Sales": "price quote discount", "support": "crash error bug", "billing": "invoice refund card"}
    with filter_with(server, estimator=estimator, labels=tuple(texts)) as topics:
        topics.learn(texts["support"], "SUPPORT")
        waiting = topics.classify("crash")
        assert (waiting.label, waiting.score, waiting.unsure) == ("Sales", 0, True)
        topics.learn_many((text, label) for label, text in texts.items())
        for label, text in texts.items():
            verdict = topics.classify(text, explain=True)
            assert verdict.label == label
            assert verdict.probability == verdict.posteriors[label] == pytest.approx(1 / (1 + math.exp(-verdict.score)))


def test_a_tie_goes_to_normal(server):
    with filter_with(server, estimator="presence") as words:
        words.learn_many([("a", "spam"), ("b", "normal")])
        assert [(v.label, v.unsure) for v in words.classify_many(["c", "a b"])] == [("normal", True)] * 2


def test_threshold_moves_the_label_and_not_the_score(server):
    with filter_with(server, estimator="presence", threshold=0.9) as words:
        words.learn_many([("a", "spam"), ("b", "normal")])
        verdict = words.classify("a")
        assert (verdict.label, verdict.probability) == ("normal", pytest.approx(2 / 3))


def test_evidence_adds_up_to_the_score(taught):
    verdict = taught.classify("free prize", explain=True)
    assert sum(verdict.evidence.values()) == pytest.approx(verdict.score)
    assert list(verdict.evidence.values()) == sorted(verdict.evidence.values(), key=abs, reverse=True)


def test_features_beside_a_body_are_evidence(taught):
    taught.learn_many(
        (Message(f"hello {n}", features={"new_account": n % 2 == 0}), ("spam", "normal")[n % 2]) for n in range(40)
    )
    new, old = taught.classify_many([Message("hello", features={"new_account": each}) for each in (True, False)])
    assert new.score > old.score + 1


@pytest.mark.parametrize("preload", [True, False])
def test_a_count_spoilt_below_zero_counts_as_none(server, taught, preload):
    server.client.hset("spamd:model:{default}:counts:spam", "zorp", -5)
    with spamd.Filter(server.url, preload=preload) as fresh:
        assert fresh.classify("zorp").score == taught.classify("zorp").score


def test_evidence_does_not_depend_on_what_was_scored_before():
    random, used = np.random.default_rng(1), estimators.create(ModelSettings())
    features = used.features([Document("one two three four five six")])
    for examples in 9, 9, 9, 500, 500, 9:
        totals = Totals([examples, 7], [90 * examples, 80, 70, 60], [examples, 7], [0, 0], [0, 0], {})
        counts = random.choice([0, 1, 1024, 1025, 2**20 + 1], (len(features.keys), 4)).astype(np.int32)
        fresh = estimators.create(ModelSettings()).score(features, counts, totals)
        assert (used.score(features, counts, totals).evidence == fresh.evidence).all()
