"""The milter protocol of Postfix and Sendmail, without input or output: packets in, whole mails and packets out."""

import struct
from collections import Counter
from dataclasses import dataclass, field

from spamd import limits
from spamd.errors import InputError
from spamd.listeners import marking
from spamd.people import person
from spamd.results import Verdict
from spamd.settings import Settings

PACKET_BYTES = 2 * 2**20
_END_BYTES = 2**20
_MARK_BYTES = 2**14  # of the names of marks to remove, each of which costs the mail server a pass over the headers

_VERSION = 6
_ADD_HEADERS, _CHANGE_HEADERS, _QUARANTINE = 0x1, 0x10, 0x20
_NO_CONNECT, _NO_HELO, _NO_UNKNOWN, _LEADING_SPACE = 0x1, 0x2, 0x100, 0x100000
# The option by which a command needs no reply, which saves a round trip.
_NO_REPLY = {b"C": 0x1000, b"H": 0x2000, b"M": 0x4000, b"R": 0x8000, b"U": 0x20000}
_NO_REPLY |= {b"L": 0x80, b"N": 0x40000, b"B": 0x80000}
_OPTIONS = _NO_CONNECT | _NO_HELO | _NO_UNKNOWN | _LEADING_SPACE | sum(_NO_REPLY.values())


def packet(command: bytes, data: bytes = b"") -> bytes:
    return (len(data) + 1).to_bytes(4) + command + data


_CONTINUE, _ACCEPT = packet(b"c"), packet(b"a")
_REJECT = packet(b"y", b"550 5.7.1 This mail was refused as spam.\0")


@dataclass
class Mail:
    is_outgoing: bool = False
    message_id: bytes = b""
    people: set[str] = field(default_factory=set)
    """Two at most, which is enough to tell one from several."""
    content: bytearray = field(default_factory=bytearray)
    marks: Counter[bytes] = field(default_factory=Counter)
    mark_bytes: int = 0
    is_whole: bool = False

    @property
    def recipient(self) -> str | None:
        """A mail has one set of headers, so only a mail for one person is judged by personal labels."""
        return next(iter(self.people)) if len(self.people) == 1 else None

    def add(self, data: bytes) -> None:
        """Past the limit on a message, both ends are kept."""
        self.content += data
        if len(self.content) > limits.MESSAGE_BYTES:
            del self.content[limits.MESSAGE_BYTES - 2 * _END_BYTES : -_END_BYTES]


