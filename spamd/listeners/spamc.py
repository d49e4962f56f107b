"""SpamAssassin's protocol: one request a connection."""

import asyncio
import re
from functools import partial

from spamd import limits
from spamd.engine.learn.feedback import Effect, Feedback
from spamd.errors import InputError, SpamdError, UnavailableError
from spamd.listeners import marking
from spamd.listeners.batcher import Batcher, failure, job_of
from spamd.listeners.guard import CROWDED, SMALL_BYTES, Guard, Guarded, Payload, TooLargeError
from spamd.listeners.serve import Serving
from spamd.message.document import Message
from spamd.people import person
from spamd.results import Verdict
from spamd.settings import Settings

UNAVAILABLE, PROTOCOL, TIMEOUT = 69, 76, 79

_OK = b"SPAMD/1.1 0 EX_OK\r\n"
_HEAD_BYTES = 16384
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_REQUEST_LINE = re.compile(
    rb"(CHECK|SYMBOLS|REPORT|REPORT_IFSPAM|PROCESS|HEADERS|TELL|PING|SKIP) SPAMC/(\d{1,3})\.(\d{1,3})\r?\n"
)


def prepare(settings: Settings) -> Serving:
    return lambda sock, batcher, guard: guard.serving(sock, partial(_Session, batcher, settings, guard))


