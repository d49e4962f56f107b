"""Going through a whole stream, and deleting single entries of it."""

import time
from collections.abc import Iterator, Mapping
from itertools import chain

from spamd.errors import BusyError
from spamd.store import scripts
from spamd.store.redis.client import as_dict
from spamd.store.streams.partition import Fields, Partition

_PATIENCE_SECONDS = 60


def entries(partition: Partition, stream: str) -> Iterator[tuple[bytes, Fields]]:
    after = b"0-0"
    while page := partition.redis.call(*scripts.PAGE([stream], after, 2**22)):
        yield from ((entry, as_dict(flat)) for entry, flat in page)
        after = page[-1][0]


def delete(partition: Partition, stream: str, entry: bytes, substitute: Mapping[bytes, bytes], into: str) -> int:
    """The substitute is added only for a consumer group that had not finished the entry."""
    keys = [stream, into, partition.keys.lease] if stream == partition.keys.feedback else [stream, into]
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (deleted := partition.redis.call(*scripts.ERASE(keys, entry, *chain(*substitute.items())))) is None:
        if time.monotonic() > deadline:
            raise BusyError("A worker is still learning feedback that is to be erased. Try again.")
        time.sleep(0.01)
    return int(deleted)
