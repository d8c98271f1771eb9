PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=passive $(BIN)/pytest
SOURCE := $(if $(DATA),"$(DATA)")

.PHONY: demo paper test lint pytest

demo: .venv/has-fedfire
	$(BIN)/fedfire demo $(SOURCE)

paper: .venv/has-torch
	$(BIN)/fedfire demo $(SOURCE) --preset paper --verbose

test: lint pytest

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Collecting once compiles the libraries, which every worker would otherwise do at the same time.
pytest: .venv/has-dev
	$(PYTEST) --collect-only --quiet --quiet >/dev/null || true
	$(PYTEST) --numprocesses 4 --dist loadfile --no-loadscope-reorder

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-fedfire: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/has-torch: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[torch]"
	touch $@

.venv/has-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[alerts,console,network,study,dev]" --no-compile
	touch $@