class Conversation:
    """One connection, which lasts for an SMTP session and may carry many mails."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._options = settings, 0
        self._is_negotiated = self._is_authenticated = self.has_ended = False
        self.unread, self.mail = bytearray(), Mail()
        self.sent: list[bytes] = []
        """The Message-IDs of outgoing mails, for the owner to take."""

    @property
    def is_idle(self) -> bool:
        """Whether the mail server is waiting for its own client."""
        return self._is_negotiated and not (self.unread or self.mail.content or self.mail.is_whole)

    def read(self) -> bytes:
        """Take packets from ``unread`` until a mail is whole, and give the replies."""
        unread, replies = self.unread, []
        while len(unread) >= 4 and not self.mail.is_whole and not self.has_ended:
            if not 0 < (size := int.from_bytes(unread[:4])) <= PACKET_BYTES:
                raise InputError("This is not the milter protocol.")
            if len(unread) < 4 + size:
                break
            whole = bytes(unread[4 : 4 + size])
            del unread[: 4 + size]
            replies.append(self._take(whole[:1], whole[1:]))
        return b"".join(replies)

    def answer(self, verdict: Verdict) -> bytes:
        """The replies to a whole mail."""
        mail, self.mail, milter = self.mail, Mail(), self._settings.milter
        if _reaches(verdict, milter.reject_score):
            return _REJECT
        # The last first, so that it does not matter whether the server still counts a removed header.
        old = [(place, name) for name, count in mail.marks.items() for place in range(count, 0, -1)]
        replies = [packet(b"m", place.to_bytes(4) + name + b"\0\0") for place, name in old]
        space = " " if self._options & _LEADING_SPACE else ""
        for name, value in reversed(marking.headers(verdict, self._settings.mail.header_prefix)):
            # Each goes on top. An empty value would mean something else to some servers.
            replies.append(packet(b"i", bytes(4) + f"{name}\0{space + value or ' '}\0".encode()))
        if _reaches(verdict, milter.quarantine_score):
            replies.append(packet(b"q", f"{marking.report(verdict)}\0".encode()))
        return b"".join([*replies, _CONTINUE])

    def _take(self, command: bytes, data: bytes) -> bytes:
        if command == b"O":
            return self._negotiate(data)
        if not self._is_negotiated:
            raise InputError("This is not the milter protocol.")
        match command:
            case b"L":
                self._take_header(data)
            case b"N":
                self.mail.add(b"\r\n")
            case b"B":
                self.mail.add(b"" if self.mail.is_outgoing else data)
            case b"D":  # macros, for the command that follows
                if data.startswith(b"M"):
                    words = data[1:].split(b"\0")
                    self._is_authenticated = bool(
                        dict(zip(words[::2], words[1::2], strict=False)).get(b"{auth_authen}")
                    )
                return b""
            case b"M":
                self.mail, self._is_authenticated = Mail(self._is_authenticated), False
            case b"R":
                if len(self.mail.people) < 2:
                    name = person(data.partition(b"\0")[0].decode(errors="replace"), self._settings.mail)
                    self.mail.people.add(name if len(name.encode()) <= limits.ID_BYTES else "")
            case b"T":  # DATA
                return _CONTINUE
            case b"E":
                return self._end(data)
            case b"A" | b"K" | b"Q":  # the mail is given up; the session too; the connection too
                self.mail, self.has_ended = Mail(), command == b"Q"
                return b""
            case _ if command not in _NO_REPLY:
                raise InputError(f"{command!r} is not a milter command.")
        return b"" if self._options & _NO_REPLY[command] else _CONTINUE

    def _negotiate(self, data: bytes) -> bytes:
        version, actions, options = struct.unpack_from("!III", data.ljust(12, b"\0"))
        needed = _ADD_HEADERS | _CHANGE_HEADERS | (_QUARANTINE if self._settings.milter.quarantine_score else 0)
        if version < 2 or needed & ~actions:
            raise InputError("The mail server does not let a milter change mail. Set its milter protocol to 6.")
        self._is_negotiated, self._options = True, options & _OPTIONS
        return packet(b"O", struct.pack("!III", min(version, _VERSION), needed, self._options))

    def _take_header(self, data: bytes) -> None:
        mail, (name, _, value) = self.mail, data.removesuffix(b"\0").partition(b"\0")
        if marking.names(self._settings.mail.header_prefix).fullmatch(name := name.rstrip()):
            mail.mark_bytes += len(name)
            if mail.mark_bytes <= _MARK_BYTES:
                mail.marks[name.lower()] += 1
        if mail.is_outgoing and name.lower() == b"message-id":
            mail.message_id = value[: limits.ID_BYTES]
        # A milter is not shown the server's own Received line, so a forged header would stand where a true one does.
        if name.lower() == b"authentication-results" and not self._settings.milter.trust_authentication:
            name = b"Unchecked-Results"
        value = value.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        mail.add(b"%s:%s%s\r\n" % (name, b"" if self._options & _LEADING_SPACE else b" ", value))

    def _end(self, data: bytes) -> bytes:
        if self.mail.is_outgoing or self.mail.mark_bytes > _MARK_BYTES:
            mail, self.mail = self.mail, Mail()
            self.sent += [mail.message_id] if mail.message_id else []
            return _ACCEPT if mail.is_outgoing else packet(b"y", b"550 5.6.0 This mail has too many spam headers.\0")
        self.mail.add(data)
        self.mail.is_whole = True
        return b""


def _reaches(verdict: Verdict, score: float | None) -> bool:
    return score is not None and float(marking.points(verdict)) >= score
