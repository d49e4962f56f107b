"""The milter's connections. A failure closes one, so the mail server's own setting says what becomes of the mail."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from spamd import limits
from spamd.errors import InputError, SpamdError, UnavailableError
from spamd.listeners.batcher import Batcher, failure, job_of
from spamd.listeners.guard import CROWDED, Guard, Guarded
from spamd.listeners.milter_protocol import PACKET_BYTES, Conversation
from spamd.listeners.serve import Serving
from spamd.logs import Trouble
from spamd.message.document import Message
from spamd.settings import Settings

# A mail server is silent while its client talks. If a slow sender could outlast spamd, its mail might pass unmarked.
_IDLE_SECONDS = 7200
_NOTING = set[asyncio.Task[None]]()  # they may outlast their connections


def prepare(settings: Settings) -> Serving:
    trouble = Trouble("a milter connection was closed")
    return lambda sock, batcher, guard: guard.serving(sock, partial(_Session, batcher, settings, guard, trouble))


class _Session(Guarded):
    def __init__(self, batcher: Batcher, settings: Settings, guard: Guard, trouble: Trouble) -> None:
        self._batcher, self._settings, self.guard, self._trouble = batcher, settings.milter, guard, trouble
        self._conversation = Conversation(settings)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if not self.admit(transport):
            self._fail(UnavailableError("There are too many connections. Raise max_connections."))
        elif not self.is_from(self._settings.networks):
            self._fail(InputError("The client's address is not among milter.networks."))

    def data_received(self, data: bytes) -> None:
        conversation = self._conversation
        if conversation.is_idle:
            self.renew()
        conversation.unread += data
        try:
            self._advance()
        except Exception as error:
            self._fail(error)

    def pause_writing(self) -> None:
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self.transport.resume_reading()

    def expire(self) -> None:
        self._fail(InputError("The mail server took too long."))

    def _advance(self) -> None:
        conversation = self._conversation
        self.transport.write(conversation.read())
        if conversation.sent:
            _NOTING.add(task := asyncio.create_task(self._note_sent(conversation.sent)))
            task.add_done_callback(_NOTING.discard)
            conversation.sent = []
        size = len(conversation.unread) + len(conversation.mail.content)
        if len(conversation.unread) > PACKET_BYTES + 4:
            raise InputError("The mail server does not wait for its replies.")
        if not self.hold(max(size - self.held_bytes, 0)):
            raise UnavailableError(CROWDED)
        if conversation.has_ended:
            self.transport.close()
        elif conversation.is_idle:
            self.renew()
            self.deadline = time.monotonic() + _IDLE_SECONDS
        elif conversation.mail.is_whole and not self.task:
            self.suspend()
            self.task = asyncio.create_task(self._judge())

    async def _note_sent(self, message_ids: list[bytes]) -> None:
        """Outgoing mail neither waits for this nor fails with it."""
        with suppress(SpamdError):
            await self._batcher.inspect(lambda engine: engine.database.sent.add(message_ids))

    async def _judge(self) -> None:
        mail = self._conversation.mail
        try:
            content, mail.content = bytes(mail.content), bytearray()
            async with self.guard.unpacked(content, False, limits.MESSAGE_BYTES) as payload:
                job = await payload.run(partial(job_of, Message(mail=content, recipient=mail.recipient)))
                (verdict,) = await self._batcher.verdicts("milter", [(self._settings.model, job)])
            if isinstance(verdict, SpamdError):
                raise verdict
            if not self.transport.is_closing():
                self.task = None
                self.renew()
                self.transport.write(self._conversation.answer(verdict))
                self._advance()
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._trouble.note(failure(error))
        self.transport.abort()
