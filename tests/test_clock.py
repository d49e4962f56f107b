"""Labels by id find the right message when entry ids are ahead of the clock."""

import time

import pytest

from spamd import Message
from tests.rig import FEEDBACK, MESSAGES, REJECTS, wait_for


def step_back(server, seconds=600):
    """A clock that steps back leaves this: a last entry id that lies ahead."""
    ahead = int(1000 * (time.time() + seconds))
    server.client.xadd(MESSAGES, {"text": "ahead"}, id=f"{ahead}-0")
    return ahead


def words(server):
    return server.counts()["counts:spam"].keys()


def crowd(server, size=10_500, name="m", **more):
    server.add_many(MESSAGES, [{"id": f"{name}{n}", "text": f"{name}word{n}", **more} for n in range(size)])


def test_labels_by_every_interface_find_the_newest_message(server, listening, cli):
    server.add(MESSAGES, id="old", text="innocent")
    crowd(server)
    server.add(MESSAGES, id="reused", text="innocent")
    daemon = listening()
    step_back(server)
    crowd(server, 3000, "n", padding="x" * 5000)
    for identity in ("reused", "old", "n1500"):
        server.add(MESSAGES, id=identity, text=f"guilty{identity}")
    for identity in ("reused", "old", "n1500", "n0", "n998", "n999", "m0"):
        assert server.ask(FEEDBACK, id=identity, label="spam")["outcome"] == "learned"
    assert daemon.http.post("/v1/feedback", json={"id": "n1001", "label": "spam"}).status_code == 200
    cli("learn", "spam", "--id", "n1002")
    assert {"guiltyreused", "guiltyold", "guiltyn1500", "nword998", "nword1001", "nword1002"} <= words(server)
    assert not {"innocent", "nword1500"} & words(server)


@pytest.mark.parametrize("size", [10, 10_500])
def test_a_label_that_waited_until_the_clock_caught_up(server, start, size):
    server.add(MESSAGES, id="reused", text="innocent")
    ahead = step_back(server, 0.05)
    pipeline = server.client.pipeline()
    for n in range(1, size):
        pipeline.xadd(MESSAGES, {"id": n, "text": f"word{n}"}, id=f"{ahead}-{n}")
    pipeline.xadd(MESSAGES, {"id": "reused", "text": "guilty"}, id=f"{ahead}-{size}")
    for n, identity in enumerate([5, "reused"] if size > 10 else [5]):
        pipeline.xadd(FEEDBACK, {"id": identity, "label": "spam"}, id=f"{ahead - 1}-{n}")
    pipeline.execute()
    start()
    server.drain()
    assert not server.entries(REJECTS)
    assert {"word5", "guilty", "innocent"} & words(server) == ({"word5", "guilty"} if size > 10 else {"word5"})


def test_a_label_finds_its_message_far_behind_a_later_one_with_that_id(server, start):
    server.add(MESSAGES, id="x", text="before")
    crowd(server)
    server.add(FEEDBACK, id="x", label="spam")
    time.sleep(0.003)
    server.add(MESSAGES, id="x", text="after")
    start()
    server.drain()
    assert {"before", "after"} & words(server) == {"before"}


def test_an_id_that_is_used_again_as_the_clock_catches_up_and_the_earlier_index(server, spam_filter):
    ahead = step_back(server)
    crowd(server, 3000)
    server.client.xadd(MESSAGES, {"id": "m2999", "text": "newest"}, id=f"{ahead + 1}-0")
    spam_filter.learn(Message(id="m2999"), "spam")
    server.client.zadd("spamd:ids", {"default:m2000": ahead * 1000 + 999})
    spam_filter.learn(Message(id="m2000"), "spam")
    assert {"newest", "mword2999", "mword2000"} & words(server) == {"newest", "mword2000"}


def test_the_index_is_trimmed_within_one_millisecond(server, start):
    step_back(server)
    crowd(server, 5000)
    start("[retention]\nmessages_mb = 0.1")
    wait_for(lambda: server.finished(MESSAGES) and server.client.zcard("spamd:ids") < 1500)
    assert server.ask(FEEDBACK, id="m4999", label="spam")["outcome"] == "learned"


def test_a_body_sent_with_a_label_stays_newer_than_a_message_ahead_of_the_clock(server, spam_filter):
    step_back(server)
    server.add(MESSAGES, id="x", text="original")
    spam_filter.learn(Message("edited", id="x"), "normal")
    assert spam_filter.learn(Message(id="x"), "spam") == "relabelled"
    assert words(server) & {"original", "edited"} == {"edited"}
