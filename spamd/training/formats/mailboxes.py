"""Single mails and mbox files. The standard library's mbox cannot read a compressed stream."""

import re
from collections.abc import Iterator

from spamd import limits
from spamd.message.document import Message
from spamd.training.files.input_file import InputFile
from spamd.training.files.rows import Options, Row, bad_row

# With the date, since not every program quotes a body's lines that start with "From ".
_SEPARATOR = re.compile(rb"From \S.{0,300}?\s(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? .{0,20}\d:\d\d")
_QUOTED = re.compile(rb"^>(>*From )", re.MULTILINE)
_HEADERS = re.compile(rb"(?:[\w.-]+:.*\n(?:[ \t].*\n)*)+")
_MAIL_HEADER = re.compile(rb"^(?:from|received|return-path|message-id|subject|mime-version):", re.I | re.MULTILINE)


def mail_format(start: bytes) -> str | None:
    if _SEPARATOR.match(start):
        return "mbox"
    headers = _HEADERS.match(start)
    return "eml" if headers and _MAIL_HEADER.search(headers[0]) else None


def read_eml(file: InputFile, _: Options) -> Iterator[Row]:
    with file.bytes() as stream:
        yield Row(Message(mail=stream.read(limits.MESSAGE_BYTES + 1)), None, file.name, 1)


def read_mbox(file: InputFile, _: Options) -> Iterator[Row]:
    mail, start = bytearray(), 0

    def finished() -> Row:
        unquoted = _QUOTED.sub(rb"\1", mail) if b">From " in mail else bytes(mail)
        return Row(Message(mail=unquoted), None, file.name, start)

    with file.bytes() as stream:
        for number, line in enumerate(file.lines(stream), 1):
            if not start:
                line = line.removeprefix(b"\xef\xbb\xbf")
            if line.startswith(b"From ") and _SEPARATOR.match(line):
                if start:
                    yield finished()
                mail, start = bytearray(), number
            elif not start and line.strip():
                raise bad_row(file.name, number, "An mbox starts with a `From ` line. For one mail, use --format eml.")
            elif len(mail) <= limits.MESSAGE_BYTES:
                mail += line
    if start:
        yield finished()
