"""The image and the compose file, under Podman on a base from debootstrap. Run by `make test-container`, as root.

TEST_DEBIAN_ROOT names a root that debootstrap has made, and TEST_CONTAINER_FOLDER a folder that keeps the images
between runs. PIP_INDEX_URL is passed on. Only the build has the host's network.
"""

import json
import os
import platform
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.rig import ROOT, program, wait_for

SECRETS = re.search(r"^\(umask .*", (ROOT / "docs/containers.md").read_text(), re.M)[0]
# Podman's own limits need a privilege that a nested host may lack, and crun refuses mixed cgroup versions.
CONFIG = """
containers.default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
engine = {{ runtime = "runc", cgroup_manager = "cgroupfs", events_logger = "file", tmp_dir = "{0}/tmp" }}
network.network_config_dir = "{0}/networks"
"""
STORAGE = 'storage = {{ driver = "overlay", graphroot = "{0}/graph", runroot = "{0}/run" }}'
USE = """
import numba.core.event, spamd.cli
with numba.core.event.install_recorder("numba:compile") as compiles:
    from spamd.engine.warm_up import warm_up
    warm_up()
    for command in %r:
        try:
            spamd.cli.main(command.split())
        except SystemExit as end:
            assert not end.code, command
print("compiled:", sorted({event.data["dispatcher"].py_func.__name__ for _, event in compiles.buffer}))
"""


