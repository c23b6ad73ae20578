PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/bin
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test quick test-lowest lint bench chaos lock redis

# The main job, once, in a scratch home.
run: .venv/installed redis
	@sh scripts/demo.sh

test: lint redis
	$(BIN)/pytest --numprocesses 3

# The rules, the store, and the main way through each role: under two minutes on two cores.
QUICK_TESTS := tests/model tests/results tests/spool tests/test_bus.py tests/test_async_bus.py \
	$(addprefix tests/store/,gate inbox delivery expectations backup test_model.py) \
	tests/cli/test_emit.py tests/cli/test_inbox.py tests/health/test_status.py \
	tests/ingress/test_http.py tests/scheduler/test_ticks.py tests/workers/test_recovery.py
quick: lint redis
	$(BIN)/pytest --numprocesses 3 $(QUICK_TESTS)

# Each library's main uses, on the oldest version of it that pyproject.toml allows.
LOWEST_TESTS := tests/cli/test_emit.py tests/workers/test_http.py tests/ingress/test_http.py \
	tests/model/test_cron_spelling.py tests/scheduler/test_examples.py tests/health/test_status.py \
	tests/web/test_metrics.py tests/web/test_pages.py tests/ingress/test_where.py
LOWEST := PYTHONPATH='$(CURDIR)/.venv/lowest' $(BIN)/python
test-lowest: .venv/lowest redis
	$(LOWEST) -c 'import urllib3; assert "/lowest/" in urllib3.__file__'
	$(LOWEST) -m pytest --disable-plugin-autoload -p xdist -p timeout -n 3 $(LOWEST_TESTS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench redis
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/installed
	$(BIN)/python -m chaos $(ARGS)

redis:
	@sh scripts/ensure-redis.sh

.venv/installed: requirements/test.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dingbus needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements/test.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	@touch $@

# The real Claude Code and Codex programs, for the tests of waking. They are large.
.venv/agents: requirements/agents.txt .venv/installed
	$(BIN)/python -m pip install --quiet --no-deps --requirement $<
	@touch $@

# Mistral Vibe, the real agent for the tests of --acp. It needs a newer Python and other libraries.
.venv/vibe/installed: requirements/vibe.txt | .venv/installed
	python=$$(sh scripts/python-3.12.sh) && "$$python" -m venv --clear --without-pip $(@D)
	$(BIN)/python -m pip --python $(@D)/bin/python install --quiet --no-deps --no-compile --requirement $<
	@touch $@

.venv/lowest: requirements/lowest.txt .venv/installed
	rm -rf $@
	$(BIN)/python -m pip install --quiet --no-deps --target $@ --requirement $<

.venv/bench: requirements/bench.txt .venv/installed
	$(BIN)/python -m pip install --quiet --requirement $<
	@touch $@

# Needs uv. The files hold names and versions only.
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
lock:
	$(COMPILE) pyproject.toml --all-extras --group test -o requirements/test.txt
	$(COMPILE) pyproject.toml --extra notify --extra mcp -c requirements/test.txt -o requirements/runtime.txt
	$(COMPILE) pyproject.toml --resolution lowest-direct --upgrade -o requirements/lowest.txt
	$(COMPILE) --group bench -c requirements/test.txt -o requirements/bench.txt
	$(COMPILE) --group agents --no-deps -o requirements/agents.txt
	echo mistral-vibe==3.0.2 | $(subst 3.11,3.12,$(COMPILE)) - -o requirements/vibe.txt
