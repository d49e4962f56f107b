"""What is erased cannot be read back."""

import pytest
import redis

import spamd
from spamd import Message, sample
from spamd.store.redis.private import PrivateRedis, state_folder
from tests.rig import FEEDBACK, MESSAGES, VERDICTS, has_finished, wait_for

SECRET = "my diagnosis is quuxitis"


def readable(client):
    read = {
        b"stream": client.xrange,
        b"hash": client.hgetall,
        b"zset": lambda key: client.zrange(key, 0, -1),
        b"set": client.smembers,
        b"string": client.get,
        b"none": str,
    }
    return repr([(key, read[client.type(key)](key)) for key in client.scan_iter()])


def files():
    return b"".join(path.read_bytes() for path in state_folder().rglob("*") if path.is_file())


@pytest.mark.parametrize("what", [["ann"], ["--id", "m1"]])
def test_nothing_gives_erased_words_back(start, cli, what):
    daemon = start("", "--http", "127.0.0.1:0", url=None)
    client = redis.Redis(unix_socket_path=str(PrivateRedis(state_folder()).socket), protocol=2)
    message = {"id": "m1", "text": SECRET, "recipient": "ann", "explain": 1}
    with spamd.Client() as producer:
        producer.learn_many(sample.examples())
        producer.classify(Message(SECRET, id="m1", recipient="ann"))
        producer.learn_many([(Message(id="m1"), "spam"), (Message(id="m1", recipient="ann"), "normal")])
        producer.classify(Message("hello from bobsville", id="m2", recipient="bob"), explain=True)
    client.xadd(MESSAGES, message | {"reply": "r"})
    client.xadd(FEEDBACK, message | {"label": "no such label"})
    wait_for(lambda: has_finished(client, MESSAGES) and has_finished(client, FEEDBACK))
    assert "quuxitis" in repr(client.xrange(VERDICTS))
    daemon.stop()
    client.xadd(MESSAGES, message | {"reply": "waits"})
    client.xadd(FEEDBACK, message | {"label": "spam"})
    assert b"quuxitis" in files()

    cli("erase", *what, "--yes", url=None)
    assert ("quuxitis" in readable(client), b"quuxitis" in files()) == (False, False)
    assert "bobsville" in readable(client)
    assert b"erased" in client.xrange("spamd:reply:waits")[0][1][b"error"]
    assert "quuxitis" not in cli("export", "-", url=None).output
    cli("check", url=None)
    client.close()


def test_a_forgotten_text_is_in_no_key_and_no_file(cli):
    cli("learn", "normal", "lunch at noon", url=None)
    cli("learn", "spam", SECRET, url=None)
    cli("forget", SECRET, url=None)
    with redis.Redis(unix_socket_path=str(PrivateRedis(state_folder()).socket), protocol=2) as client:
        assert ("quuxitis" in readable(client), b"quuxitis" in files(), b"lunch" in files()) == (False, False, True)


def test_shared_feedback_on_a_recipients_message_is_erased_and_lands_on_no_other(server, start, cli):
    server.add(MESSAGES, id="m1", text="innocent", recipient="bob")
    server.add(MESSAGES, id="m1", text=SECRET, recipient="ann")
    for feedback in ({"id": "m1"}, {"id": "m1", "text": SECRET}, {"text": SECRET}):
        server.add(FEEDBACK, label="spam", **feedback)
    server.add(FEEDBACK, label="normal", text="unrelated")
    cli("erase", "ann", "--yes")
    start()
    server.drain()
    assert ("quuxitis" in readable(server.client), "counts:spam" in server.counts()) == (False, False)
    assert server.counts()["counts:normal"]["unrelated"] == 1


def test_an_id_that_passed_to_another_recipient_keeps_only_their_example(server, listening, cli):
    http = listening().http
    for text, recipient in ((SECRET, "ann"), ("bobsville", "bob")):
        http.post("/v1/classify", json={"id": "k", "text": text, "recipient": recipient})
        ticket = http.post("/v1/feedback", json={"id": "k", "label": "spam", "undoable": True}).json()["undo"]
    server.ask(MESSAGES, features='{"quuxitis": [1]}', recipient="ann")
    cli("erase", "ann", "--yes")
    assert "erased" in http.post("/v1/feedback", json={"undo": ticket}).json()["error"]
    assert ("quuxitis" in readable(server.client), server.counts()["counts:spam"]["bobsville"]) == (False, 1)
