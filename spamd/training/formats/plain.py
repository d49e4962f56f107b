"""Plain text: a message on each line, or one in the whole file."""

from collections.abc import Iterator

from spamd import limits
from spamd.message.document import Message
from spamd.training.files.input_file import InputFile
from spamd.training.files.rows import Options, Row


def read_lines(file: InputFile, options: Options) -> Iterator[Row]:
    for number, line in enumerate(file.text_lines(options.encoding), 1):
        if text := line.strip():
            yield Row(Message(text), None, file.name, number)


def read_whole(file: InputFile, options: Options) -> Iterator[Row]:
    with file.text(options.encoding) as text:
        yield Row(Message(text.read(limits.MESSAGE_BYTES + 1).strip()), None, file.name, 1)
