"""The headers that are evidence: only those that senders and relays write.

Scanners and mailboxes add theirs between scoring and learning, under names that no list could keep up with.
"""

import numpy as np
from numpy.typing import NDArray

from spamd.compiled import Indices, compiled_nogil, inner
from spamd.message.headers import END, NAME, NAME_END, NAME_START, START, number

VALUE_BYTES = 200

_WITH_VALUE = (
    b"from to cc reply-to sender message-id x-mailer user-agent organization list-id precedence "
    b"x-priority x-msmail-priority importance x-mimeole x-originating-ip auto-submitted".split()
)
_BY_NAME_ALONE = (
    b"subject date mime-version content-type content-transfer-encoding in-reply-to references "
    b"list-unsubscribe errors-to dkim-signature".split()
)
_NAMES, _VALUES = np.array([*map(number, _WITH_VALUE + _BY_NAME_ALONE)], np.int32), len(_WITH_VALUE)
_RECEIVED, _HOPS = number(b"received"), 3
_LONGEST_NAME = 30
_TAB, _NEWLINE, _RETURN, _SPACE, _COLON, _SEMICOLON, _I, _D = b"\t\n\r :;id"


@compiled_nogil
def envelope_of(block: bytes, fields: Indices) -> NDArray[np.uint8]:
    """A line for the first field of each name, and then for each of the first hops, which are the sender's side."""
    lines, size = np.empty((len(_NAMES) + _HOPS) * (2 * VALUE_BYTES + _LONGEST_NAME + 3), np.uint8), 0

    def add(size: int, start: int, end: int, is_name: bool) -> int:
        for at in range(np.uint32(start), np.uint32(end)):  # unsigned: Numba then skips its test for a negative index
            byte = block[at] | 32 if is_name else block[at]
            # Folded lines are joined by their leading white space.
            lines[np.uint32(size)] = _SPACE if byte == _TAB else byte
            size += (byte != _NEWLINE) & (byte != _RETURN)
        return size

    def begin(size: int, row: int, has_value: bool) -> int:
        size = add(
            size, fields[row, NAME_START], min(fields[row, NAME_END], fields[row, NAME_START] + _LONGEST_NAME), True
        )
        lines[size], lines[size + 1] = _COLON, _SPACE
        return size + 1 + has_value

    seen = hops = 0
    for row in range(len(fields)):
        hops += fields[row, NAME] == _RECEIVED
        for kind in range(len(_NAMES)):
            if fields[row, NAME] == _NAMES[kind] and not seen >> kind & 1:
                seen, size, start = seen | 1 << kind, begin(size, row, kind < _VALUES), fields[row, START]
                size = add(size, start, min(fields[row, END], start + VALUE_BYTES) if kind < _VALUES else start, False)
                lines[size], size = _NEWLINE, size + 1
    for row in range(len(fields)):
        hops -= fields[row, NAME] == _RECEIVED
        if fields[row, NAME] == _RECEIVED and hops < _HOPS:
            start = fields[row, START]
            id_start, id_end, date = _passing(block, start, min(fields[row, END], start + 2 * VALUE_BYTES))
            size = add(add(begin(size, row, True), start, id_start, False), id_end, date, False)
            lines[size], size = _NEWLINE, size + 1
    return lines[: max(size - 1, 0)]


@inner
def _passing(block: bytes, start: int, end: int) -> tuple[int, int, int]:
    """What never comes again of a hop: the span of its queue id, and where its date starts."""
    for at in range(end - 1, start - 1, -1):
        if block[at] == _SEMICOLON:
            end = at
            break
    for at in range(start + 1, end - 3):
        if block[at] == _I and block[at + 1] == _D and block[at - 1] <= _SPACE and block[at + 2] <= _SPACE:
            after = at + 2
            while after < end and block[after] <= _SPACE:
                after += 1
            while after < end and block[after] > _SPACE:
                after += 1
            return at, after, end
    return end, end, end
