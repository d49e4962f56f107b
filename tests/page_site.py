"""One daemon for all tests of the page. Each test has a model of its own, and so a queue of its own."""

import json
import random
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from benchmarks.moderation import settle
from spamd import Filter
from spamd.cli import main
from spamd.settings import Settings
from spamd.store.database import Database
from tests.rig import Daemon, Server

ODD = "quartz lantern verbena gondola trellis marmot sextant fjord"
PREFIX = "forum"
MODELS = [f"m{n}" for n in range(24)]
FIVE = ["news", "sport", "weather", "classified_ads", "other"]
CONFIG = f"""prefix = "{PREFIX}"
models.five.labels = {FIVE}
models.topics.labels = {FIVE}
models.empty.labels = ["it's junk", "fine"]
models.table = {{estimator = "categorical", labels = ["-1", "+1"]}}
""" + "".join(f"models.{name} = {{}}\n" for name in MODELS)


def nonsense(count):
    """Texts by id, no two alike."""
    chance = random.Random(1)
    return {f"t{n}": " ".join("".join(chance.choices("bdgklmaeiou", k=7)) for _ in range(6)) for n in range(count)}


def card(page, identity):
    return page.locator(".card", has=page.locator(".id").get_by_text(identity, exact=True))


def state(card):
    return card.locator("> .decision .state")


def button(card, name):
    return card.locator("> .decision").get_by_role("button", name=name, exact=True)


def shown(page):
    return page.locator(".card .id").all_inner_texts()


class Site(SimpleNamespace):
    def send(self, texts, **fields):
        messages = [{"id": name, "text": text, "model": self.model, **fields} for name, text in texts.items()]
        self.http.post("/v1/classify", json=messages).raise_for_status()
        settle(self.database, self.model)

    def labels(self):
        found = self.http.get("/v1/labels", params={"model": self.model, "limit": 200}).json()["labels"]
        return {each["id"]: each["label"] for each in found if each["by"]}

    def waiting(self):
        return self.http.get("/v1/queue", params={"model": self.model}).json()["waiting"]

    def teach(self, labelled, by="", model=None):
        with Filter(self.server.url, model=model or self.model, prefix=PREFIX) as spam_filter:
            spam_filter.learn_many(labelled, by=by)

    def cli(self, *arguments, input=None):
        env = {"SPAMD_REDIS_URL": self.server.url, "SPAMD_PREFIX": PREFIX, "SPAMD_CONFIG": str(self.config)}
        result = CliRunner().invoke(main, arguments, input=input, env=env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def new_token(self, name, role="moderator"):
        return self.cli("token", "add", name, "--role", role).split()[0]

    def visit(self, page, view, token="t0ken"):
        kept = {"spamd-token": token, "spamd-model": self.model}
        page.add_init_script(f"if (location.host) Object.assign(sessionStorage, {json.dumps(kept)})")
        page.goto(f"{self.url}/#{view}")

    def open(self, page, token="t0ken", url=None):
        """With a clock that runs, and that a test can put forward."""
        page.clock.install()
        page.add_init_script(f"if (location.host) sessionStorage.setItem('spamd-model', '{self.model}')")
        page.goto(f"{url or self.url}/#token={token}")
        expect(page.get_by_role("heading", level=1)).to_contain_text("waiting")


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:
        server = stack.enter_context(Server(folder))
        daemon = Daemon(server.url, folder, CONFIG, "--http", "127.0.0.1:0", env={"SPAMD_HTTP_TOKEN": "t0ken"})
        (listening,) = stack.enter_context(daemon).ready().logged("listening")
        url = f"http://127.0.0.1:{listening['address'][1]}"
        http = httpx.Client(base_url=url, headers={"authorization": "Bearer t0ken"}, timeout=60, trust_env=False)
        database = Database(Settings(redis_url=server.url, prefix=PREFIX))
        stack.callback(database.redis.close)
        stack.enter_context(http)
        yield Site(server=server, url=url, http=http, database=database, config=daemon.config, unused=iter(MODELS))


@pytest.fixture
def site(deployment):
    return Site(**vars(deployment), model=next(deployment.unused))
