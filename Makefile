PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/pytest
SOURCE := $(if $(DATA),"$(DATA)")

.PHONY: demo paper test lint pytest

demo: .venv/has-fedfire
	$(BIN)/fedfire demo $(SOURCE)

paper: .venv/has-torch
	$(BIN)/fedfire demo $(SOURCE) --preset paper --verbose

test: .venv/has-dev
	$(MAKE) --jobs 2 lint pytest

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/has-dev
	$(PYTEST) --workers 5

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