def output(*command, check=True, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def folder():
    """Podman's storage, with both images."""
    with tempfile.TemporaryDirectory() as temporary, pytest.MonkeyPatch.context() as patch:
        folder = Path(os.environ.get("TEST_CONTAINER_FOLDER", temporary))
        for variable, text in ("CONTAINERS_CONF", CONFIG), ("CONTAINERS_STORAGE_CONF", STORAGE):
            (folder / variable).write_text(text.format(folder))
            patch.setenv(variable, str(folder / variable))
        if not output(program("podman"), "images", "--quiet", "localhost/base"):
            import_base(Path(temporary, "debian"))
        build = ["podman", "build", "--format=docker", "--network=host", "--build-arg=BASE=localhost/base"]
        output(*build, "--build-arg=PIP_INDEX_URL", "--tag=spamd", ROOT)
        output(*build, "--target=redis", "--tag=spamd-redis", ROOT)
        yield folder
        subprocess.run(["umount", folder / "graph/overlay"], capture_output=True)


def import_base(root):
    if made := os.environ.get("TEST_DEBIAN_ROOT"):
        output("cp", "-a", made, root)
    else:
        output(program("debootstrap"), "--variant=minbase", "trixie", root)
    output("install", "-D", ssl.get_default_verify_paths().cafile, root / "usr/local/share/ca-certificates/host.crt")
    output("tar", "-C", root, "--exclude=*.deb", "-cf", root.with_suffix(".tar"), ".")
    output("podman", "import", root.with_suffix(".tar"), "localhost/base")


class Site:
    """A running compose project, on a host of its own: a network namespace."""

    def __init__(self, project, host, tool):
        self.project, self.tool = project, tool
        self.enter = ["nsenter", f"--net=/proc/{host}/ns/net"]
        self.env = os.environ | {"DOCKER_HOST": f"unix://{project}/podman.sock", "no_proxy": "*"}

    def run(self, *command, **options):
        return output(*self.enter, *command, cwd=self.project, env=self.env, **options)

    def compose(self, *arguments, **options):
        return self.run(self.tool, *arguments, **options)

    def container(self, service):
        return output("podman", "ps", "--all", "--quiet", f"--filter=label=com.docker.compose.service={service}")

    def state(self, service):
        return json.loads(output("podman", "inspect", self.container(service)))[0]["State"]

    def log(self, container):
        return subprocess.check_output(["podman", "logs", container], stderr=subprocess.STDOUT, text=True)

    def processes(self, service):
        first = psutil.Process(self.state(service)["Pid"])
        return [first, *first.children(recursive=True)]

    def becomes(self, health, container=None):
        def has_become():  # without systemd, Podman has no timer for the check
            time.sleep(0.5)
            self.run("podman", "healthcheck", "run", name, check=False)
            return output("podman", "inspect", "--format={{.State.Health.Status}}", name) == health

        name = container or self.container("spamd")
        wait_for(has_become, 120)

    def sh(self, script, **options):
        return self.run("sh", "-ec", f". ./.env; {script}", **options)

    def api(self, path, **body):
        curl = 'curl -sS --fail-with-body -H "Authorization: Bearer $SPAMD_HTTP_TOKEN" --json @-'
        return json.loads(self.sh(f"{curl} http://127.0.0.1:8783/v1/{path}", input=json.dumps(body)))

    def redis(self, command):
        return self.sh(f"REDISCLI_AUTH=$REDIS_PASSWORD redis-cli {command}").split("\n")


@pytest.fixture(scope="module", params=["podman-compose", "docker-compose"])
def site(request, folder):
    with ExitStack() as stack:
        project = Path(stack.enter_context(tempfile.TemporaryDirectory()), "site")
        project.mkdir()
        shutil.copy(ROOT / "compose.yaml", project)
        tool, socket = program(request.param), project / "podman.sock"
        service = ["unshare", "--net", "podman", "system", "service", "--time=0", f"unix://{socket}"]
        host = stack.enter_context(subprocess.Popen(service))
        stack.callback(host.terminate)
        wait_for(socket.exists)
        site = Site(project, host.pid, tool)
        site.run("ip", "link", "set", "lo", "up")
        site.compose("up", "-d", check=False)
        assert not output("podman", "ps", "--all", "--quiet"), "it started without secrets"
        site.run("sh", "-ec", SECRETS)
        stack.callback(site.run, "podman", "network", "prune", "--force")
        stack.callback(site.compose, "down", "--volumes")
        site.compose("up", "-d")
        site.becomes("healthy")
        yield site


def test_the_first_start_compiles_nothing_and_nothing_is_root(site):
    log = site.log(site.container("spamd"))
    assert '"ready"' in log
    assert "compiling" not in log
    assert not any(line.partition("=")[2] in log for line in (site.project / ".env").read_text().split())
    for service, user in ("spamd", 10001), ("redis", 999):
        assert {uid for process in site.processes(service) for uid in process.uids()} == {user}


def test_ports_are_on_loopback_and_need_the_secrets(site):
    listening = [line.split()[3] for line in site.run("ss", "-Hltn").splitlines()]
    assert {address for address in listening if not address.endswith(":53")} == {"127.0.0.1:6379", "127.0.0.1:8783"}
    own = re.search(r"inet ([\d.]+)", site.run("ip", "-4", "address", "show", "scope", "global"))[1]
    for port in 6379, 8783:
        probe = f"import errno, socket; print(errno.errorcode.get(socket.socket().connect_ex(({own!r}, {port}))))"
        assert site.run(sys.executable, "-c", probe) == "ECONNREFUSED"
    assert "NOAUTH" in site.run("redis-cli", "PING")
    assert "Bearer" in site.run("curl", "-s", "http://127.0.0.1:8783/v1/status")
    assert "<title>" in site.run("curl", "-sf", "http://127.0.0.1:8783/")
    assert site.api("classify", id="m1", text="hello")["id"] == "m1"


def test_a_label_survives_a_kill_of_both_containers(site):
    for name, value in ("appendonly", "yes"), ("appendfsync", "always"), ("maxmemory-policy", "noeviction"):
        assert site.redis(f"CONFIG GET {name}") == [name, value]
    before = {service: site.processes(service)[0] for service in ("redis", "spamd")}
    assert site.api("feedback", text="last prize", label="spam")["outcome"] == "learned"
    for process in before.values():
        process.kill()
    wait_for(lambda: all(site.state(service)["Pid"] not in (0, old.pid) for service, old in before.items()))
    wait_for(lambda: site.run("curl", "-sf", "http://127.0.0.1:8783/readyz", check=False))
    assert site.api("feedback", text="last prize", label="spam")["outcome"] == "unchanged"
    site.redis("XADD spamd:feedback '*' text 'next prize' label spam reply next")
    assert "learned" in site.redis("XREAD BLOCK 60000 STREAMS spamd:reply:next 0")
    site.compose("down")
    site.compose("up", "-d")
    site.becomes("healthy")
    assert site.api("feedback", text="next prize", label="spam")["outcome"] == "unchanged"


@contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def test_health_follows_each_process_and_redis(site):
    site.becomes("healthy")
    _, supervisor, worker, *_ = sorted(site.processes("spamd"), key=psutil.Process.create_time)
    for process in supervisor, worker:
        with frozen(process):
            site.becomes("unhealthy")
        site.becomes("healthy")
    site.run("podman", "stop", site.container("redis"))
    site.becomes("unhealthy")
    site.run("podman", "start", site.container("redis"))
    site.becomes("healthy")


def test_any_user_on_a_read_only_root_under_a_quota_and_a_clean_stop(site):
    options = "--user 54321:0 --read-only --read-only-tmpfs=false --cap-drop ALL --cpus 1 --network site_default"
    url = "SPAMD_REDIS_URL=redis://:$REDIS_PASSWORD@redis:6379/0"
    name = site.sh(f"podman run --detach {options} --env {url} localhost/spamd")
    try:
        site.becomes("healthy", name)
        site.run("podman", "stop", name)
        records = [json.loads(line) for line in site.log(name).splitlines()]
        assert [record["event"] for record in records] == ["starting", "ready", "stopped"]
        assert records[0]["workers"] == 1
        assert output("podman", "wait", name) == "0"
    finally:
        site.run("podman", "rm", "--force", name)


def test_no_command_compiles(site):
    rows = "text,label\n" + "".join(f"note {n} on lunch,normal\nwin {n} prizes,spam\n" for n in range(300))
    inside = ["podman", "exec", "--interactive", site.container("spamd")]
    site.run(*inside, "tee", "/tmp/a.csv", input=rows)
    commands = ["train /tmp/a.csv", "eval /tmp/a.csv", "classify prizes", "learn spam offer", "status"]
    assert site.run(*inside, "python", "-c", USE % commands).endswith("compiled: []")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates an old x86 CPU")
def test_another_cpu_model_compiles_nothing(folder):
    emulator = f"--volume={Path(program('qemu-x86_64-static')).resolve()}:/qemu:ro"
    run = ["podman", "run", "--rm", "--network=none", "--read-only", emulator, "--entrypoint=/qemu", "localhost/spamd"]
    script = "import llvmlite.binding; print(llvmlite.binding.get_host_cpu_name())" + USE % []
    assert output(*run, "-cpu", "Nehalem", "/opt/spamd/bin/python", "-c", script) == "nehalem\ncompiled: []"
