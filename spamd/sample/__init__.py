"""A small sample for the demo. Its messages are made up, and were written and labelled by a model."""

import random
from importlib.resources import files

from spamd.message.document import Message

_MAIL = "From: {}\nSubject: {}\nContent-Type: text/plain; charset=utf-8\n\n{}\n"
_WAVE = "Thanks, I was at home last night and {} told me to ask {} about it, see you there tomorrow"

NEW_SPAM = "Hi, I saw your photos and I think you would be a lovely ambassador for our jewellery, can we talk?"
NEW_SPAM_AGAIN = "Hello, I saw your photos and I think you would be a lovely ambassador for our jewellery brand"


def examples() -> list[tuple[str, str]]:
    """Texts with their labels, to learn from."""
    return _read("examples.tsv")


def traffic() -> list[tuple[str, str]]:
    """Other texts with their labels, to classify."""
    return _read("traffic.tsv")


def live() -> list[tuple[Message, str]]:
    """More messages, mail and hard cases among them, to play as live traffic."""
    mails = [(_MAIL.format(*parts).encode(), label) for label, *parts in _rows("mail.tsv")]
    texts = [(Message(text), label) for text, label in [*traffic(), *_read("live.tsv")]]
    return [*texts, *((Message(mail=mail), label) for mail, label in mails)]


def wave(size: int) -> list[Message]:
    """Posts that vary a little, from many authors."""
    chance, names = random.Random(0), "Ann Bob Eve Kim Lee Max".split()
    texts = [_WAVE.format(chance.choice(names), "".join(chance.choices("bdklmrtaeio", k=7))) for _ in range(size)]
    return [Message(text, id=f"post{n}", author=f"user{chance.randrange(40)}") for n, text in enumerate(texts, 1)]


def _read(name: str) -> list[tuple[str, str]]:
    return [(text, label) for label, text in _rows(name)]


def _rows(name: str) -> list[list[str]]:
    return [line.split("\t") for line in (files(__name__) / name).read_text(encoding="utf-8").splitlines()[1:]]
