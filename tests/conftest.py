import os
from contextlib import ExitStack

import httpx
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

import spamd
from spamd import sample, settings
from spamd.cli import main
from spamd.compiled import stop_interpreting
from spamd.engine.warm_up import warm_up
from spamd.store.redis.private import PrivateRedis, state_folder
from tests.rig import CORPORA, Daemon, Server
from tests.topologies import Cluster

pytest_plugins = ["tests.browser", "tests.page_site"]

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")
stop_interpreting()  # or what a test runs would depend on the tests before it


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and (CORPORA.exists() or "../shared" not in str(report.longrepr)):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """No test meets the settings or the private server of whoever runs it."""
    for name in [name for name in os.environ if name.startswith("SPAMD_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setattr(settings, "SYSTEM_FILE", tmp_path / "etc.toml")
    monkeypatch.setattr("spamd.store.redis.private.SERVICE_FOLDER", tmp_path / "service")
    (tmp_path / "config/spamd").mkdir(parents=True)
    (tmp_path / "config/spamd/spamd.toml").touch()
    private = PrivateRedis(state_folder())
    yield
    private.stop()


@pytest.fixture(scope="session")
def session_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def server(session_server):
    session_server.client.flushall()
    yield session_server
    strays = [key for key in session_server.client.scan_iter(count=1000) if not key.startswith((b"spamd:", b"other:"))]
    assert not strays


@pytest.fixture(scope="module")
def whole_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(whole_cluster):
    for shard in whole_cluster.shards:
        shard.client.flushall()
    return whole_cluster


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(server, stack, tmp_path):
    """Starts a daemon, by default on the test's server, and waits until it is ready."""

    def start(config="", *options, url=server.url, command=(), **more):
        return stack.enter_context(Daemon(url, tmp_path, config, *options, command=command, **more)).ready()

    yield start
    stack.close()


@pytest.fixture
def listening(start, stack):
    """Starts a daemon with both listeners, and gives it with an HTTP client that has the token."""

    def listening(config="", *options, **more):
        daemon = start(
            config,
            "--spamc",
            "127.0.0.1:0",
            "--http",
            "127.0.0.1:0",
            *options,
            env={"SPAMD_HTTP_TOKEN": "t0ken"},
            **more,
        )
        daemon.spamc_port, daemon.http_port = (record["address"][1] for record in daemon.logged("listening"))
        daemon.url = f"http://127.0.0.1:{daemon.http_port}"
        daemon.http = stack.enter_context(
            httpx.Client(base_url=daemon.url, headers={"authorization": "Bearer t0ken"}, timeout=60, trust_env=False)
        )
        return daemon

    return listening


@pytest.fixture
def spam_filter(server):
    with spamd.Filter(server.url) as spam_filter:
        yield spam_filter


@pytest.fixture
def taught(spam_filter):
    spam_filter.learn_many(sample.examples())
    return spam_filter


@pytest.fixture
def cli(server):
    """Runs a command against the test's server, and checks its exit code."""

    def run(*arguments, code=0, input=None, url=server.url):
        env = {"SPAMD_REDIS_URL": url}
        if "train" in arguments:
            warm_up()  # once, and not in each process that it forks
        result = CliRunner().invoke(main, list(map(str, arguments)), input=input, env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
