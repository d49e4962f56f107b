"""Merging packed counts on a Cluster, across a failover, and when the merger is killed."""

import multiprocessing
import os
import signal
from contextlib import suppress
from itertools import count

import pytest

import spamd
from spamd import Message, limits
from spamd.engine import model, packed
from spamd.engine.learn.feedback import Feedback
from spamd.engine.rebuild import check, rebuild
from spamd.settings import ModelSettings
from tests.rig import wait_for
from tests.test_packed import ANN, BASE, lessons, verdicts
from tests.test_properties import assert_copy_equals_redis
from tests.topologies import Sentinel

model_and_layer = pytest.mark.parametrize(("recipient", "base"), [(None, BASE), ("ann", ANN)], ids=["model", "layer"])


@pytest.fixture(autouse=True)
def many_parts(monkeypatch):
    monkeypatch.setattr(packed, "_BYTES_AT_A_TIME", 2048)


def shard_of(cluster, key):
    return cluster.owner(cluster.tell(cluster.shards[0], "KEYSLOT", key))


def store_of(spam_filter, recipient=None):
    return spam_filter._database.model("default", (recipient or "").encode())


def ready_to_merge(spam_filter, recipient=None):
    """Gives a store that has pages for several parts, and recent records."""
    spam_filter.learn_many(lessons(40) + lessons(100, recipient, seed=1))
    store = store_of(spam_filter, recipient)
    assert packed.merge(store)
    spam_filter.learn(Message("quuxitis", id="recent", recipient=recipient), "spam")
    packing = store.state().packing
    assert packing.recent_bytes
    assert packed._parts(packing.pages, packing.page_bytes) >= 4
    return store


def after_parts(*steps):
    """For ``merge``: one step after each of the first parts."""
    left = iter(steps)
    return lambda: next(left, bool)()


def let_the_claim_lapse(server, base=BASE):
    server.client.hset(f"{base}meta", "merged_until", 1)


def assert_tidy(server, store, base=BASE):
    assert (store.state().packing.recent_bytes, server.client.exists(f"{base}merging")) == (0, 0)
    assert check(store, ModelSettings()) == []


def test_a_model_and_its_layers_merge_on_their_own_shards(cluster):
    people = ["ann", "bob", "cat", "dan", "eve"]
    bases = {None: BASE} | {who: ANN.replace("ann", who) for who in people}
    assert len({shard_of(cluster, base) for base in bases.values()}) == 3
    probes = [message for who in bases for message, _ in lessons(3, who, seed=1)]
    with spamd.Filter(cluster.url) as own, spamd.Filter(cluster.url) as follower:
        follower.classify("before any label")
        stores = {who: ready_to_merge(own, who) for who in bases}
        before = own.classify_many(probes)
        for who, base in bases.items():
            counts = (shard := shard_of(cluster, base)).packed(base)
            assert packed.merge(stores[who])
            assert shard.packed(base) == counts
            assert_tidy(shard, stores[who], base)
        assert follower.classify_many(probes) == verdicts(cluster.url, probes) == before
        assert verdicts(cluster.url, probes, preload=False) == before
        assert_copy_equals_redis(follower._engine.model("default"), shard_of(cluster, BASE))
        for store in stores.values():
            rebuild(store, ModelSettings())
        assert own.classify_many(probes) == before


@model_and_layer
def test_a_merge_follows_its_keys_to_another_shard(cluster, recipient, base):
    with spamd.Filter(cluster.url) as own:
        store, source = ready_to_merge(own, recipient), shard_of(cluster, base)
        before = source.packed(base)
        assert packed.merge(store, after_parts(lambda: cluster.move(base)))
        target = shard_of(cluster, base)
        assert target is not source
        assert target.packed(base) == before
        assert_tidy(target, store, base)


def kill_in_mid_merge(url, recipient):
    def learner():
        with spamd.Filter(url, preload=False) as own:
            packed.merge(store_of(own, recipient), after_parts(bool, lambda: os.kill(os.getpid(), signal.SIGKILL)))

    (process := multiprocessing.get_context("fork").Process(target=learner)).start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


@model_and_layer
def test_a_killed_merger_changes_nothing_and_the_next_takes_over(server, spam_filter, recipient, base):
    store, probes = ready_to_merge(spam_filter, recipient), [each for each, _ in lessons(5, recipient, seed=1)]
    before = server.packed(base), spam_filter.classify_many(probes)
    kill_in_mid_merge(server.url, recipient)
    assert server.client.exists(f"{base}merging")
    assert (server.packed(base), verdicts(server.url, probes)) == before
    server.client.hincrby(f"{base}meta", "merged_until", 3600)
    spam_filter.learn_many(lessons(30, recipient, seed=2))
    assert not packed.merge(store)
    let_the_claim_lapse(server, base)
    assert packed.merge(store)
    assert_tidy(server, store, base)


