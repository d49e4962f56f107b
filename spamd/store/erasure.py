"""Deleting entries from the streams."""

from urllib.parse import quote_from_bytes as quote

from spamd.store import scripts
from spamd.store.streams import Streams


def erase(streams: Streams, model: str, recipient: bytes) -> int:
    """Delete the retained entries that name a recipient. Gives their number."""
    keys, deleted = streams.keys, 0
    for stream in (keys.messages, keys.feedback, keys.scored, keys.rejects):
        prefix, name = (
            "original." * (stream == keys.rejects),
            quote(recipient) if stream == keys.scored else recipient,
        )
        after = b"0-0"
        while after:
            is_input = int(stream in (keys.messages, keys.feedback))
            after, count = streams.link.call(*scripts.ERASE([stream], after, prefix, model, name, is_input))
            deleted += count
    return deleted
