"""A loopback proxy that can step in at a chosen command."""

import re
import select
import socket
import threading
from contextlib import suppress

STEPS = {
    # Known by their keys, which outlast any change to a script.
    "read": re.compile(rb"XREADGROUP"),
    "publish": re.compile(rb":verdicts\r\n\S+\r\n\S+:ids\r\n"),
    "index": re.compile(rb":ids:cursor\r\n"),
    "follow": re.compile(rb":log\r\n\$\d+\r\n[\d-]*\r\n"),
    "commit": re.compile(rb":applied\r\n\S+\r\n\S+:(labels|outbox)\r\n"),
    "settle": re.compile(rb":rejects\r\n\S+\r\n\S+:lease\r\n"),
}


class Trap:
    """Catches a step or a named command. ``before`` and ``after`` its execution are called with the sender's port."""

    def __init__(self, step, before=None, after=None, *, drop_reply=False):
        self.pattern = STEPS.get(step) or re.compile(step.encode())
        self.before, self.after, self.drop_reply = before, after, drop_reply
        self.sprung = threading.Event()


class Proxy:
    """A change of ``target`` moves the address: connections that are open stay where they are."""

    def __init__(self, port):
        self.target, self._listener = ("127.0.0.1", port), socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"
        self.trap, self._lock = None, threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, (_, port) = self._listener.accept()
                threading.Thread(target=self._relay, args=(client, port), daemon=True).start()

    def _relay(self, client, port):
        with suppress(OSError), client, socket.create_connection(self.target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            trap = None
            while data := (source := select.select([client, server], [], [])[0][0]).recv(2**18):
                if source is client:
                    if not trap and (trap := self._take_trap(data)) and trap.before:
                        trap.sprung.set()
                        trap.before(port)
                    server.sendall(data)
                    continue
                if trap and not data.startswith(b"-NOSCRIPT"):  # the script itself follows that answer
                    if trap.after:
                        trap.after(port)
                    trap.sprung.set()
                    if trap.drop_reply:
                        return
                    trap = None
                client.sendall(data)

    def _take_trap(self, request):
        with self._lock:
            if (trap := self.trap) and trap.pattern.search(request):
                self.trap = None
                return trap
        return None
