"""Messages to measure on: the user's own, or generated ones with a natural spread of words."""

import base64
import random
import string
from functools import cache
from itertools import accumulate, islice

from spamd.training.files.reading import opened, read_rows
from spamd.training.files.rows import Options

_WORDS = 200_000


@cache
def _language():
    chance = random.Random(0)
    words = [
        "".join(chance.choices(string.ascii_lowercase, k=2 + rank.bit_length() // 3 + rank % 3))
        for rank in range(_WORDS)
    ]
    weights = list(accumulate(1 / (rank + 3) ** 1.15 for rank in range(_WORDS)))
    # Spam has a quarter of the words in other places, so the labels overlap as real ones do.
    spam = [words[(rank * 7919) % _WORDS] if rank % 4 == 0 else word for rank, word in enumerate(words)]
    return {"normal": words, "spam": spam}, weights


def _sentences(chance, label, words):
    vocabulary, weights = _language()
    chosen = chance.choices(vocabulary[label], cum_weights=weights, k=words)
    return "".join(
        word + chance.choice([" "] * 12 + [", ", ". ", "!\n", f" {chance.randrange(999)} "]) for word in chosen
    ).capitalize()


def _mail(chance, label, number):
    host, body = (
        f"{_sentences(chance, label, 1).split()[0].strip(',.!')}.example",
        _sentences(chance, label, int(chance.lognormvariate(5.3, 0.8))),
    )
    date = "Sat, 2 Jan 2027 10:00:00 +0000"
    hops = [f"mx{hop}.{host} ([192.0.2.{chance.randrange(255)}])" for hop in range(chance.randint(2, 6))]
    head = "".join(
        f"Received: from {hop}\n\tby mx with ESMTP id {chance.getrandbits(40):X};\n\t{date}\n" for hop in hops
    )
    head += f"From: user{chance.randrange(50)}@{host}\nTo: ann@example.org\nMessage-ID: <{number}@{host}>\n"
    head += f"Date: {date}\nSubject: {' '.join(_sentences(chance, label, 5).split())}\nMIME-Version: 1.0\n"
    plain = f"Content-Type: text/plain; charset=utf-8\n\n{body}\n"
    if chance.random() < 0.7:
        return (head + plain).encode()
    rows = "".join(
        f'<tr><td style="padding: 4px"><a href="http://{host}/{n}">{line}</a></td></tr>\n'
        for n, line in enumerate(body.split("\n"))
    )
    encoded = base64.encodebytes(f"<table>{rows}</table>".encode()).decode()
    html = f"Content-Type: text/html; charset=utf-8\nContent-Transfer-Encoding: base64\n\n{encoded}"
    return f'{head}Content-Type: multipart/alternative; boundary="b"\n\n--b\n{plain}--b\n{html}--b--\n'.encode()


def generated(kind, count, seed=1):
    """Pairs of a message and its label."""
    chance = random.Random(seed)
    labels = chance.choices(["spam", "normal"], [1, 3], k=count)
    if kind == "mail":
        return [(_mail(chance, label, number), label) for number, label in enumerate(labels)]
    return [(_sentences(chance, label, 2 + int(chance.expovariate(1 / 9))), label) for label in labels]


def from_file(path, most=40_000):
    """Anything that `spamd train` reads, with the labels spam and normal."""
    with opened([path]) as sources:
        rows = list(islice(read_rows(sources, Options()), most))
    return [
        (row.message.mail or row.message.text, "spam" if row.label.lower() in ("spam", "1", "true") else "normal")
        for row in rows
    ]


def as_mail(message):
    return (
        message
        if isinstance(message, bytes)
        else b"Content-Type: text/plain; charset=utf-8\n\n" + message.encode(errors="replace") + b"\n"
    )


def fields(message):
    return {"mail": message} if isinstance(message, bytes) else {"text": message.encode(errors="replace")}
