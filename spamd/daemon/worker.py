"""One worker: wait on every input stream, handle a batch from each in turn, ride out Redis' faults."""

import contextlib
import os
import select
import signal
import socket
import time
from collections.abc import Collection
from functools import partial

from spamd import limits
from spamd.daemon.entries import Handler
from spamd.daemon.housekeeping import Housekeeper
from spamd.daemon.queueing import QueueKeeper
from spamd.daemon.vitals import Vitals
from spamd.engine.configure import store_settings
from spamd.engine.engine import Engine
from spamd.errors import InputError, ModelError, SpamdError, UnavailableError
from spamd.logs import Trouble, log
from spamd.message.document import read
from spamd.settings import DEFAULT_MODEL, Settings
from spamd.store.database import Database
from spamd.store.redis.connection import DeniedError, MissingGroupError
from spamd.store.redis.topology import TIMEOUT_SECONDS
from spamd.store.streams.inbox import Batch, Inbox
from spamd.store.streams.partition import Partition

_TICK_SECONDS = 1.0
_PAUSE_SECONDS = 0.05
_GRACE_SECONDS = 0.01
_SETTLED_SECONDS = 3.0
_BATCHES_IN_HAND = 3


class Worker:
    def __init__(self, settings: Settings, name: str, vitals: Vitals, *, after_crash: bool, fatal: Collection[bytes]):
        """After a crash, it takes what was left one entry at a time. ``fatal`` entries are rejected."""
        self._settings, self._name, self._vitals, self._fatal = settings, name, vitals, fatal
        self._database = Database(settings, exchanges=vitals.counter)
        self._engine = Engine(self._database)
        self._housekeeper = Housekeeper(self._engine, settings, name)
        self._keeper = QueueKeeper(self._engine, settings, name)
        self._partitions, self._handlers = list[Partition](), dict[Inbox, Handler]()
        self._after_crash, self._recovered = after_crash, set[str]()
        self._stopping, self._parent = False, os.getppid()
        self._trouble = Trouble("waiting; entries stay in the streams")
        self._paused_until: dict[Inbox, float] = {}
        self._next_tick = self._next_follow = 0.0
        self._signalled, self._signaller = socket.socketpair()

    def run(self) -> None:
        self._signaller.setblocking(False)
        signal.set_wakeup_fd(self._signaller.fileno(), warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        pause = 0.0
        while self._running():
            began = time.monotonic()
            try:
                if self._database.private:
                    self._database.private.start()
                # After a failover the batch in hand may be of a history that was lost, so none may span a break.
                with self._database.redis.unbroken():
                    self._serve(began)
            except (UnavailableError, ModelError, MemoryError) as error:
                self._note(
                    error if isinstance(error, SpamdError) else UnavailableError("This process is out of memory.")
                )
                pause = 0.01 if time.monotonic() - began > _SETTLED_SECONDS else min(2 * pause + 0.01, 1.0)
                select.select([self._signalled], [], [], pause)
        with contextlib.suppress(UnavailableError, ModelError), self._database.redis.unbroken():
            self._leave()

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _running(self) -> bool:
        self._vitals.beats += 1
        return not self._stopping and os.getppid() == self._parent

    def _serve(self, began: float) -> None:
        self._prepare()
        while self._running():
            self._turn()
            if (noted_at := self._trouble.noted_at) > 0 and time.monotonic() - max(began, noted_at) > _SETTLED_SECONDS:
                self._trouble.end()

    def _prepare(self) -> None:
        """Put in place all that Redis may have lost."""
        self._housekeeper.trim()  # first, since a full Redis may refuse the steps below
        try:
            store_settings(self._database, self._settings.models, overwrite=not self._vitals.configured)
        except ModelError:
            if not self._vitals.configured:  # after start-up, it holds up only the entries that need it
                raise
        self._database.partitions.arrange(None if self._vitals.configured else self._settings.partitions)
        self._vitals.configured = True
        self._keeper.forget()
        self._partitions, self._handlers = self._database.partitions.current, {}
        for partition in self._partitions:
            partition.create_groups()
            for stream in (partition.keys.feedback, partition.keys.messages):
                inbox = Inbox(partition, stream, self._name, self._settings.reclaim_seconds)
                self._handlers[inbox] = Handler(self._engine, inbox, partial(self._housekeeper.make_room, partition))
        for name in self._database.model_names():
            with contextlib.suppress(ModelError, InputError):  # this holds up only the entries that need it
                self._engine.model(name)
        self._vitals.started, self._vitals.waiting = True, False
        # Before any entry, since a full Redis that refuses the entries may be freed by it.
        self._keep_house()

    def _note(self, error: UnavailableError | ModelError) -> None:
        if isinstance(error, DeniedError | ModelError) and not self._vitals.configured:
            raise error
        self._vitals.started, self._vitals.waiting, self._vitals.in_hand = True, True, b""
        for inbox in self._handlers:
            inbox.close()
        if isinstance(error, MissingGroupError):
            log.warning("a stream or its group was deleted; creating it again")
        else:
            self._trouble.note(error)

    def _turn(self) -> None:
        began, wait_ms = time.monotonic(), int(1000 * min(_TICK_SECONDS, self._settings.reclaim_seconds))
        self._paused_until = {inbox: until for inbox, until in self._paused_until.items() if until > began}
        active = [inbox for inbox in self._handlers if inbox not in self._paused_until]
        for inbox in active:
            if inbox.requested_at is None:
                singly = self._after_crash and inbox.stream not in self._recovered
                inbox.request(1 if singly else limits.BATCH_ENTRIES, wait_ms)
        sources: list[Inbox | socket.socket] = [*active, self._signalled]
        wake_at = min([self._next_follow, self._keeper.due, *self._paused_until.values()])
        # Upkeep is best done right after a batch, since a waiting read may get an entry that others could take.
        ready, _, _ = select.select(sources, [], [], wake_at - began + _GRACE_SECONDS if wake_at > began else 0)
        now = time.monotonic()
        for inbox in self._handlers:
            if inbox in ready:
                self._handle(inbox, inbox.receive())
            elif now - (inbox.requested_at or now) > TIMEOUT_SECONDS:
                raise UnavailableError(f"Redis at {self._database.redis.address} does not answer.")
        if now >= self._next_tick:
            self._next_tick = now + _TICK_SECONDS
            self._keep_house()
        if now >= self._keeper.due:
            with self._housekeeper.going_on(self._keeper.pause):
                self._keeper.turn(is_busy=any(inbox.has_more for inbox in self._handlers))
        if now >= self._next_follow:
            self._next_follow = now + _TICK_SECONDS
            with contextlib.suppress(ModelError):
                self._next_follow = now + self._engine.follow()

    def _handle(self, inbox: Inbox, batch: Batch | None) -> None:
        if batch is None:
            # Another worker is learning. Waiting on the stream would only take its entries, one by one.
            self._paused_until[inbox] = time.monotonic() + _PAUSE_SECONDS
            self._next_follow = min(self._next_follow, self._paused_until[inbox])
            return
        self._count_lost(inbox, batch.lost)
        if batch.repeated <= 0:
            self._recovered.add(inbox.stream)
        if batch.entries:
            self._handle_entries(inbox, batch)
        if inbox.requested_at is None:  # no next batch is on its way
            self._handlers[inbox].finish()

    def _handle_entries(self, inbox: Inbox, batch: Batch) -> None:
        entries = batch.entries
        for entry in entries if self._fatal else ():
            if inbox.name_of(entry) in self._fatal:
                error = InputError("This entry ended a worker each time it was tried. Please report it as a bug.")
                self._handlers[inbox].reject(entry, error)
                return
        if len(entries) == 1:
            self._vitals.in_hand = inbox.name_of(entries[0])
        elif not self._stopping:
            inbox.prefetch(entries[-1])
        try:
            if held := self._handlers[inbox].handle(batch):
                self._trouble.note(held)
        except SpamdError:
            raise
        except Exception:
            # The worker ends. That counts against the entry in hand only if an empty message does not fail too.
            in_hand, self._vitals.in_hand = self._vitals.in_hand, b""
            self._engine.classify(DEFAULT_MODEL, [read("")], {})
            self._vitals.in_hand = in_hand
            raise
        self._vitals.in_hand = b""

    def _count_lost(self, inbox: Inbox, lost: int) -> None:
        if lost:
            self._engine.events["lost",] += lost
            log.error("entries were deleted before they were finished", count=lost, stream=inbox.stream)

    def _keep_house(self) -> None:
        self._database.partitions.arrange(None)
        if self._database.partitions.current is not self._partitions:
            raise UnavailableError("The number of partitions has changed.")
        for inbox in self._handlers:
            inbox.retry()
            taken, lost = (0, 0) if inbox.is_feedback else inbox.reclaim(limits.BATCH_ENTRIES)
            self._count_lost(inbox, lost)
            if taken:
                log.info("took over idle entries", count=taken, stream=inbox.stream)
        self._housekeeper.report()
        self._housekeeper.free_memory()

    def _leave(self) -> None:
        """Finish what was already delivered to this worker, and leave no trace."""
        self._stopping = True
        for inbox in self._handlers:
            inbox.close()
            for _ in range(_BATCHES_IN_HAND):
                self._handle(inbox, inbox.receive_delivered())
            inbox.leave()
        self._keeper.leave()
        self._housekeeper.report(leaving=True)