@model_and_layer
def test_erasure_on_a_full_redis_reaches_what_a_killed_merger_left(server, spam_filter, cli, recipient, base):
    store = ready_to_merge(spam_filter, recipient)
    kill_in_mid_merge(server.url, recipient)
    let_the_claim_lapse(server, base)
    with server.full():
        assert "Erased 1 example and" in cli("erase", "--id", "recent", "--yes").output
    assert_tidy(server, store, base)


def test_a_worker_finishes_a_merge_that_was_cut_short(server, spam_filter, start):
    store = ready_to_merge(spam_filter)
    kill_in_mid_merge(server.url, None)
    let_the_claim_lapse(server)
    with server.full():
        start()
        wait_for(lambda: not store.state().packing.recent_bytes)
    assert_tidy(server, store)


def test_a_merge_that_was_put_off_is_done_although_the_last_batch_changes_nothing(server, spam_filter, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ENTRIES", 10)
    spam_filter.learn_many(known := lessons(40))
    spam_filter.learn_many(lessons(120, seed=1) + known)
    assert_tidy(server, store_of(spam_filter))


def test_a_worker_does_a_merge_that_a_learner_put_off_and_left(server, spam_filter, start):
    spam_filter._engine.learn("default", [Feedback.of(*each) for each in lessons(100)], has_more=True)
    assert store_of(spam_filter).state().packing.recent_bytes
    start()
    wait_for(lambda: not store_of(spam_filter).state().packing.recent_bytes)
    assert_tidy(server, store_of(spam_filter))


def test_a_copy_loads_at_the_first_try_while_another_process_learns_and_merges(server, spam_filter, monkeypatch):
    store, add_records, seeds = ready_to_merge(spam_filter), model.add_records, count(2)
    parts, first_head = 1 + packed._parts(*store.state().packing[2:4]), store.state().head

    def slowly(table, records):
        add_records(table, records)
        seed = next(seeds)
        assert seed < parts + 2
        spam_filter.learn_many(lessons(1, seed=seed))
        packed.merge(store)
        server.client.xtrim(f"{BASE}log", 4, approximate=False)

    monkeypatch.setattr(model, "add_records", slowly)
    with spamd.Filter(server.url) as other:
        assert_copy_equals_redis(other._engine.model("default"), server)
    assert server.client.xrange(f"{BASE}log", count=1)[0][1][b"after"].decode() != first_head


def test_a_merger_that_wakes_after_its_claim_has_lapsed_gives_way(server, spam_filter):
    store = ready_to_merge(spam_filter)

    def overtaken():
        let_the_claim_lapse(server)
        kill_in_mid_merge(server.url, None)

    assert not packed.merge(store, after_parts(overtaken))
    assert check(store) == []


def wait_for_replica(primary, replica):
    wait_for(lambda: replica.client.hgetall(f"{BASE}meta") == primary.client.hgetall(f"{BASE}meta"))


def test_a_merge_that_a_failover_cuts_short_changes_nothing(tmp_path):
    with Sentinel(tmp_path) as sentinel, spamd.Filter(sentinel.url) as own:
        store, replica = ready_to_merge(own), sentinel.replica
        before = sentinel.primary.packed()

        def fail_over():
            wait_for_replica(sentinel.primary, replica)
            sentinel.fail_over()

        with suppress(spamd.UnavailableError):  # unless it has asked Sentinel before it meets the dead server
            packed.merge(store, after_parts(fail_over))
        assert replica.packed() == before
        let_the_claim_lapse(replica)
        own.learn_many(lessons(10, seed=2))
        assert packed.merge(store)
        assert_tidy(replica, store)
        assert_copy_equals_redis(own._engine.model("default"), replica)


def test_a_merge_whose_part_a_failover_lost_changes_no_count(tmp_path):
    with Sentinel(tmp_path) as sentinel, spamd.Filter(sentinel.url) as own:
        store, replica, parts = ready_to_merge(own), sentinel.replica, count(1)
        before = sentinel.primary.packed()

        def between_parts():
            if (part := next(parts)) == 1:
                wait_for_replica(sentinel.primary, replica)
                replica.client.replicaof("NO", "ONE")  # the old primary takes the next part alone
            elif part == 2:
                sentinel._asking.sentinel_remove("main")
                sentinel._asking.sentinel_monitor("main", "127.0.0.1", replica.port, 1)
                store.redis._topology.stale = True  # as it is once a second

        assert not packed.merge(store, between_parts)
        assert (replica.packed() == before, check(store)) == (True, [])