class _Session(Guarded):
    def __init__(self, batcher: Batcher, settings: Settings, guard: Guard) -> None:
        self._batcher, self._settings, self.guard = batcher, settings.spamc, guard
        self._mail = settings.mail
        self._received = bytearray()
        self._verb, self._version, self._headers = b"", (0, 0), dict[bytes, bytes]()
        self._length: int | None = None
        self._reading, self._answered, self._ended = True, False, False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        has_room = self.admit(transport)
        if not self.is_from(self._settings.networks):
            self._fail(UNAVAILABLE, "This address is not among spamc.networks.")
        elif not has_room:
            self._fail(UNAVAILABLE, "There are too many connections.")
        if self._answered:
            transport.close()

    def data_received(self, data: bytes) -> None:
        if not self._reading:
            return
        if self.hold(len(data)):
            self._received += data
            self._advance()
        else:
            self._fail(UNAVAILABLE, CROWDED)

    def eof_received(self) -> bool:
        self._ended = True
        if self._reading and (self._received or self._verb):
            self._advance()
        return not self._reading and not self._answered

    def expire(self) -> None:
        if self._reading:
            self._fail(TIMEOUT, "The request took too long.")
        super().expire()

    def _advance(self) -> None:
        try:
            if not self._verb and not self._read_head():
                return
            size = len(self._received)
            if (size if self._length is None else self._length) > limits.MESSAGE_BYTES:
                raise TooLargeError(limits.MESSAGE_BYTES)
            if self._ended and size < (self._length or 0):
                raise InputError("The message is shorter than its Content-length.")
            if self._ended or (self._length is not None and size >= self._length):
                self._begin(bytes(memoryview(self._received)[: self._length]))
        except Exception as error:
            self._refuse(error)

    def _read_head(self) -> bool:
        line = _REQUEST_LINE.match(self._received)
        if line and line[1] in (b"PING", b"SKIP"):
            self._finish(b"SPAMD/1.5 0 PONG\r\n" if line[1] == b"PING" else b"", linger=True)
            return False
        if line and (int(line[2]), int(line[3])) <= (1, 0):  # which has no headers
            self._verb, self._version = bytes(line[1]), (1, 0)
            del self._received[: line.end()]
            return True
        if line and (end := _END_OF_HEAD.search(self._received, 0, _HEAD_BYTES)):
            self._verb, self._version = bytes(line[1]), (int(line[2]), int(line[3]))
            fields = (each.partition(b":") for each in bytes(self._received[line.end() : end.start()]).split(b"\n"))
            self._headers = {name.lower(): value.strip() for name, _, value in fields}
            del self._received[: end.end()]
            if (length := self._headers.get(b"content-length")) is not None:
                if not length.isdigit() or len(length) > 18:
                    raise InputError("Content-length is not a number.")
                self._length = int(length)
            return True
        if self._ended or len(self._received) >= _HEAD_BYTES or (not line and b"\n" in self._received):
            raise InputError("This is not a spamc request.")
        return False

    def _begin(self, mail: bytes) -> None:
        self._reading, self._received = False, bytearray()
        if (compression := self._headers.get(b"compress", b"").lower()) not in (b"", b"zlib"):
            raise InputError("Compress must be zlib.")
        self.suspend()
        if self._verb != b"TELL" and not compression and len(mail) <= SMALL_BYTES:  # a task would cost more
            job = job_of(self._message(mail))
            self._batcher.classify("spamc", self._settings.model, job, partial(self._answer, mail))
        elif self._verb != b"TELL" or self._settings.allow_tell:
            self.task = asyncio.create_task(self._serve(mail, bool(compression)))
        else:
            self._fail(UNAVAILABLE, "TELL is off. Start spamd with --allow-tell.")

    def _message(self, mail: bytes) -> Message:
        user = self._headers.get(b"user", b"") if self._settings.user_is_recipient else b""
        return Message(mail=mail, recipient=person(user.decode(errors="surrogateescape"), self._mail))

    async def _serve(self, data: bytes, packed: bool) -> None:
        try:
            async with self.guard.unpacked(data, packed, limits.MESSAGE_BYTES) as payload:
                self._finish(await (self._tell(payload) if self._verb == b"TELL" else self._check(payload)))
        except Exception as error:
            self._refuse(error)

    async def _tell(self, payload: Payload) -> bytes:
        feedback = await payload.run(lambda: _feedback(self._message(payload.body), self._headers))
        (learnt,) = await self._batcher.learn(self._settings.model, [feedback]) if feedback else [Effect("unchanged")]
        if isinstance(learnt, InputError):
            raise UnavailableError(str(learnt))
        lines, changed = [], {"unchanged": b"", "forgotten": b"Remove"}.get(learnt.outcome, b"Set")
        for action in (b"Set", b"Remove"):
            places = [b"local"] if action == changed else []
            # spamc -C asks for both, and takes only "remote" for success.
            if feedback and b"remote" in self._headers.get(action.lower(), b"").lower():
                places.append(b"remote")
            if places:
                lines.append(b"Did%s: %s\r\n" % (action, b",".join(places)))
        return b"".join([_OK, *lines, b"\r\n"])

    async def _check(self, payload: Payload) -> bytes:
        job = await payload.run(lambda: job_of(self._message(payload.body)))
        (verdict,) = await self._batcher.verdicts("spamc", [(self._settings.model, job)])
        return await payload.run(partial(self._response, payload.body, verdict))

    def _answer(self, mail: bytes, verdict: Verdict | SpamdError) -> None:
        try:
            self._finish(self._response(mail, verdict))
        except Exception as error:  # the rest of the batch is still to be answered
            self._refuse(error)

    def _response(self, mail: bytes, verdict: Verdict | SpamdError) -> bytes:
        if isinstance(verdict, SpamdError):
            raise UnavailableError(str(verdict))
        verb, spam, body, rest = self._verb, verdict.is_sure_spam, b"", memoryview(b"")
        if verb in (b"PROCESS", b"HEADERS"):
            body, start = marking.marked(mail, verdict, self._mail.header_prefix)
            rest = memoryview(mail)[start:] if verb == b"PROCESS" else rest
        elif verb == b"SYMBOLS":
            body = marking.symbol(verdict).encode() + (b"\r\n" if self._version < (1, 3) else b"")
        elif verb == b"REPORT" or (verb == b"REPORT_IFSPAM" and spam):
            body = marking.report_with_table(verdict).encode()
        # Exim asks as version 1.2, and defers the mail if a length comes before the score.
        sized = verb in (b"PROCESS", b"HEADERS") or (verb != b"CHECK" and self._version >= (1, 3))
        length = b"Content-length: %d\r\n" % (len(body) + len(rest)) if sized else b""
        score = f"Spam: {spam} ; {marking.points(verdict)} / {marking.REQUIRED}\r\n\r\n".encode()
        return b"".join([_OK, length, score, body, rest])

    def _refuse(self, error: Exception) -> None:
        self._fail(PROTOCOL if isinstance(error, InputError) else UNAVAILABLE, str(failure(error)))

    def _fail(self, code: int, cause: str) -> None:
        # No empty line follows: spamc would take a failed TELL for one that changed nothing.
        line = re.sub(r"[^ -~]", "?", cause)[:200]
        self._finish(f"SPAMD/1.0 {code} {line}\r\n".encode(), linger=True)

    def _finish(self, answer: bytes, *, linger: bool = False) -> None:
        if not self._answered and not self.transport.is_closing():
            self.renew()
            self.hold(len(answer))
            self.transport.write(answer)
            if linger and not self._ended:
                self.transport.write_eof()  # closing on a client that is still sending would reset it, answer unread
            else:
                self.transport.close()
        self._reading, self._answered, self._received = False, True, bytearray()


def _feedback(message: Message, headers: dict[bytes, bytes]) -> Feedback | None:
    """None if the request is only about remote databases, of which there are none."""
    sets, removes = (b"local" in headers.get(name, b"").lower() for name in (b"set", b"remove"))
    label = {b"spam": "spam", b"ham": "normal"}.get(headers.get(b"message-class", b"").lower())
    if sets and (removes or label is None):
        raise InputError("To set local, give a Message-class of spam or ham, and do not also remove local.")
    return Feedback.of(message, label if sets else None) if sets or removes else None
