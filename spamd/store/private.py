"""A Redis server of the user's own, for when no server is named: on a unix socket, with no TCP port."""

import fcntl
import hashlib
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from spamd.errors import SettingsError, UnavailableError
from spamd.settings import Settings
from spamd.store.link import Link

_LONGEST_SOCKET_PATH = 100
_INSTALL = {
    "apt-get": "sudo apt-get install redis-server",
    "dnf": "sudo dnf install valkey",
    "pacman": "sudo pacman -S valkey",
    "apk": "sudo apk add valkey",
    "brew": "brew install redis",
}


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "spamd").absolute()


class PrivateRedis:
    """The server outlives the command that starts it, so that every command and client finds the same one."""

    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        self.folder, self._durable = folder, durable
        self.socket = folder / "redis.sock"
        if len(bytes(self.socket)) > _LONGEST_SOCKET_PATH:
            digest = hashlib.sha256(bytes(folder)).hexdigest()[:16]
            self.socket = Path("/tmp", f"spamd-{os.getuid()}-{digest}", "redis.sock")
        self.url = f"unix://{quote(bytes(self.socket))}"

    @property
    def cli_line(self) -> str:
        program = "valkey-cli" if shutil.which("valkey-cli") and not shutil.which("redis-cli") else "redis-cli"
        return f"{program} -s {shlex.quote(str(self.socket))}"

    def is_running(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def start(self) -> None:
        """Start the server unless it runs, and wait until it has loaded its data."""
        try:
            for folder in (self.folder, self.socket.parent):
                _make_private(folder)
            with (self.folder / "start.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not self.is_running():
                    self._launch()
        except OSError as error:
            raise UnavailableError(
                f"Cannot keep a private Redis in {self.folder}: {error.strerror}. Name a server in SPAMD_REDIS_URL."
            ) from None

    def stop(self) -> None:
        with suppress(UnavailableError):  # a server that obeys does not answer
            Link(self.url).call("SHUTDOWN")
        while self.is_running():
            time.sleep(0.01)

    def _launch(self) -> None:
        log, pid_file = self.folder / "redis.log", self.folder / "redis.pid"
        options = {
            "port": "0",
            "unixsocket": str(self.socket),
            "unixsocketperm": "600",
            "dir": str(self.folder),
            "appendonly": "yes" if self._durable else "no",
            "appendfsync": "always",
            "save": "",
            "logfile": str(log),
            "pidfile": str(pid_file),
            "daemonize": "yes",
        }
        arguments = [part for name, value in options.items() for part in (f"--{name}", value)]
        started = subprocess.run([_server_program(), *arguments], capture_output=True, text=True, check=False)
        deadline, link = time.monotonic() + 10, Link(self.url)
        while started.returncode == 0 and (time.monotonic() < deadline or self.is_running()):
            with suppress(UnavailableError):
                link.call("PING")
                link.close()
                return
            time.sleep(0.01)
        raise UnavailableError(f"The private Redis did not start. {started.stderr.strip() or f'See {log}.'}")


def private_server(settings: Settings) -> PrivateRedis | None:
    """None if the settings name another server."""
    if settings.redis_url is not None:
        return None
    if not settings.private_redis:
        raise SettingsError("No Redis server is named, and private_redis is off. Set redis_url.")
    return PrivateRedis(state_folder())


@contextmanager
def throwaway() -> Iterator[PrivateRedis]:
    """For commands. Being told to end, or losing the terminal, still stops the server."""
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.signal(number, lambda number, _: sys.exit(128 + number)))
        server = PrivateRedis(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spamd-"))), durable=False)
        stack.callback(server.stop)
        server.start()
        yield server


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(0, f"{folder} belongs to another user")
    folder.chmod(0o700)


def _server_program() -> str:
    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        return program
    command = next((line for tool, line in _INSTALL.items() if shutil.which(tool)), _INSTALL["apt-get"])
    raise UnavailableError(
        f"Neither redis-server nor valkey-server is on PATH. Install one with `{command}`, "
        "or name a running server in SPAMD_REDIS_URL."
    )
