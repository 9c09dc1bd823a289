# make matrix [M=NAME.yaml] [HOSTS=hosts.yaml] [ARGS='--repeat 3']
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(BIN)/python -m uv

# uv installs no bytecode, so with this set every start would compile numpy and the rest again.
unexport PYTHONDONTWRITEBYTECODE

# With no matrix named, a bundled real bug that needs no Docker and no GPU.
DEMO := flask_werkzeug.yaml --backend native

.PHONY: matrix test test-slow test-slow-docker test-slow-rest test-backends test-all lint check bench

matrix: $(VENV)/.product
	@$(BIN)/repromatrix run $(if $(M),'$(M)',$(DEMO)) $(if $(HOSTS),--hosts '$(HOSTS)') $(ARGS)

test: $(VENV)/.tools
	$(BIN)/pytest -m 'not (slow or backends)' -n auto --maxprocesses 4 $(ARGS)

test-slow: $(VENV)/.tools
	$(BIN)/pytest -m 'slow and not backends' $(ARGS)

test-backends: $(VENV)/.tools
	$(BIN)/pytest -m backends $(ARGS)

# Tests of engines and clusters often wait, so three parts run side by side.
test-all: test
	@$(MAKE) -k -j3 $(if $(filter output-sync,$(.FEATURES)),-O) test-slow-docker test-slow-rest test-backends

test-slow-docker: $(VENV)/.tools
	$(BIN)/pytest -m 'docker and not backends' $(ARGS)

test-slow-rest: $(VENV)/.tools
	$(BIN)/pytest -m 'slow and not (docker or backends)' $(ARGS)

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

check: lint test

bench: $(VENV)/.tools
	$(UV) pip install --quiet --group bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/uv:
	@echo 'Setting up $(VENV), once' >&2
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python 3.10 or later is needed: make PYTHON=python3.12")'
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check uv >&2

# uv is much faster, but only pip reads an index that is set in pip.conf.
$(VENV)/.product: pyproject.toml | $(BIN)/uv
	@$(UV) pip install --quiet --editable . || $(BIN)/python -m pip install --quiet --editable . >&2
	@touch $@

$(VENV)/.tools: $(VENV)/.product
	@$(UV) pip install --quiet --group dev
	@touch $@
