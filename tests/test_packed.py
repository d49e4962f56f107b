"""The counts that go by key: appended, merged into pages, and read while that happens."""

import itertools
import random
import struct
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spamd
from spamd import Message
from spamd.compiled.interpreted import Interpreted
from spamd.engine import packed
from spamd.engine.configure import store_settings
from spamd.engine.model import Model
from spamd.engine.rebuild import check, rebuild
from spamd.features.keys import keys_of
from spamd.features.tokenizer import tokenize
from spamd.features.version import VERSION
from spamd.message.document import read
from spamd.settings import ModelSettings
from spamd.store.model.packed import PackedCounts
from spamd.store.model.store import ModelStore
from tests.rig import wait_for
from tests.test_properties import assert_copy_equals_redis

BASE, ANN = "spamd:model:{default}:", "spamd:user:{default:ann}:"
keys = st.sampled_from([0, 1, 2**32, 2**63, 2**64 - 1, 0x9E3779B97F4A7C15])
records = st.lists(st.tuples(keys, st.sampled_from([0, 3, 255]), st.integers(-5, 9)), max_size=20)


def lessons(count, recipient=None, seed=0):
    chance = random.Random(seed)
    texts = (" ".join(f"w{chance.randrange(900)}ord" for _ in range(12)) for _ in range(count))
    return [(Message(text, recipient=recipient), chance.choice(["spam", "normal"])) for text in texts]


def verdicts(url, messages, **options):
    with spamd.Filter(url, **options) as fresh:
        return fresh.classify_many(messages)


def test_stored_keys_never_change():
    """If they must, that needs a new VERSION."""
    assert keys_of(["prefix:free", "免费"], "salt").tolist() == [14274518895402220239, 13557547229228476196]
    features = tokenize([read("free 免费 12ab")], "salt")
    every = features.of_message(0)
    assert features.unsalted(every).tolist() == keys_of(features.names(every), "").tolist()


@given(st.lists(st.tuples(records, st.lists(keys, max_size=8)), min_size=1, max_size=4))
def test_a_count_is_the_sum_of_its_records_in_its_own_part(parts):
    blobs = [b"".join(struct.pack("<QBh", *each) for each in own) for own, _ in parts]
    bounds = np.cumsum([0, *(len(asked) for _, asked in parts)], dtype=np.int32)
    found = packed.sums(blobs, np.array([key for _, asked in parts for key in asked], np.uint64), bounds, 4)
    assert found.tolist() == [
        [max(sum(each[2] for each in own if each[:2] == (key, column)), 0) for column in range(4)]
        for own, asked in parts
        for key in asked
    ]


