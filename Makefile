PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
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

pytest: .venv/has-dev
	PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 3 --dist worksteal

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
