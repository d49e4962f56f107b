"""The commands that go through many messages, from their start to their end, beside ``Filter.learn_many``."""

import csv
import json
import subprocess
from pathlib import Path

import spamd
from benchmarks.speed import corpus, load
from spamd.training.files.reading import opened, read_rows
from spamd.training.files.rows import Options
from tests.rig import SPAMD, Server

_COUNTS = {"text": 200_000, "mail": 20_000}
_FOLDERS = {"normal": "Inbox", "spam": "Junk"}


def command(server, *arguments):
    """Its seconds on the clock."""
    whole = [*SPAMD, *map(str, arguments), *(["--redis", server.url] if server else [])]
    return load.seconds(lambda: subprocess.run(whole, check=True, capture_output=True))


def distinct(kind, count):
    """No repeats, which `train` would skip and ``learn_many`` would not."""
    pairs = corpus.generated(kind, count)
    return [(f"{text} {n}", label) for n, (text, label) in enumerate(pairs)] if kind == "text" else pairs


def _write_csv(path, pairs):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *pairs])


def write_json_lines(path, pairs):
    path.write_text("".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in pairs))


def _write_mboxes(path, pairs):
    path.mkdir()
    for label, name in _FOLDERS.items():
        mails = (b"From ann Sat Jan  2 10:00:00 2027\n%b\n" % mail for mail, own in pairs if own == label)
        (path / name).write_bytes(b"".join(mails))


def _write_maildir(path, pairs):
    folders = {"normal": path / "cur", "spam": path / ".Junk/cur"}
    for each in folders.values():
        each.mkdir(parents=True)
    for number, (mail, label) in enumerate(pairs):
        (folders[label] / f"{number:08}.host:2,S").write_bytes(mail)


_WRITERS = {
    "text": {"CSV": _write_csv, "JSON Lines": write_json_lines},
    "mail": {"mbox": _write_mboxes, "Maildir": _write_maildir},
}


def tools(folder, parts=(10, 1)):
    """A train's ratio is its share of the speed of ``learn_many``. The others' is to the faster train."""
    result = {}
    with Server(folder) as server:
        for kind, count in _COUNTS.items():
            pairs = distinct(kind, count // min(parts))
            for part in parts:
                (own := Path(folder, f"{kind}-{part}")).mkdir()
                figures = _measured(server, own, pairs[: count // part], _WRITERS[kind])
                result |= {f"{count // part:,} {kind}s: {name}": value for name, value in figures.items()}
    return result


def _measured(server, folder, pairs, writers):
    figures, trains = {}, []
    for name, write in writers.items():
        write(path := folder / name.replace(" ", "-"), pairs)
        # In the order in which the command reads them, since a run of one label is rehearsed.
        with opened([str(path)]) as files:
            read = [(row.message.mail or row.message.text, row.label) for row in read_rows(files, Options())]
        server.client.flushall()
        with spamd.Filter(server.url) as spam_filter:
            figures[f"learn_many as {name}, s"] = alone = load.seconds(spam_filter.learn_many, read)
        server.client.flushall()
        trains.append(took := command(server, "train", path))
        figures[f"train {name}, s and ratio"] = [took, alone / took]
    export = folder / "export.jsonl"
    for arguments in (["export", export], ["import", export, "--yes"], ["rebuild"]):
        took = command(server, *arguments)
        figures[f"{arguments[0]}, s and ratio"] = [took, min(trains) / took]
    return figures
