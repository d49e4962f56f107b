PYTHON ?= python3
OLDEST_PYTHON ?= /usr/bin/python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/bin
# The test tools are compiled to bytecode as they are imported, which takes a fraction of compiling them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-docs test-chaos test-page test-servers test-versions test-service test-container test-mail-servers bench chaos soak fuzz scaling lint package-check redis test-programs

demo: .venv/installed redis
	$(BIN)/spamd demo

test: .venv/installed-dev redis test-programs
	$(BIN)/python -c 'from spamd.engine.warm_up import warm_up; warm_up()'
	$(BIN)/pytest -n 3 -m "not slow" --deselect tests/test_docs.py::test_every_example_runs $(TESTS)

test-slow: .venv/installed-dev redis test-programs
	$(BIN)/pytest -n 2 -m slow

test-docs: .venv/installed-dev redis test-programs
	$(BIN)/pytest -n 2 tests/test_docs.py

test-chaos: .venv/installed-dev redis
	$(BIN)/pytest -n 2 tests/chaos_runs.py

test-page: .venv/installed-dev redis test-programs
	@scripts/need nginx nginx-light
	$(BIN)/pytest tests/page_runs.py

test-servers: test .tools/servers/redis/bin/redis-server .tools/servers/valkey/bin/valkey-server
	TEST_REDIS_SERVER=$(CURDIR)/.tools/servers/redis/bin/redis-server $(BIN)/pytest -n 2 $(TESTS)
	TEST_REDIS_SERVER=$(CURDIR)/.tools/servers/valkey/bin/valkey-server $(BIN)/pytest -n 2 $(TESTS)

test-versions: .tools/oldest/installed .tools/newest/installed redis test-programs
	@failed=0; for tools in $(CURDIR)/.tools/oldest/bin $(CURDIR)/.tools/newest/bin; do \
		$$tools/python -c 'from spamd.engine.warm_up import warm_up; warm_up()' && \
		PATH="$$tools:$$PATH" $$tools/pytest -n 2 $(TESTS) || failed=1; \
	done; exit $$failed

test-service: .venv/installed-dev
	@scripts/need debootstrap debootstrap
	@scripts/need systemd-nspawn systemd-container
	$(BIN)/pytest tests/debian_service.py

test-container: .venv/installed-dev redis
	@for each in podman podman-compose runc debootstrap curl openssl iptables; do scripts/need $$each $$each; done
	@scripts/need /usr/lib/podman/netavark netavark
	@scripts/need /usr/lib/podman/aardvark-dns aardvark-dns
	@scripts/need ip iproute2
	@scripts/need qemu-x86_64-static qemu-user-static
	$(BIN)/pytest tests/container_runs.py

test-mail-servers: .venv/installed-dev redis test-programs
	@scripts/need swaks swaks
	scripts/mail-servers
	$(BIN)/python -m benchmarks.milter
	$(BIN)/pytest tests/mail_servers.py tests/mail_loop.py

bench: .venv/installed-dev redis
	$(BIN)/python -m benchmarks.speed $(OPTIONS)

fuzz: .venv/installed-dev
	$(BIN)/pip install --quiet -c constraints.txt -e '.[fuzz]'
	$(BIN)/python -m benchmarks.fuzz $(OPTIONS)

chaos soak scaling: .venv/installed-dev redis
	$(BIN)/python -m benchmarks.$@ $(OPTIONS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

package-check: .venv/installed redis
	scripts/package-check

redis:
	@command -v valkey-server >/dev/null || scripts/need redis-server redis-server redis-server

# The real clients and checkers that the tests run.
test-programs:
	@scripts/need spamc spamc
	@scripts/spamc-zlib
	@scripts/need chromium chromium
	@scripts/need promtool prometheus
	@scripts/need systemd-analyze systemd
	@scripts/need openssl openssl
	@scripts/need curl curl

# Each in a folder of its own and off PATH, so that `make test` keeps the system's server.
.tools/servers/redis/bin/redis-server .tools/servers/valkey/bin/valkey-server:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D:/bin=) --override-channels --channel conda-forge $(@F)

# The system's own Python, with each library at the lowest version that pyproject.toml allows.
.tools/oldest/installed: pyproject.toml
	@$(OLDEST_PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/need python3-venv python3-venv
	$(OLDEST_PYTHON) -m venv $(@D)
	grep -oE '[a-z][a-z0-9.-]*>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > $(@D)/lowest.txt
	$(@D)/bin/pip install --quiet --no-compile -c $(@D)/lowest.txt -e '.[dev]'
	@touch $@

# conda-forge's newest Python, with the newest libraries.
.tools/newest/installed: pyproject.toml
	test -d $(@D) || micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge python pip
	$(@D)/bin/pip install --quiet --no-compile --upgrade -e '.[dev]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "spamd needs Python 3.11 or later: set PYTHON.")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/need python3-venv python3-venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing spamd and its libraries into .venv"
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing spamd, its libraries and the test tools into .venv"
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	@touch $@ .venv/installed
