"""A small sample for the demo. Its messages are made up, and were written and labelled by a model."""

from importlib.resources import files

NEW_SPAM = "Hi, I saw your photos and I think you would be a lovely ambassador for our jewellery, can we talk?"
NEW_SPAM_AGAIN = "Hello, I saw your photos, you would be a lovely ambassador for our jewellery brand"


def examples() -> list[tuple[str, str]]:
    """Texts with their labels, to learn from."""
    return _read("examples.tsv")


def traffic() -> list[tuple[str, str]]:
    """Other texts with their labels, to classify."""
    return _read("traffic.tsv")


def _read(name: str) -> list[tuple[str, str]]:
    rows = [line.split("\t") for line in (files(__name__) / name).read_text(encoding="utf-8").splitlines()[1:]]
    return [(text, label) for label, text in rows]
