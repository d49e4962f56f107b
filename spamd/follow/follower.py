"""Looking at each mailbox in turn. Its place is saved only after its labels are learnt."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from spamd import logs
from spamd.batches import batches
from spamd.errors import InputError, MailboxError, SettingsError, SpamdError, UnavailableError
from spamd.follow.agreement import Agreement
from spamd.follow.mailbox import Arrivals, Folder, Mailbox
from spamd.follow.moves import IGNORED, UNLEARNT, Move, Seen, meaning
from spamd.message.document import Message
from spamd.message.forwards import may_forward
from spamd.message.identity import id_bytes
from spamd.people import person
from spamd.settings import NORMAL, SPAM, Settings
from spamd.store.body import Body
from spamd.store.database import Database
from spamd.store.followed import MAILS_A_LOOK, Place, first_start

_LONGEST_PAUSE_SECONDS = 60


class Follower:
    def __init__(self, settings: Settings, database: Database, mailboxes: Callable[[], Sequence[Mailbox]]) -> None:
        self._settings, self._database, self._mailboxes = settings, database, mailboxes
        self._agreement = Agreement(database, settings.follow.model, settings.mail.people_to_agree)
        self._pauses: dict[str, tuple[float, float]] = {}
        """For each mailbox that fails: how long it is left alone, and until when."""

    def run(self) -> None:
        trouble = logs.Trouble("cannot follow now")
        while True:
            try:
                self.look()
            except (UnavailableError, SettingsError) as error:
                trouble.note(error)
            else:
                if trouble.noted_at > 0:
                    trouble.end()
            time.sleep(self._settings.follow.seconds)

    def look(self) -> list[Exception]:
        """At every mailbox. One that fails holds up no other."""
        model, failures = self._settings.follow.model, list[Exception]()
        if model not in self._database.model_names():
            raise SettingsError(f"There is no model {model!r} for follow.model.")
        if not {SPAM, NORMAL} <= set(self._database.model(model).state().settings.labels):
            raise SettingsError(f"Folders teach spam and normal, which the model {model!r} does not have.")
        # What an erasure removed is not learnt again from the mailbox.
        start = max(first_start(self._database.redis, self._database.keys), self._database.erased_at() / 1e6)
        for mailbox in self._mailboxes():
            pause, until = self._pauses.get(mailbox.name, (0.5, 0))
            if time.monotonic() < until:
                continue
            try:
                with mailbox.opened():
                    self._look_at(mailbox, start)
                self._pauses.pop(mailbox.name, None)
            except Exception as error:
                if isinstance(error, SpamdError) and not isinstance(error, MailboxError | InputError):
                    raise  # it is not this mailbox's fault
                failures.append(error)
                cause = {"cause": str(error)} if isinstance(error, SpamdError) else logs.fault(error)
                logs.log.warning("cannot read a mailbox", mailbox=mailbox.name, **cause)
                self._pauses[mailbox.name] = min(2 * pause, _LONGEST_PAUSE_SECONDS), time.monotonic() + 2 * pause
        return failures

    def _look_at(self, mailbox: Mailbox, start: float) -> None:
        follow, mail = self._settings.follow, self._settings.mail
        address = f"{mailbox.user}@{follow.domain}" if follow.domain and "@" not in mailbox.user else mailbox.user
        who = id_bytes(person(address, mail), "user")
        place = Place(self._database.redis, self._database.keys, follow.model, who, mailbox.name)
        # Junk comes last: mail that moves there meanwhile is then seen on both sides, which counts as Junk.
        folders = sorted((f for f in mailbox.folders() if f.role not in IGNORED), key=lambda f: f.role == "junk")
        is_first_look, since = place.since is None, start if place.since is None else place.since
        changed = [each for each in folders if not each.stamp or each.stamp != place.stamps.get(each.name)]
        if not (changed or is_first_look or place.is_unfinished):
            return
        arrived = self._arrivals(mailbox, changed, place.cursors([f.name for f in changed]), since * is_first_look)
        if place.is_unfinished or any(each.is_renumbered for each in arrived.values()):
            # All of them, so that a copied mail shows on both sides, and one that went back under its old name shows.
            arrived = self._arrivals(mailbox, folders, [b""] * len(folders), since * is_first_look)
        copies = defaultdict[bytes, list[Seen]](list)
        for folder, arrivals in arrived.items():
            for head in mailbox.heads(folder, arrivals.keys[-MAILS_A_LOOK:]):
                seen = Seen.of(folder, head, since, mail.header_prefix)
                copies[seen.delivery].append(seen)
        moves = [
            meaning(each, was, is_first_look=is_first_look, flagged_is_filed=follow.flagged_is_filed)
            for each, was in zip(copies.values(), place.sides(list(copies)), strict=True)
        ]
        sent = [each.seen for each in moves if each.seen.folder.role == "sent" and not each.seen.is_old]
        self._database.sent.add(each.message_id for each in sent)
        sides = {each.seen.delivery: each.side for each in moves if each.side}
        if unlearnt := {each.seen.delivery: UNLEARNT[each.label] for each in moves if each.label and each.side}:
            place.begin(unlearnt)
        for batch in batches(_labelled(mailbox, who, moves, sides), lambda each: len(each[0].packed)):
            self._agreement.teach(who, batch)
        place.save(
            since,
            {folder.name: (folder.stamp, arrivals.cursor) for folder, arrivals in arrived.items()},
            place.stamps.keys() - {each.name for each in folders},
            sides,
        )

    @staticmethod
    def _arrivals(
        mailbox: Mailbox, folders: Sequence[Folder], cursors: Sequence[bytes], since: float
    ) -> dict[Folder, Arrivals]:
        """Old mail in Junk is wanted too, since it may be taken out."""
        pairs = zip(folders, cursors, strict=True)
        return {each: mailbox.arrivals(each, cursor, 0 if each.role == "junk" else since) for each, cursor in pairs}


def _labelled(
    mailbox: Mailbox, who: bytes, moves: Sequence[Move], sides: dict[bytes, bytes]
) -> Iterator[tuple[Body, str, bool]]:
    for seen, _, label, is_vote in moves:
        if label and (mail := mailbox.read(seen.folder, seen.key)):
            try:
                body = Body.of(Message(mail=mail), who)
                if is_vote or not may_forward(body.document):  # what someone sends on may be spam that they report
                    yield body, label, is_vote
            except InputError as error:
                logs.log.warning("skipped a mail", mailbox=mailbox.name, cause=str(error))
        elif label:  # it has moved on, and is learnt where it turns up
            sides.pop(seen.delivery, None)
