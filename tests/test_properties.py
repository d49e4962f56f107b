"""The invariants, on generated input."""

import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spamd
from spamd import Message
from spamd.engine.engine import Engine
from spamd.engine.rebuild import check
from spamd.estimators.table import Table
from spamd.features.keys import BOTH, FAMILY, keys_of
from spamd.features.tokenizer import tokenize
from spamd.settings import Settings
from spamd.store.body import Body
from spamd.store.database import Database
from spamd.store.model.counts import StoredCounts
from spamd.store.model.examples import unpack

words = st.sampled_from(
    ["win", "FREE", "lunch", "£5", "红包", "pr\u2062ize", "саsh", "a b c d", "e\u0301", "!", "\n", "\ud800"]
)
texts = st.lists(words, max_size=8).map(" ".join) | st.text(st.characters(), max_size=30)
mails = st.builds(
    lambda *parts: "Subject: {}\nFrom: {}\n\n{}".format(*parts).encode(errors="replace"), texts, texts, texts
)
messages = texts | mails | st.dictionaries(texts, texts | st.integers(), max_size=3)
steps = st.lists(st.tuples(st.sampled_from("abcd"), messages, st.sampled_from(["spam", "normal", None])), max_size=12)


def with_id(body, identity):
    kind = {str: "text", bytes: "mail", dict: "features"}[type(body)]
    return Message(id=identity, **{kind: body})


def plain_counts(examples):
    counts = {}
    for message, label in examples:
        features = tokenize([unpack(Body.of(message).packed)])
        plain = np.flatnonzero(features.families.counting[features.spans[:, FAMILY]] == BOTH).astype(np.int32)
        counts.setdefault(f"counts:{label}", Counter()).update(features.names(plain))
    return counts


def assert_copy_equals_redis(model, server):
    model.refresh()
    stored, packed = server.counts(), server.packed()
    for number, column in enumerate(model.stored.columns):
        named = stored.get(column, {}) if column.startswith("counts") else {}
        counts = dict(zip(keys_of(list(named), model.estimator.salt).tolist(), named.values(), strict=True))
        counts |= packed.get(column.replace("counts", "derived"), {})
        assert model._table.look_up(np.array(list(counts), np.uint64))[:, number].tolist() == list(counts.values())
        assert model._table.counts[:, number].sum() == sum(counts.values()) == model.totals.columns[number]


@given(steps, st.booleans())
def test_counts_are_those_of_the_surviving_examples(server, spam_filter, steps, at_once):
    server.client.flushall()
    lessons = [(with_id(body, identity), label) for identity, body, label in steps]
    for batch in [lessons] if at_once else [[lesson] for lesson in lessons]:
        spam_filter._teach(batch)
    surviving = [(message, label) for message, label in {each[0].id: each for each in lessons}.values() if label]
    words = {name: each for name, each in server.counts().items() if name.startswith("counts")}
    assert words == {name: each for name, each in plain_counts(surviving).items() if each}
    assert check(spam_filter._database.model("default")) == []
    for message, _ in surviving:
        assert spam_filter.forget(Message(id=message.id)) == "forgotten"
    assert server.counts() == {}
    assert not [field for field in server.client.hkeys("spamd:model:{default}:meta") if b":" in field]


@given(st.lists(messages, min_size=1, max_size=8))
def test_a_message_scores_the_same_alone_in_any_batch_and_without_a_copy(server, taught, batch):
    with spamd.Filter(server.url, preload=False) as fetching:
        together = taught.classify_many(batch, explain=True)
        assert together == [taught.classify(message, explain=True) for message in batch]
        assert together == fetching.classify_many(batch, explain=True)


@given(steps, st.lists(st.booleans(), min_size=12, max_size=12))
def test_two_copies_equal_redis(server, steps, turns):
    server.client.flushall()
    with spamd.Filter(server.url) as first, spamd.Filter(server.url) as second:
        for (identity, body, label), turn in zip(steps, turns, strict=False):
            (first if turn else second)._teach([(with_id(body, identity), label)])
        for each in (first, second):
            assert_copy_equals_redis(each._engine.model("default"), server)


def test_a_copy_loaded_while_others_write_equals_redis(server, spam_filter, monkeypatch):
    def message(n):
        return Message(" ".join(f"w{n}x{k}" for k in range(200)), id=str(n))

    spam_filter.learn_many((message(n), ("spam", "normal")[n % 2]) for n in range(120))
    follow, turn = StoredCounts.follow, iter(range(10**6))

    def follow_between_writes(store, position, column=None, cursor=0):
        if column is not None and store._redis is not spam_filter._database.redis:
            n = next(turn)
            spam_filter.forget(Message(id=str(n + 1)))
            spam_filter.learn(message(n), "spam")
        return follow(store, position, column, cursor)

    monkeypatch.setattr(StoredCounts, "follow", follow_between_writes)
    model = Engine(Database(Settings(server.url))).model("default")
    assert next(turn) > 3
    assert_copy_equals_redis(model, server)


@pytest.mark.parametrize("mishap", ["log lost", "flushed"])
def test_a_copy_that_loses_the_log_loads_again(server, taught, mishap):
    model = taught._engine.model("default")
    with spamd.Filter(server.url) as other:
        other.learn("one more", "spam")
        server.client.delete("spamd:model:{default}:log") if mishap == "log lost" else server.client.flushall()
        other.learn("and another", "normal")
    assert_copy_equals_redis(model, server)


def test_learners_that_race_on_the_same_ids_stay_exact(server):
    def churn(label):
        with spamd.Filter(server.url) as own:
            for n in range(150):
                own.learn(Message(f"{label} number {n}", id=str(n % 5)), label)

    threads = [threading.Thread(target=churn, args=(label,)) for label in ("spam", "normal")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with spamd.Filter(server.url) as last:
        assert [last.forget(Message(id=str(n))) for n in range(5)] == ["forgotten"] * 5
    assert server.counts() == {}


def test_the_table_finds_many_keys_at_once():
    keys, table = np.random.default_rng(1).integers(0, 2**64, 5000, np.uint64), Table(3)
    rows, expected = table.insert(keys[::2].copy()), np.zeros((len(keys), 6), np.int32)
    table.counts[rows] = expected[::2] = np.arange(6 * len(rows)).reshape(-1, 6)
    assert (table.look_up(keys) == expected).all()


@given(st.lists(st.lists(st.integers(0, 300), max_size=80), max_size=6))
def test_the_table_is_a_dict(batches):
    table, expected = Table(1), {}
    for batch in batches:
        keys = np.array(batch, np.uint64) << np.uint64(29)  # nearly all in a few buckets
        rows = table.insert(keys)
        table.counts[rows, 0] = [key % 3 for key in batch]
        expected |= {key: key % 3 for key in batch}
        table.sweep()
        found = table.look_up(np.arange(301, dtype=np.uint64) << np.uint64(29))
        assert found[:, 0].tolist() == [expected.get(key, 0) for key in range(301)]
        assert len(table) == sum(map(bool, expected.values()))
