"""Opening a listener's socket."""

import socket
from pathlib import Path

from spamd.errors import SettingsError

BACKLOG = 1024


def listen(key: str, address: str) -> socket.socket:
    """``address`` is HOST:PORT, a port on loopback, or a unix socket's path."""
    try:
        if "/" in address:
            return _listen_unix(Path(address.removeprefix("unix:")))
        host, _, port = address.rpartition(":")
        if not (port.isdecimal() and int(port) < 2**16):
            raise SettingsError(f"{key} is {address!r}. Give HOST:PORT, or the path of a unix socket.")
        found = socket.getaddrinfo(host.strip("[]") or "127.0.0.1", port, type=socket.SOCK_STREAM)
        family, *_, place = min(found, key=lambda each: each[0])  # IPv4 first, which is where clients look
        return socket.create_server(place, family=family, backlog=BACKLOG)
    except OSError as error:
        raise SettingsError(f"Cannot listen on {address} ({key}): {error.strerror or error}.") from None


def _listen_unix(path: Path) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as probe:
        if path.is_socket() and probe.connect_ex(str(path)):
            path.unlink()
    listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=BACKLOG)
    path.chmod(0o666)  # as open as a port on loopback; its folder can narrow that
    return listener