@given(st.lists(st.sampled_from([1, -3, 32767, 32768, -32768, 65534, -65535, 10**7]), max_size=6))
def test_a_large_amount_takes_several_records(amounts):
    own = np.arange(len(amounts), dtype=np.uint64)
    split = packed.records_of(own, np.ones(len(own), np.int32), np.array(amounts, np.int32))
    assert [int(split["amount"][split["key"] == key].sum()) for key in own] == amounts
    assert len(split) == sum(-(-abs(each) // 32767) for each in amounts)


@pytest.mark.parametrize("recipient", [None, "ann"])
def test_merging_changes_no_count_and_no_verdict(server, taught, monkeypatch, recipient):
    monkeypatch.setattr(packed, "_BYTES_AT_A_TIME", 8192)
    store, base = taught._database.model("default", (recipient or "").encode()), ANN if recipient else BASE
    probes = [message for message, _ in lessons(20, recipient)]
    for seed in range(4):
        taught.learn_many(lessons(3 ** (seed + 2), recipient, seed))
        before = server.packed(base), taught.classify_many(probes)
        assert verdicts(server.url, probes, preload=False) == before[1]
        assert packed.merge(store)
        assert (server.packed(base), verdicts(server.url, probes)) == before
    packing = store.state().packing
    assert (packing.recent_bytes, packing.page_bytes) == (0, 11 * sum(map(len, before[0].values())))
    assert packing.pages > 8
    assert check(store, ModelSettings()) == []


def test_labels_that_come_during_a_merge_are_kept_and_a_second_merger_gives_way(server, taught, monkeypatch):
    monkeypatch.setattr(packed, "_BYTES_AT_A_TIME", 8192)
    store, more, seconds = taught._database.model("default"), iter(lessons(200, seed=1)), Counter()
    taught.learn_many(lessons(100))
    packed.merge(store)
    taught.learn(*next(more))

    def meanwhile():
        if server.client.hexists(f"{BASE}meta", "merged_by"):
            taught.learn_many([next(more) for _ in range(5)])
            seconds[packed.merge(store)] += 1

    assert packed.merge(store, meanwhile)
    assert (list(seconds), store.state().packing.chunks > 1, check(store)) == ([False], True, [])


def test_a_merge_of_records_that_a_failover_lost_is_refused(server, taught, monkeypatch):
    store, replace = taught._database.model("default"), PackedCounts.replace
    packed.merge(store)
    taught.learn("kept", "spam")
    replica = {key: server.client.dump(key) for key in server.client.keys(f"{BASE}*")}
    taught.learn("lost", "spam")

    def after_a_failover(*arguments):
        for key, value in replica.items():
            server.client.restore(key, 0, value, replace=True)
        with spamd.Filter(server.url) as other:
            other.learn("another label, with more records than the lost one", "normal")
        return replace(*arguments)

    monkeypatch.setattr(PackedCounts, "replace", after_a_failover)
    assert (packed.merge(store), check(store)) == (False, [])


@pytest.mark.parametrize("preload", [True, False])
def test_a_reader_whose_pages_are_replaced_reads_again(server, taught, monkeypatch, preload):
    taught.learn_many(lessons(100))
    store, pages, turns = taught._database.model("default"), PackedCounts.pages, [1]
    packed.merge(store)
    taught.learn("w1ord w2ord", "spam")

    def merged_first(*arguments):
        if turns and turns.pop():
            assert packed.merge(store)
        return pages(*arguments)

    monkeypatch.setattr(PackedCounts, "pages", merged_first)
    assert verdicts(server.url, ["w1ord w2ord"], preload=preload) == taught.classify_many(["w1ord w2ord"])
    assert not turns


def test_counts_keep_their_labels_when_the_settings_reorder_them(server, taught):
    taught.learn_many(lessons(5, "ann") + lessons(100, "bob"))
    probes = [each for who in (None, "ann", "bob") for each, _ in lessons(3, who)]
    before = [each.score for each in taught.classify_many(probes)]
    store_settings(taught._database, {"default": (swapped := ModelSettings(labels=("normal", "spam")))}, overwrite=True)
    for preload in True, False:
        assert [each.score for each in verdicts(server.url, probes, preload=preload)] == pytest.approx(before)
    taught.learn_many(lessons(30, seed=2) + lessons(3, "ann", seed=2))
    assert [check(taught._database.model("default", who), swapped) for who in (b"", b"ann")] == [[], []]


def test_no_key_of_an_erased_message_or_a_forgotten_personal_one_stays(server, taught, cli):
    taught.learn_many([(Message("quuxitis", id="x", recipient=who), "spam") for who in (None, "ann")])
    taught.learn(Message("something else", recipient="ann"), "spam")
    salts = server.client.hget(f"{BASE}meta", "salt").decode(), ""
    wanted = [keys_of(["first:quuxitis"], salt).astype("<u8").tobytes() for salt in salts]

    def stored():
        pairs = zip(wanted, (BASE, ANN), strict=True)
        return [key in b"".join(server.client.hvals(f"{base}packed")) for key, base in pairs]

    assert stored() == [True, True]
    taught.forget(Message(id="x", recipient="ann"))
    assert stored() == [True, False]
    cli("erase", "--id", "x", "--yes")
    assert stored() == [False, False]


def test_a_repeat_within_a_bulk_counts_once_and_another_label_replaces_it(server, taught):
    given = [("zorp", "spam"), ("blip", "normal"), ("zorp", "spam"), ("blip", "spam"), ("blip", "spam"), ("a", "spam")]
    assert taught.learn_many(given) == ["learned", "learned", "unchanged", "relabelled", "unchanged", "learned"]
    counts = server.counts()
    assert (counts["counts:spam"]["zorp"], counts["counts:spam"]["blip"], "blip" in counts["counts:normal"]) == (
        1,
        1,
        0,
    )


@pytest.mark.parametrize("same_id", [False, True])
def test_a_copy_takes_back_a_step_when_another_process_commits_first(server, taught, monkeypatch, same_id):
    bulk = [(Message(message.text, id=str(n)), label) for n, (message, label) in enumerate(lessons(60))]
    send, turns = ModelStore.send_commit, itertools.count()
    with spamd.Filter(server.url) as other:

        def overtaken(store, seen, labels, salt, changes, *more):
            if store.redis is taught._database.redis and (turn := next(turns)) % 3 == 1:
                other.learn(Message(f"between {turn}", id=changes[0].id.decode() if same_id else None), "spam")
            return send(store, seen, labels, salt, changes, *more)

        monkeypatch.setattr(ModelStore, "send_commit", overtaken)
        assert len(taught.learn_many(bulk)) == 60
    assert next(turns) > 4
    assert check(taught._database.model("default")) == []
    assert_copy_equals_redis(taught._engine.model("default"), server)


def test_a_worker_packs_the_counts_of_format_1(server, taught, start):
    before = server.counts()
    server.client.delete(f"{BASE}packed")
    server.client.hset(f"{BASE}surprise:spam", "free prize", 32)
    server.client.hset(f"{BASE}counts:spam", "prefix:priz", 1)
    server.client.hset(f"{BASE}meta", mapping={"format": 1, "tokenizer": "1/18.0.0"})
    start()
    wait_for(lambda: server.client.hget(f"{BASE}meta", "tokenizer") == VERSION.encode())
    assert server.client.hget(f"{BASE}meta", "format") == b"3"
    assert (server.counts(), server.client.keys(f"{BASE}surprise:*")) == (before, [])


@pytest.mark.parametrize("count", [40_000, 10**7])
def test_a_one_off_command_reads_a_large_count(monkeypatch, count):
    monkeypatch.setattr(packed, "_sums", Interpreted(packed._sums.py_func))
    key = np.array([2**64 - 1], np.uint64)
    stored = packed.records_of(key, np.array([1]), np.array([count])).tobytes()
    assert packed.sums([stored], key, np.array([0, 1], np.int32), 2).tolist() == [[0, count]]


@pytest.mark.parametrize("stored_format", [1, 3])
def test_a_layer_that_was_rebuilt_empty_adds_nothing(server, taught, stored_format):
    taught.learn(message := Message("free prize", recipient="ann"), "normal")
    taught.forget(message)
    assert rebuild(taught._database.model("default", b"ann"), ModelSettings()) == 0
    server.client.hset(f"{ANN}meta", "format", stored_format)
    assert taught.classify(message) == taught.classify("free prize")


def test_a_rebuild_during_a_batch_changes_no_verdict(server, taught, monkeypatch):
    before, counts = taught.classify_many(["free prize"]), Model.counts

    def rebuilt_first(*arguments):
        rebuild(taught._database.model("default"))
        return counts(*arguments)

    monkeypatch.setattr(Model, "counts", rebuilt_first)
    assert verdicts(server.url, ["free prize"], preload=False) == before


def test_subtracting_a_count_that_someone_deleted_leaves_zero_in_the_copy(server, taught):
    taught.learn("zorp blip", "spam")
    server.client.hdel(f"{BASE}counts:spam", "zorp")
    with spamd.Filter(server.url) as fresh:
        fresh.forget("zorp blip")
        assert fresh.classify_many(["zorp"]) == verdicts(server.url, ["zorp"], preload=False)


def test_a_layer_keeps_no_forgotten_key_when_an_older_merge_comes_first(server, taught, monkeypatch):
    taught.learn_many([(Message(text, id=text, recipient="ann"), "spam") for text in ("quuxitis", "kept")])
    store, replace = taught._database.model("default", b"ann"), PackedCounts.replace
    older = store.packed(store.state().packing)

    def overtaken(*arguments):
        monkeypatch.setattr(PackedCounts, "replace", replace)
        assert packed._merge(older, 512, bool)
        return replace(*arguments)

    monkeypatch.setattr(PackedCounts, "replace", overtaken)
    taught.forget(Message(id="quuxitis", recipient="ann"))
    assert keys_of(["quuxitis"], "").tobytes() not in b"".join(server.client.hvals(f"{ANN}packed"))
