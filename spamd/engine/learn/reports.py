"""A forwarded report teaches what it forwards, and nothing about its reporter.

The first mail that it forwards is the example with the report's id. That holds any others, whose examples follow it.
"""

import hashlib
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from spamd.engine.learn.feedback import Feedback
from spamd.message.authentication import DMARC_FAILED, authenticate
from spamd.settings import SPAM
from spamd.store.body import Body
from spamd.store.model.examples import Example, pack
from spamd.store.model.store import Change, ModelStore
from spamd.weight import Weight


def as_learnt(feedback: Feedback, hosts: Collection[str]) -> Feedback:
    """With the body that its example is to store, which no later setting changes."""
    position, body = feedback.retained or (0, feedback.body)
    if not (body and feedback.label and (body.document.forwarded or body.document.authentication)):
        return feedback
    document, forwarded = replace(body.document, forwarded=()), body.document.forwarded
    authenticate(document, hosts)
    # Any other label is about the mail itself, such as a colleague's forward.
    if forwarded and feedback.label.strip().casefold() == SPAM and DMARC_FAILED not in document.checks:
        document = replace(forwarded[0], others=forwarded[1:])
    body = Body(body.content, pack(document), document, body.owner)
    retained = feedback.retained and (position, body)
    return replace(feedback, body=feedback.body and body, retained=retained, report=body if forwarded else None)


def following(store: ModelStore, planned: Sequence[Change]) -> list[Change]:
    """The changes to the other mails of these reports, for the same commit."""
    wanted: dict[bytes, Example | None] = {}
    for change in planned:
        old, new = change.old.example if change.old else None, change.new
        if old and new and (old.label, old.packed) == (new.label, new.packed):
            continue
        for place in range(len(old.document.others) if old else 0):
            wanted[_id_of(change.id, place)] = None
        for place, document in enumerate((change.document or new.document).others) if new else ():
            identity = _id_of(change.id, place)
            wanted[identity] = new and Example(
                new.label, Weight(), new.time, identity.decode(), pack(document), 0, owner=new.owner, by=new.by
            )
    if not wanted or not (ids := list(wanted.keys() - {each.id for each in planned})):
        return []
    ids.sort()
    changes = []
    for identity, stored in zip(ids, store.examples(ids)[0], strict=True):
        if (new := wanted[identity]) and stored:
            if (stored.example.label, stored.example.packed) != (new.label, new.packed):
                changes.append(Change(identity, stored, new.after(stored.example)))
        elif new or stored:
            changes.append(Change(identity, stored, new))
    return changes


def _id_of(report: bytes, place: int) -> bytes:
    return b"#" + hashlib.sha256(b"f%d:%s" % (place, report)).hexdigest()[:24].encode()
