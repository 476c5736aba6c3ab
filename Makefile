# Needs Python 3.11 to 3.13. `make run ARGS="data=mnist hidden=256"` runs something else.
PYTHON ?= python3
VENV ?= .venv
ARGS ?= algo=wa_usa hidden=128 -m
INSTALL ?= $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check
PLUGINS := $(wildcard plugins/*/pyproject.toml)

.PHONY: run test lint bench

run: $(VENV)/.has-slfn
	$(VENV)/bin/python -m slfn $(ARGS)

# The timeout keeps one worker's idle BLAS threads from spinning on another's core.
test: $(VENV)/.has-test $(VENV)/.has-plugins
	OPENBLAS_THREAD_TIMEOUT=4 $(VENV)/bin/python -m pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.has-lint $(VENV)/.has-test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/.has-bench
	$(VENV)/bin/python -m benchmarks.speed

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

# Each .has-* file marks an installation as done.
$(VENV)/.has-slfn: pyproject.toml | $(VENV)/bin/python
	@echo "Installing slfn into $(VENV); the first time takes a few minutes."
	$(INSTALL) -e .
	@touch $@

$(VENV)/.has-plugins: $(PLUGINS) | $(VENV)/.has-test
	$(INSTALL) $(patsubst %/pyproject.toml,-e ./%,$(PLUGINS))
	@touch $@

$(VENV)/.has-%: pyproject.toml | $(VENV)/bin/python
	$(INSTALL) -e ".[$*]"
	@touch $@
