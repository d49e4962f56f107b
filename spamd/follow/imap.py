"""Mailboxes on an IMAP server, always over verified TLS, and only by EXAMINE and BODY.PEEK."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from spamd import limits
from spamd.errors import MailboxError, SettingsError
from spamd.follow.mailbox import HEAD_BYTES, Arrivals, Folder, Head, role_in
from spamd.settings import Follow
from spamd.training.files.roles import Role

_SPECIAL_USE: dict[bytes, Role] = {b"\\junk": "junk", b"\\trash": "trash", b"\\sent": "sent", b"\\drafts": "drafts"}
_NO_FOLDER = {b"\\noselect", b"\\nonexistent", b"\\all", b"\\flagged", b"\\important"}
_TIMEOUT_SECONDS = 30
_HEADS_AT_ONCE = 200
_KEPT_OPEN = 20  # each takes one of the server's processes, of which Dovecot allows 100 by default


class Server:
    def __init__(self, settings: Follow) -> None:
        self._settings, self._url = settings, urlsplit(settings.imap or "")
        self._mailboxes: dict[str, ImapMailbox] = {}
        file = settings.password_file
        self.password = settings.password or (_text(file).rstrip("\r\n") if file else "")
        if not (settings.user and self.password):
            raise SettingsError("IMAP needs --user, and a password in follow.password_file or SPAMD_FOLLOW_PASSWORD.")
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise SettingsError(f"Cannot use the certificates in {settings.ca_file}: {error.strerror}.") from None

    def mailboxes(self) -> list["ImapMailbox"]:
        """The list of users is read again each time, so that a new one needs no restart."""
        file = self._settings.users_file
        users = dict.fromkeys(_text(file).split() if file else [self._settings.user or ""])
        for user in self._mailboxes.keys() - users:
            self._mailboxes.pop(user).close()
        for place, user in enumerate(users):
            if user not in self._mailboxes:
                self._mailboxes[user] = ImapMailbox(self, f"{user} at {self._url.hostname}", user, place < _KEPT_OPEN)
        return list(self._mailboxes.values())

    def connect(self) -> IMAPClient:
        is_tls = self._url.scheme == "imaps"
        return IMAPClient(
            self._url.hostname, self._url.port, ssl=is_tls, ssl_context=self._tls, timeout=_TIMEOUT_SECONDS
        )

    def sign_in(self, client: IMAPClient, user: str) -> None:
        if not client.ssl:
            client.starttls(self._tls)
        if self._settings.users_file or client.has_capability("AUTH=PLAIN"):
            client.plain_login(self._settings.user, self.password, user if self._settings.users_file else None)
        else:
            client.login(user, self.password)

    def close(self) -> None:
        for mailbox in self._mailboxes.values():
            mailbox.close()


class ImapMailbox:
    """A folder's stamp and its cursor are both its UIDVALIDITY and UIDNEXT."""

    def __init__(self, server: Server, name: str, user: str, stays_open: bool) -> None:
        self.name, self.user, self._server, self._stays_open = name, user, server, stays_open
        self._client: Any = None
        self._examined: str | None = None
        self._others: tuple[str, ...] = ()

    @contextmanager
    def opened(self) -> Iterator[None]:
        is_kept = False
        try:
            if not self._client:
                self._connect()
            yield
            if self._examined:  # STATUS may be stale for an open folder. After EXAMINE, CLOSE expunges nothing.
                self._client.close_folder()
            is_kept = self._stays_open
        except (IMAPClientError, OSError, UnicodeError) as error:
            cause = type(error).__name__ if isinstance(error, UnicodeError) else str(error)
            cause = cause.replace(self._server.password, "***")[:200]
            raise MailboxError(f"Cannot read the mailbox of {self.name}: {cause}") from None
        finally:
            self._examined = None
            if not is_kept:
                self.close()

    def close(self) -> None:
        if client := self._client:
            self._client = None
            with suppress(OSError):
                client.shutdown()

    def folders(self) -> list[Folder]:
        listed, found = self._client.list_folders(), []
        uses = {
            name: _SPECIAL_USE[f] for flags, _, name in listed for f in map(bytes.lower, flags) if f in _SPECIAL_USE
        }
        for flags, separator, name in listed:
            if _NO_FOLDER.intersection(map(bytes.lower, flags)) or name.startswith(self._others):
                continue
            joint = (separator or b"\0").decode()
            names = name.split(joint)
            # A special use stands for its usual name, so that subfolders inherit it.
            names = [uses.get(joint.join(names[: n + 1]), each) for n, each in enumerate(names)]
            try:
                status = self._client.folder_status(name, ["UIDVALIDITY", "UIDNEXT"])
            except IMAPClientAbortError:
                raise
            except IMAPClientError:  # deleted since, or closed to this user
                continue
            role = role_in(names[1:] if names[1:] and names[0].upper() == "INBOX" else names)
            found.append(Folder(name, role, b"%d %d" % (status[b"UIDVALIDITY"], status[b"UIDNEXT"])))
        return found

    def arrivals(self, folder: Folder, cursor: bytes, since: float = 0) -> Arrivals:
        validity, end = map(int, folder.stamp.split())
        was, start = map(int, cursor.split()) if cursor else (validity, 1)
        is_renumbered = was != validity or start > end
        start = 1 if is_renumbered else start
        if start == end:
            return Arrivals([], folder.stamp, is_renumbered)
        wanted: list[object] = ["UID", f"{start}:{end - 1}", "UNDELETED"]
        if since:  # the server compares days, in a zone of its own
            wanted += ["SINCE", datetime.fromtimestamp(since, UTC).date() - timedelta(days=1)]
        return Arrivals(list(map(str, sorted(self._in(folder).search(wanted)))), folder.stamp, is_renumbered)

    def heads(self, folder: Folder, keys: Sequence[str]) -> Iterator[Head]:
        for at in range(0, len(keys), _HEADS_AT_ONCE):
            uids = list(map(int, keys[at : at + _HEADS_AT_ONCE]))
            found = self._in(folder).fetch(uids, ["INTERNALDATE", f"BODY.PEEK[HEADER]<0.{HEAD_BYTES}>"])
            for uid in uids:
                if start := found.get(uid, {}).get(b"BODY[HEADER]<0>"):
                    received = found[uid].get(b"INTERNALDATE")
                    yield Head(str(uid), received.timestamp() if received else 0, start)

    def read(self, folder: Folder, key: str) -> bytes | None:
        found = self._in(folder).fetch([int(key)], [f"BODY.PEEK[]<0.{limits.MESSAGE_BYTES}>"])
        return found.get(int(key), {}).get(b"BODY[]<0>") or None

    def _connect(self) -> None:
        self._client = client = self._server.connect()
        client.normalise_times = False
        self._server.sign_in(client, self.user)
        _, *others = client.namespace() if client.has_capability("NAMESPACE") else [None]
        self._others = tuple(prefix for kind in others for prefix, _ in kind or () if prefix)

    def _in(self, folder: Folder) -> Any:
        if self._examined != folder.name:
            self._client.select_folder(folder.name, readonly=True)
            self._examined = folder.name
        return self._client


def _text(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"Cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}.") from None
