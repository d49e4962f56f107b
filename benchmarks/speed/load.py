"""Timing, and one light client that drives every server alike."""

import select
import socket
import statistics
import time
from contextlib import contextmanager

import psutil

from benchmarks.speed.corpus import fields
from tests.rig import FEEDBACK, MESSAGES, has_finished

CONNECTIONS = 8


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def latencies(ask, messages):
    waits = [1000 * seconds(ask, message) for message in messages]
    return {"p50 ms": statistics.median(waits), "p99 ms": statistics.quantiles(waits, n=100)[-1]}


def http(path, body, headers=""):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


def drive(path, requests, good, *, keep_alive=False, connections=CONNECTIONS):
    """Requests a second over a unix socket. An answer ends with the connection, or on one kept alive with its JSON."""
    waiting, under_way, poller = iter(requests), {}, select.poll()

    def send(connection=None):
        if (request := next(waiting, None)) is None:
            return connection and close(connection)
        if connection is None:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(path)
            poller.register(connection, select.POLLIN)
        under_way[connection.fileno()] = connection, bytearray()
        return connection.sendall(request)

    def close(connection):
        poller.unregister(connection)
        del under_way[connection.fileno()]
        connection.close()

    began = time.perf_counter()
    for _ in range(connections):
        send()
    while under_way:
        ready = poller.poll(60_000)
        assert ready, "no answer for a minute"
        for number, _ in ready:
            connection, answer = under_way[number]
            answer += (more := connection.recv(65536))
            if not more or (keep_alive and answer.endswith(b"}")):
                assert any(each in answer for each in good), bytes(answer)
                send(connection) if more else (close(connection), send())
    return len(requests) / (time.perf_counter() - began)


@contextmanager
def paused(daemon):
    processes = [psutil.Process(daemon.process.pid), *daemon.children()]
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def drain(client, daemon, streams, filled=lambda: None):
    """Seconds from full streams to the last acknowledgement. ``streams`` has each one's entries."""
    with paused(daemon):
        for stream, entries in streams.items():
            for start in range(0, len(entries), 10_000):
                pipeline = client.pipeline(transaction=False)
                for entry in entries[start : start + 10_000]:
                    pipeline.xadd(stream, entry)
                pipeline.execute()
        filled()
    began = time.perf_counter()
    for stream in streams:
        while not has_finished(client, stream):
            assert time.perf_counter() - began < 900
            time.sleep(0.005)
    return time.perf_counter() - began


def messages(pairs, tag="m"):
    return {MESSAGES: [{"id": f"{tag}{n}", **fields(message)} for n, (message, _) in enumerate(pairs)]}


def feedback(pairs, tag="e"):
    return {
        FEEDBACK: [{"id": f"{tag}{n}", "label": label, **fields(message)} for n, (message, label) in enumerate(pairs)]
    }
