"""Opening the listeners' sockets, and finding the HTTP token. The supervisor does both once."""

import os
import secrets
import socket
from pathlib import Path

from spamd.errors import SettingsError
from spamd.logs import log
from spamd.settings import Http
from spamd.store.redis.private import state_folder

_BACKLOG = 1024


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
        return socket.create_server(place, family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SettingsError(f"Cannot listen on {address} ({key}): {error.strerror or error}.") from None


def _listen_unix(path: Path) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as probe:
        if path.is_socket() and probe.connect_ex(str(path)):
            path.unlink()
    listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=_BACKLOG)
    path.chmod(0o666)  # as open as a port on loopback; its folder can narrow that
    return listener


def hand_over_token(settings: Http) -> None:
    """Copy the token into the unit's runtime folder, which systemd makes anew for each start."""
    if settings.token_file and (copy := _handed_token()):
        token, owner = _read_token(settings, Path(settings.token_file)), copy.parent.stat()
        with open(os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400), "w", encoding="utf-8") as file:
            os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
            file.write(token)


def _handed_token() -> Path | None:
    return Path(folder, "http-token") if (folder := os.environ.get("RUNTIME_DIRECTORY")) else None


def http_token(settings: Http) -> str:
    if settings.token:
        return settings.token
    path, copy = Path(settings.token_file or state_folder() / "http-token"), _handed_token()
    token = _read_token(settings, copy if settings.token_file and copy and copy.exists() else path)
    log.info("the HTTP token is in a file", path=str(path))
    return token


def _read_token(settings: Http, path: Path) -> str:
    try:
        if not settings.token_file and not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                file.write(secrets.token_urlsafe(32) + "\n")
        token = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise SettingsError(
            f"Cannot use the HTTP token in {path} (http.token_file): {getattr(error, 'strerror', 'not text')}."
        ) from None
    if not token:
        raise SettingsError(f"The HTTP token in {path} (http.token_file) is empty.")
    return token
