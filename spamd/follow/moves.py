"""What it means that a mail has turned up in a folder."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from spamd.follow.mailbox import Folder, Head
from spamd.message import mime
from spamd.message.headers import split_headers
from spamd.settings import NORMAL, SPAM

JUNK, OUTSIDE = b"j", b"o"
"""The side on which a mail was last seen."""
UNLEARNT = {SPAM: b"J", NORMAL: b"O"}
"""In place of a side, until a move's label is learnt. Wherever the mail then turns up, a person put it there."""
IGNORED = ("trash", "drafts", "not mail", "unclear")

# With its hops, so that a mail that is sent again is not taken for one that has moved.
_OF_A_DELIVERY = frozenset(b"received from to subject date message-id".split())


class Seen(NamedTuple):
    folder: Folder
    key: str
    delivery: bytes
    """A digest that a move does not change."""
    is_old: bool
    """Whether it was received before its mailbox was followed."""
    is_flagged: bool
    """By spamd."""
    is_filtered: bool
    """Whether any filter has called it spam."""
    message_id: bytes

    @classmethod
    def of(cls, folder: Folder, head: Head, since: float, prefix: str) -> "Seen":
        headers, _ = split_headers(head.start, mime.headers_start(head.start))
        lasting = [name + b":" + b"".join(value.split()) for name, value in headers.items() if name in _OF_A_DELIVERY]
        digest = hashlib.sha256(b"\n".join(lasting) or head.start).digest()[:12]
        names = (f"{prefix.lower()}flag".encode(), b"x-spam-flag", b"x-spam")
        flags = [headers.first(name).strip().lower().startswith(b"yes") for name in names]
        message_id = headers.first(b"message-id").strip()
        return cls(folder, head.key, digest, head.received < since, flags[0], any(flags), message_id)


class Move(NamedTuple):
    seen: Seen
    side: bytes | None
    """To remember, if any."""
    label: str | None = None
    is_vote: bool = True


def meaning(copies: Sequence[Seen], was: bytes | None, *, is_first_look: bool, flagged_is_filed: bool) -> Move:
    """Of one delivery's copies that have turned up since the last look."""
    junked = next((each for each in copies if each.folder.role == "junk"), None)
    kept = next((each for each in copies if each.folder.role != "junk"), None)
    seen = junked or copies[0]
    if was in UNLEARNT.values():
        is_kept = kept and (not junked or was == UNLEARNT[NORMAL])
        return Move(kept, OUTSIDE, NORMAL) if kept and is_kept else Move(seen, JUNK, SPAM)
    if is_first_look and seen.is_old:
        return Move(seen, JUNK if junked else None)
    if junked and kept and was:  # copied, and seen again: neither copy is known to be the later
        return Move(seen, was)
    if junked:
        is_by_hand = was == OUTSIDE or (was is None and not junked.is_filtered)
        return Move(seen, JUNK, SPAM if is_by_hand else None)
    if was == JUNK or (was is None and seen.folder.role == "ham"):
        return Move(seen, OUTSIDE, NORMAL)
    if was is None and seen.folder.role == "sent" and not seen.is_old:
        return Move(seen, None, NORMAL, is_vote=False)
    if was is None and seen.is_flagged and flagged_is_filed and not seen.is_old:  # it left Junk between two looks
        return Move(seen, OUTSIDE, NORMAL)
    return Move(seen, OUTSIDE if seen.is_filtered else was)
