"""A Redis server of spamd's own, for when no server is named: on a unix socket, with no TCP port."""

import errno
import fcntl
import hashlib
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from spamd.errors import SettingsError, UnavailableError
from spamd.settings import Settings
from spamd.store.redis.client import RedisClient

SERVICE_FOLDER = Path("/var/lib/spamd-redis")

_LONGEST_SOCKET_PATH = 100
_PATIENCE_SECONDS = 30
# The last is the server under another name, which Debian's redis-tools has without a service on an open port.
_PROGRAMS = ("redis-server", "valkey-server", "redis-check-rdb")
_OPTIONS = {
    "port": "0",
    # Paths are relative to the folder, so that its name and length do not matter.
    "unixsocket": "redis.sock",
    "logfile": "redis.log",
    "pidfile": "redis.pid",
    "daemonize": "yes",
    "save": "",
    "appendfsync": "always",
    "aof-use-rdb-preamble": "no",  # a snapshot keeps the bytes of deleted stream entries
}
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
    """The server outlives the command that starts it, so that every command and client finds the same one.

    It inherits a lock on its folder, so no second one can start there while it lives.
    """

    def __init__(self, folder: Path, *, durable: bool = True, for_group: bool = False) -> None:
        self.folder, self._durable, self._for_group = folder, durable, for_group
        self.socket = folder / "redis.sock"
        path = bytes(self.socket)
        if len(path) > _LONGEST_SOCKET_PATH or unquote(quote(path)) != str(self.socket):
            # No address can hold this path, so clients go through a symbolic link.
            digest = hashlib.sha256(bytes(folder)).hexdigest()[:16]
            self.socket = Path("/tmp", f"spamd-{os.getuid()}-{digest}", "redis.sock")
        self.url = f"unix://{quote(bytes(self.socket))}"

    @property
    def cli_line(self) -> str:
        program = "valkey-cli" if shutil.which("valkey-cli") and not shutil.which("redis-cli") else "redis-cli"
        return f"{program} -s {shlex.quote(str(self.socket))}"

    def is_running(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)  # a full backlog is a busy server
            return probe.connect_ex(str(self.socket)) in (0, errno.EAGAIN)

    def start(self) -> None:
        """Start the server unless it runs, and wait until it has loaded its data."""
        with self._turn():
            self._link_socket()
            if not self.is_running():
                self._end()  # one that has lost its socket
                self._link_socket()
                self._launch()

    def stop(self) -> None:
        if self.folder.exists():
            with self._turn():
                with suppress(UnavailableError):  # a server that obeys does not answer
                    RedisClient(self.url).call("SHUTDOWN")
                self._end()

    def rewrite_files(self) -> None:
        """Return once the server's files hold nothing that was deleted before this call."""
        with closing(RedisClient(self.url).connection(None)) as server:  # one connection, so a restart is an error

            def last_rewrite_worked() -> bool:
                while re.search(rb"(rewrite|bgsave)_(in_progress|scheduled):1", info := server.call("INFO")):
                    time.sleep(0.02)
                return b"aof_last_bgrewrite_status:ok" in info

            server.call("CONFIG", "SET", "aof-use-rdb-preamble", "no")  # an older spamd may have started it
            while True:
                last_rewrite_worked()  # one that is under way began with the deleted data
                stale = [path for pattern in ("dump.rdb", "temp-*") for path in self.folder.glob(pattern)]
                server.send([("BGREWRITEAOF",)])
                if "already in progress" not in str(answer := server.replies()[0]):
                    break
            if isinstance(answer, Exception) or not last_rewrite_worked():
                raise UnavailableError(
                    f"Redis could not rewrite its files, which still hold what was deleted. Check that {self.folder} "
                    "is writable and has room, see redis.log there, and try again."
                )
        try:
            for path in stale:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise UnavailableError(
                f"Cannot delete {error.filename}, which may hold what was deleted: {error.strerror}. Delete it as root."
            ) from None

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """One process at a time starts or stops the server."""
        try:
            _make_private(self.folder.resolve(), 0o750 if self._for_group else 0o700)
            with (self.folder / "start.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                try:
                    yield
                finally:
                    fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough if another thread has forked
        except OSError as error:
            raise UnavailableError(
                f"Cannot keep a private Redis in {self.folder}: {error.strerror}. Name a server in SPAMD_REDIS_URL."
            ) from None

    def _link_socket(self) -> None:
        if self.socket.parent != self.folder:
            _make_private(self.socket.parent, 0o700)
            if not self.is_running():
                self.socket.unlink(missing_ok=True)
                self.socket.symlink_to(self.folder / "redis.sock")

    @contextmanager
    def _lock(self) -> Iterator[int]:
        """Raises BlockingIOError while a server holds it."""
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield descriptor
        finally:
            os.close(descriptor)

    def _is_locked(self) -> bool:
        with suppress(BlockingIOError), self._lock():
            return False
        return True

    def _processes(self) -> list[int]:
        """The folder's servers. Those of an older spamd hold no lock, and a pid file can be stale or gone."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, ValueError):
                if (process / "cwd").samefile(self.folder) and (process / "comm").read_text().strip() in _PROGRAMS:
                    found.append(int(process.name))
        if sys.platform != "linux" and (self._is_locked() or self.is_running()):
            with suppress(OSError, ValueError):
                found.append(int((self.folder / "redis.pid").read_text()))
        return found

    def _end(self) -> None:
        for pid in self._processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._is_locked() or self._processes():
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"A Redis that cannot be reached or stopped from here holds {self.folder}. "
                    "End the process that redis.pid there names."
                )
            time.sleep(0.01)

    def _launch(self) -> None:
        options = _OPTIONS | {
            "unixsocketperm": "660" if self._for_group else "600",
            "appendonly": "yes" if self._durable else "no",
        }
        log = self.folder / "redis.log"
        log.touch(0o600)
        logged = log.stat().st_size
        with self._lock() as lock:
            for path in self.folder.glob("appendonlydir/*.incr.aof"):
                _cut_zeros(path)
            started = subprocess.run(
                ["redis-server", *(part for name, value in options.items() for part in (f"--{name}", value))],
                executable=_server_program(),
                cwd=self.folder,
                env=os.environ | {"LC_ALL": "C"},  # Redis 8 exits if the user's locale is not installed
                umask=0o077,
                pass_fds=[lock],
                capture_output=True,
                check=False,
            )
        with closing(RedisClient(self.url)) as client:
            deadline = time.monotonic() + _PATIENCE_SECONDS  # for its socket; loading may take any time
            while self._is_locked() and (time.monotonic() < deadline or self.is_running()):
                with suppress(UnavailableError):
                    client.call("PING")
                    return
                time.sleep(0.01)
        said = (started.stderr or log.read_bytes()[logged:]).decode(errors="replace").strip().rpartition("\n")[2]
        raise UnavailableError(f"The private Redis did not start: {said.split(' # ', 1)[-1].rstrip('.')}. See {log}.")


class ServiceRedis(PrivateRedis):
    """The service's server as its clients see it. Only systemd starts and stops it, under its own user."""

    def start(self) -> None:
        if not self.is_running():
            raise UnavailableError(
                f"Cannot reach the service's Redis at {self.socket}. It admits root and the group spamd-redis, "
                "and `systemctl start spamd-redis` starts it."
            )

    def stop(self) -> None:
        raise SettingsError("The service's Redis belongs to systemd. Stop it with `systemctl stop spamd-redis`.")


def own_server() -> PrivateRedis:
    """For root that is the service's, if it is installed and no state folder is named."""
    if os.geteuid() == 0 and SERVICE_FOLDER.exists() and not os.environ.get("XDG_STATE_HOME"):
        return ServiceRedis(SERVICE_FOLDER)
    return PrivateRedis(state_folder())


def private_server(settings: Settings) -> PrivateRedis | None:
    """The user's or the service's. None if the settings name another server."""
    service = ServiceRedis(SERVICE_FOLDER)
    allowed = [own_server(), service] if settings.private_redis else [service]
    if settings.redis_url is not None:
        return next((server for server in allowed if server.url == settings.redis_url), None)
    if not (settings.private_redis or SERVICE_FOLDER.exists()):
        raise SettingsError("No Redis server is named, and private_redis is off. Set redis_url.")
    return allowed[0]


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


def _make_private(folder: Path, mode: int) -> None:
    folder.mkdir(mode=mode, parents=True, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(0, f"{folder} belongs to another user")
    folder.chmod(mode)


def _cut_zeros(path: Path) -> None:
    """A power cut can leave zeros where a write was never synced, and so never acknowledged. Redis refuses them."""
    with path.open("r+b") as file:
        while end := file.seek(0, os.SEEK_END):
            start = file.seek(max(end - 2**16, 0))
            kept = start + len(file.read().rstrip(b"\0"))
            if kept == end:
                break
            file.truncate(kept)


def _server_program() -> str:
    if program := next(filter(None, map(shutil.which, _PROGRAMS)), None):
        return program
    command = next((line for tool, line in _INSTALL.items() if shutil.which(tool)), _INSTALL["apt-get"])
    raise UnavailableError(
        f"Neither redis-server nor valkey-server is on PATH. Install one with `{command}`, "
        "or name a running server in SPAMD_REDIS_URL."
    )
