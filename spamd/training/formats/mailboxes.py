"""Single mails and mbox files. The standard library's mbox cannot read a compressed stream."""

import re
from collections.abc import Iterator

from spamd import limits
from spamd.errors import InputError
from spamd.message.document import Message
from spamd.training.files.input_file import InputFile, line_runs
from spamd.training.files.rows import Options, Row, Source, bad_row

# With the date, since not every program quotes a body's lines that start with "From ".
_SEPARATOR = re.compile(rb"From \S.{0,300}?\s(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? .{0,20}\d:\d\d")
# Without one, it needs a header on the next line.
_BARE_SEPARATOR = re.compile(rb"From [^\s:]*(?:[ \t][^\n]{0,80}\d:\d\d[^\n]{0,40})?[ \t\r]*\n")
_HEADER = re.compile(rb"[A-Za-z][\w.-]*:")
_BINARY = re.compile(rb"[\0-\x08\x0e-\x1a]")
_EMLX_LENGTH = re.compile(rb"(\d{1,12}) *\r?\n")
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_EMLX_DELETED = 2
_USUAL_BYTES = 2**16  # a read sets aside all that it is asked for
_NO_MBOX = "An mbox starts with a `From ` line. For one mail, use --format eml."
_QUOTED = re.compile(rb"^>(>*From )", re.MULTILINE)
_HEADERS = re.compile(rb"(?:[\w.-]+:.*\n(?:[ \t].*\n)*)+")
_MAIL_HEADER = re.compile(rb"^(?:from|received|return-path|message-id|subject|mime-version):", re.I | re.MULTILINE)


def mail_format(start: bytes) -> str | None:
    if _SEPARATOR.match(start):
        return "mbox"
    first_line = _BARE_SEPARATOR.match(start) or _EMLX_LENGTH.match(start)
    headers = _HEADERS.match(start, first_line.end() if first_line else 0)
    if not (headers and _MAIL_HEADER.search(headers[0])):
        return None
    return "eml" if not first_line else "mbox" if first_line.re is _BARE_SEPARATOR else "emlx"


def not_mail(name: str) -> InputError:
    return InputError(f"{name} is not a mail, nor any text. Move it away, or decrypt or convert it.")


def read_eml(file: InputFile, _: Options) -> Iterator[Row]:
    with file.bytes() as stream:
        mail = stream.read(_USUAL_BYTES)
        if len(mail) == _USUAL_BYTES:
            mail += stream.read(limits.MESSAGE_BYTES)
    if not (_HEADER.match(mail) or mail.startswith(b"From ")) and _BINARY.search(mail, 0, 512):
        raise not_mail(file.name)
    yield Row(Message(mail=mail), None, file.name, 1)


def read_emlx(file: InputFile, _: Options) -> Iterator[Row]:
    """Apple Mail's: the mail's length, the mail, and a property list."""
    with file.bytes() as stream:
        if not (length := _EMLX_LENGTH.fullmatch(stream.readline(20))):
            raise bad_row(
                file.name, 1, "An .emlx starts with the length of its mail. For a plain one, use --format eml."
            )
        row = Row(Message(mail=stream.read(min(int(length[1]), limits.MESSAGE_BYTES + 1))), None, file.name, 1)
        flags = _EMLX_FLAGS.search(stream.read(_USUAL_BYTES))
    if flags and int(flags[1]) & _EMLX_DELETED:
        row.source = Source("", "", skipped="deleted")
    yield row


def read_mbox(file: InputFile, _: Options) -> Iterator[Row]:
    mail, start, bare = bytearray(), 0, b""

    def finished() -> Row:
        unquoted = _QUOTED.sub(rb"\1", mail) if b">From " in mail else bytes(mail)
        return Row(Message(mail=unquoted), None, file.name, start)

    for number, lines in line_runs(file, b"From "):
        if not start:
            lines = lines.removeprefix(b"\xef\xbb\xbf")
        if bare:
            if _HEADER.match(lines):
                if start:
                    yield finished()
                mail, start = bytearray(), number - 1
            elif not start:
                raise bad_row(file.name, number - 1, _NO_MBOX)
            elif len(mail) <= limits.MESSAGE_BYTES:
                mail += bare
            bare = b""
        if _SEPARATOR.match(lines):
            if start:
                yield finished()
            mail, start = bytearray(), number
        elif _BARE_SEPARATOR.match(lines):
            bare = lines
        elif not start and (stray := lines.lstrip()):
            raise bad_row(file.name, number + lines.count(b"\n", 0, -len(stray)), _NO_MBOX)
        elif len(mail) <= limits.MESSAGE_BYTES:
            mail += lines
    if start:
        mail += bare
        yield finished()
