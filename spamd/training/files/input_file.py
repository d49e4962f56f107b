"""One file's bytes or text, unpacked, as often as they are asked for."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, AnyStr, NamedTuple

import lz4.frame

from spamd import limits
from spamd.errors import InputError
from spamd.training.files.foreign import refuse_foreign
from spamd.training.files.rows import bad_row

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PACKERS: dict[re.Pattern[bytes], Any] = {
    re.compile(rb"\x1f\x8b"): gzip,
    re.compile(rb"BZh\d(1AY&SY|\x17rE8P)"): bz2,
    re.compile(rb"\xfd7zXZ\x00"): lzma,
    re.compile(rb"\x28\xb5\x2f\xfd"): zstd,
    re.compile(rb"\x04\x22\x4d\x18"): lz4.frame,
}
_LONGEST_LINE = 2 * limits.MESSAGE_BYTES  # room for escapes
_PACKED_SUFFIX = re.compile(r"\.(gz|bz2|xz|zst|lz4)$", re.IGNORECASE)


class InputFile(NamedTuple):
    path: Path
    name: str
    """For messages to the user."""

    @property
    def unpacked_name(self) -> Path:
        return Path(_PACKED_SUFFIX.sub("", self.name))

    @contextmanager
    def bytes(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self.path.open("rb"))
                start = stream.peek(10)
                packer = next((packer for magic, packer in _PACKERS.items() if magic.match(start)), None)
                if packer:
                    stream = stack.enter_context(packer.open(stream))
                refuse_foreign(self.name, stream.peek(1024)[:1024])
                yield stream
        except RuntimeError as error:
            if packer is not lz4.frame:  # which has no error class of its own
                raise
            raise unreadable(self.name, error) from None
        except (OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
            raise unreadable(self.name, error) from None

    @contextmanager
    def text(self, encoding: str) -> Iterator[IO[str]]:
        try:
            with self.bytes() as stream, io.TextIOWrapper(stream, encoding) as text:
                yield text
        except UnicodeError:
            raise bad_row(self.name, self._undecodable_line(encoding), not_text(encoding)) from None

    def lines(self, stream: IO[AnyStr]) -> Iterator[AnyStr]:
        """A small compressed file can hold a line that is larger than the memory."""
        number = 0
        while line := stream.readline(_LONGEST_LINE):
            number += 1
            if len(line) == _LONGEST_LINE:
                raise bad_row(self.name, number, f"This line is past the limit of {limits.MESSAGE_BYTES:,} bytes.")
            yield line

    def text_lines(self, encoding: str) -> Iterator[str]:
        with self.text(encoding) as text:
            yield from self.lines(text)

    def _undecodable_line(self, encoding: str) -> int:
        decoder, number = codecs.getincrementaldecoder(encoding)(), 1
        with self.bytes() as stream:
            for number, line in enumerate(self.lines(stream), 1):
                try:
                    decoder.decode(line)
                except UnicodeError:
                    return number
        return number


def unreadable(name: str, error: Exception) -> InputError:
    return InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.")


def not_text(encoding: str) -> str:
    return (
        f"This is not {encoding.removesuffix('-sig')} text. Name its encoding with --encoding, "
        "such as cp1252, latin-1 or utf-16. Save a workbook as CSV, and unpack a zip or tar archive."
    )
