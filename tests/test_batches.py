"""Bulk work, of which a second thread does a part."""

import sqlite3
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spamd
from spamd import Message, limits, sample
from spamd.batches import ahead
from spamd.compiled import compiled_nogil
from spamd.engine import classify
from spamd.engine.rebuild import check
from tests.rig import FEEDBACK, REJECTS, wait_for
from tests.test_interpreted import python
from tests.test_packed import BASE, lessons
from tests.test_properties import assert_copy_equals_redis


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(classify, "_CHUNK_CHARACTERS", 1500)
    monkeypatch.setattr(limits, "BATCH_ENTRIES", 3)


@given(st.lists(st.integers(), max_size=6))
def test_ahead_is_a_map_that_leaves_no_thread(numbers):
    before = set(threading.enumerate())
    assert [*ahead(str, numbers)] == [(str(each), n + 1 < len(numbers)) for n, each in enumerate(numbers)]
    wait_for(lambda: set(threading.enumerate()) <= before)


def test_one_batch_needs_no_thread():
    assert [*ahead(lambda _: threading.get_ident(), [0])] == [(threading.get_ident(), False)]


def test_ahead_works_after_the_main_thread_has_returned():
    code = """
import atexit, threading
def work():
    from spamd.batches import ahead
    print(*[result for result, _ in ahead(str, range(3))])
threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()
atexit.register(work)
"""
    assert python(code).stdout == "0 1 2\n" * 2


@compiled_nogil
def _zeros(size):
    return np.zeros(size, np.uint8)


def test_a_loop_without_the_gil_can_run_out_of_memory():
    results = ahead(_zeros, [2, 2**60, 3])
    assert next(results)[0].tolist() == [0, 0]
    with pytest.raises(MemoryError):
        next(results)


def test_many_verdicts_are_those_of_each_message_alone(taught, small_batches):
    taught.learn(Message("see you at lunch", recipient="ann"), "spam")
    messages = []
    for n, (text, _) in enumerate([*sample.examples()][:60]):
        mail = b"From: a@b.example\nSubject: hello\n\n" + text.encode()
        own = [text, mail, Message(text, id=f"m{n}"), Message(f"{text} lunch", recipient="ann"), {"size": n}]
        messages.append(own[n % len(own)])
    for explain in (False, True):
        assert taught.classify_many(messages, explain=explain) == [
            taught.classify(each, explain=explain) for each in messages
        ]


def test_messages_may_come_from_a_cursor_and_from_code_that_uses_the_filter(spam_filter, small_batches):
    database = sqlite3.connect(":memory:")
    database.execute("create table comments (text, label)")
    database.executemany("insert into comments values (?, ?)", [(each.text, label) for each, label in lessons(60)])
    assert spam_filter.learn_many(database.execute("select * from comments")) == ["learned"] * 60
    texts = (text for text, _ in database.execute("select * from comments") if spam_filter.classify(text))
    assert len(spam_filter.classify_many(texts)) == 60
    database.close()


def test_features_made_for_a_model_that_was_replaced_meanwhile_are_not_used(server, taught, small_batches):
    def texts():
        yield from ["free prize " * 150] * 4
        server.client.flushall()
        with spamd.Filter(server.url) as other:
            other.learn_many([("free prize", "normal"), ("lunch", "spam")])
        yield from ["free prize " * 150] * 2

    verdicts = taught.classify_many(texts())
    assert verdicts[0].label == "spam"
    assert verdicts[3:] == [taught.classify("free prize " * 150)] * 3
    assert verdicts[-1].score < 0


def test_learning_stops_at_the_batch_with_a_bad_message(server, spam_filter, small_batches):
    pairs = lessons(60)
    with pytest.raises(spamd.InputError, match="names no message"):
        spam_filter.learn_many([*pairs[:30], (Message(), "spam"), *pairs[30:]])
    assert spam_filter.learn_many(pairs) == ["unchanged"] * 24 + ["learned"] * 36
    assert_copy_equals_redis(spam_filter._engine.model("default"), server)


@pytest.mark.parametrize("pair", [("alone",), None, ("a", "spam", "more")])
def test_what_is_no_pair_is_refused(spam_filter, pair):
    with pytest.raises(spamd.InputError, match="takes pairs"):
        spam_filter.learn_many([pair])


def test_an_interrupt_within_a_compiled_loop_stays_an_interrupt(taught, cli, stack):
    def interrupt(frame, *_):
        if frame.f_code.co_name == "_numba_unpickle" and frame.f_back.f_code.co_name == "<lambda>":
            raise KeyboardInterrupt  # where a loop returns its arrays

    stack.callback(sys.setprofile, None)
    for call in (lambda: taught.classify("hello"), lambda: taught.learn("hello", "spam")):
        sys.setprofile(interrupt)
        with pytest.raises(KeyboardInterrupt):
            call()
    sys.setprofile(interrupt)
    assert "Interrupted." in cli("rebuild", code=130).output


def test_a_backlog_of_mails_is_learnt_in_order_and_answered_once(server, spam_filter, start):
    entries, expected = [], []
    for n in range(40):
        mail = b"Subject: number %d\n\n%s" % (n, b"-" * 100_000)
        entries += [{"id": f"m{n}", "mail": mail, "label": "spam"}, {"mail": mail}]
        entries.append({"id": f"m{n // 2}", "label": "normal"})
        expected += ["learned", None, "unchanged" if n % 2 else "relabelled"]
    server.add_many(FEEDBACK, [each | {"reply": "all"} for each in entries])
    start(workers=2)
    server.drain()
    assert [each.get("outcome") for each in server.entries("spamd:reply:all")] == expected
    assert server.client.xlen(REJECTS) == 40
    assert server.client.hlen(f"{BASE}examples") == 40
    assert check(spam_filter._database.model("default")) == []
    wait_for(lambda: not server.client.exists(spam_filter._database.partitions.all[0].keys.lease), seconds=5)
