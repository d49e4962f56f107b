"""One file's bytes or text, unpacked, as often as they are asked for."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, AnyStr, NamedTuple

import lz4.frame

from spamd import limits
from spamd.errors import InputError
from spamd.training.files.foreign import refuse_foreign
from spamd.training.files.rows import bad_row
from spamd.zstd import zstd

_PACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip,
    rb"BZh\d(?:1AY&SY|\x17rE8P)": bz2,
    rb"\xfd7zXZ\x00": lzma,
    rb"\x28\xb5\x2f\xfd": zstd,
    rb"\x04\x22\x4d\x18": lz4.frame,
}
_PACKED = re.compile(b"|".join(b"(%b)" % magic for magic in _PACKERS))
_LONGEST_LINE = 2 * limits.MESSAGE_BYTES  # room for escapes
_TOO_LONG = f"This line is past the limit of {limits.MESSAGE_BYTES:,} bytes."
_BLOCK = 2**18
_PACKED_SUFFIX = re.compile(r"\.(gz|bz2|xz|zst|lz4)$", re.IGNORECASE)


class InputFile(NamedTuple):
    path: Path | os.DirEntry[str]
    """Making a Path for each mail of a Maildir would take longer than reading it."""
    name: str
    """For messages to the user."""

    @property
    def unpacked_name(self) -> Path:
        return Path(_PACKED_SUFFIX.sub("", self.name))

    @contextmanager
    def bytes(self) -> Iterator[IO[bytes]]:
        packer = None
        try:
            with io.BufferedReader(io.FileIO(self.path)) as stream:
                if not (magic := _PACKED.match(start := stream.peek(1024))):
                    refuse_foreign(self.name, start[:1024])
                    yield stream
                    return
                packer = list(_PACKERS.values())[(magic.lastindex or 1) - 1]
                with packer.open(stream) as unpacked:
                    refuse_foreign(self.name, unpacked.peek(1024)[:1024])
                    yield unpacked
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
                raise bad_row(self.name, number, _TOO_LONG)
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


def line_runs(file: InputFile, start: bytes) -> Iterator[tuple[int, bytes]]:
    """Whole lines, many at a time, with the number of the first. One with this start comes alone, as does line 1."""
    number, before = 1, re.compile(b"\n(?=%b)" % re.escape(start))
    with file.bytes() as stream:
        while block := stream.read(_BLOCK):
            block += stream.readline(_LONGEST_LINE)
            if len(block) - (last := block.rfind(b"\n", 0, -1) + 1) >= _LONGEST_LINE:
                raise bad_row(file.name, number + block.count(b"\n", 0, last), _TOO_LONG)
            for at, end in pairwise([0, *(found.end() for found in before.finditer(block)), len(block)]):
                second = block.find(b"\n", at, end) + 1 or end
                yield number, block[at:second]
                if second < end:
                    yield number + 1, block[second:end]
                number += block.count(b"\n", at, end)


def unreadable(name: str, error: Exception) -> InputError:
    return InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.")


def not_text(encoding: str) -> str:
    return (
        f"This is not {encoding.removesuffix('-sig')} text. Name its encoding with --encoding, "
        "such as cp1252, latin-1 or utf-16. Save a workbook as CSV, and unpack a zip or tar archive."
    )
