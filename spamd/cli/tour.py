"""A tour on a throwaway server."""

import os
import random
import secrets
import socket
import subprocess
import sys
import threading
import time
import webbrowser
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from typing import Any

import click
from msgspec.structs import replace

from spamd import Client, Message, sample
from spamd.admin.waiting import waiting_groups
from spamd.cli.common import printable, progress, verdict_line
from spamd.engine.configure import store_settings
from spamd.errors import UnavailableError
from spamd.message.document import read
from spamd.settings import ModelSettings, Settings
from spamd.store.database import Database
from spamd.store.redis.private import throwaway
from spamd.training.corpus import Corpus
from spamd.training.files.reading import opened
from spamd.training.teaching import teach

_MOST_TAUGHT, _SHOWN, _WAVE = 5000, 8, 300


def in_browser() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address, token = f"127.0.0.1:{probe.getsockname()[1]}", secrets.token_urlsafe(16)
    with (
        _daemon({}, "default", SPAMD_HTTP_LISTEN=address, SPAMD_HTTP_TOKEN=token) as client,
        suppress(KeyboardInterrupt),
    ):
        client.learn_many(sample.examples())
        _heading(f"The review page is at  {(url := f'http://{address}/#token={token}')}  Ctrl-C ends the demo.")
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        client.classify_many(sample.wave(_WAVE))
        chance, pairs = random.Random(1), sample.live()
        for number, (message, label) in enumerate(cycle(chance.sample(pairs, len(pairs))), 1):
            client.classify(replace(message, id=f"m{number}"))
            if number > len(pairs) // 2:  # the first come at once, so that the page is not empty
                if chance.random() < 0.1:  # as if users reported some
                    client.learn(Message(id=f"m{number}"), label)
                time.sleep(chance.expovariate(1))


def of_sample() -> None:
    with _daemon({}, "default") as client:
        _heading(f"Teaching {len(sample.examples())} labelled messages through spamd:feedback")
        client.learn_many(sample.examples())
        _heading("New messages go to spamd:messages, and verdicts come from spamd:verdicts")
        for number, (text, _) in enumerate(sample.traffic(), 1):
            _show(client, Message(text, id=f"m{number}"))
        _heading("A new kind of spam gets through")
        _show(client, Message(sample.NEW_SPAM, id="new"))
        _heading("A moderator corrects it:  XADD spamd:feedback * id new label spam")
        click.echo(f"  {client.learn(Message(id='new'), 'spam')}")
        _heading("The next one like it is caught at once")
        _show(client, Message(sample.NEW_SPAM_AGAIN, id="next"))
        _clear_wave(client)
    _heading("Nothing was kept. To see the review page:  spamd demo --web   To start for real:  spamd run")


def _clear_wave(client: Client) -> None:
    posts = sample.wave(_WAVE)
    _heading(f"{_WAVE} posts come in a wave, in words that look normal")
    for message in posts[:2]:
        _show(client, message)
    client.classify_many(posts[2:])
    ids, states = {each.id for each in posts}, dict[str | None, str]()

    def follow() -> Counter[str]:
        for result in client.results("demo", idle_seconds=0.5):
            states[result.id] = "held" if result.unsure else "hidden" if result.is_sure_spam else "shown"
        return Counter([states[each] for each in ids])

    _heading("They wait for a person as one group. A program that reads verdicts and decisions holds them back")
    deadline = time.monotonic() + 30
    while (counts := follow())["held"] < _WAVE // 2 and time.monotonic() < deadline:
        pass
    click.echo(f"  {counts['held']} held, {counts['hidden']} hidden, {counts['shown']} shown")
    first = waiting_groups(client._database, [client.model], 0, 1).groups[0].id
    _heading(f"A moderator labels the group:  XADD spamd:feedback * id {first} label spam")
    client.learn(Message(id=first), "spam")
    counts = follow()
    click.echo(f"  {counts['held']} held, {counts['hidden']} hidden, {counts['shown']} shown")


def of_files(names: tuple[str, ...], given: dict[str, Any]) -> None:
    with opened(names) as files:
        corpus = Corpus(files, {}, "demo", progress, **given)
        with _daemon({"demo": corpus.settings}, "demo") as client:
            _play(client, corpus)
    _heading("Nothing was kept. To measure these files:  spamd eval FILE   To learn them:  spamd train FILE")


def _play(client: Client, corpus: Corpus) -> None:
    pairs, held_back = corpus.mixed(), min(200, corpus.total // 5 + 1)
    taught = min(corpus.total - held_back, _MOST_TAUGHT)
    _heading(f"Teaching {taught:,} of your {corpus.total:,} messages through spamd:feedback")
    teach(lambda batches: map(client.learn_many, batches), corpus, islice(pairs, taught))
    _heading(f"The next {held_back} go to spamd:messages, and verdicts come from spamd:verdicts")
    new = [(replace(row.message, id=f"m{n}"), label) for n, (row, label) in enumerate(islice(pairs, held_back), 1)]
    for label in corpus.settings.labels:
        for message in [message for message, own in new if own == label][: max(1, _SHOWN // len(corpus.counts))]:
            _show(client, message)
    verdicts = client.classify_many(message for message, _ in new)
    wrong = [pair for pair, verdict in zip(new, verdicts, strict=True) if verdict.label != pair[1]]
    _heading(f"{held_back - len(wrong)} of {held_back} got your label" + (". One that did not:" if wrong else ""))
    for message, label in wrong[:1]:
        _show(client, message)
        _heading(f"A moderator corrects it:  XADD spamd:feedback * model demo id {message.id} label {label}")
        click.echo(f"  {client.learn(Message(id=message.id), label)}")
        _show(client, message)


@contextmanager
def _daemon(models: dict[str, ModelSettings], model: str, **variables: str) -> Iterator[Client]:
    _heading("Starting a throwaway Redis and a worker (the first start compiles, for up to a minute)")
    with throwaway() as server:
        database = Database(Settings(redis_url=server.url))
        store_settings(database, models, overwrite=True)
        # The user's own settings must not reach the tour.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SPAMD_")}
        environment |= {"SPAMD_CONFIG": os.devnull, "SPAMD_LOG_LEVEL": "error", "SPAMD_REDIS_URL": server.url}
        command = [sys.executable, "-m", "spamd", "run", "--workers", "1"]
        with (
            subprocess.Popen(command, env=environment | variables) as daemon,
            Client(server.url, model=model) as client,
        ):
            try:
                while not database.workers():
                    if daemon.poll() is not None:
                        raise UnavailableError("The demo's worker did not start. Its log is above.")
                    time.sleep(0.1)
                yield client
            finally:
                daemon.terminate()


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _show(client: Client, message: Message) -> None:
    verdict, document = client.classify(message), read(message.text, message.mail, message.features)
    summary = document.subject or document.text or " ".join((document.features or {}).values())
    click.echo(f"  {verdict_line(verdict)}  {printable(summary, 60)}")
    if sys.stdout.isatty():
        time.sleep(0.15)
