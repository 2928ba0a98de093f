PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet -c deploy/constraints.txt

.PHONY: run test lint

run: .venv/run
	$(BIN)/guanjia

test: .venv/test lint
	$(BIN)/pytest -n auto

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml deploy/constraints.txt | $(BIN)/python
	$(PIP) -e .
	touch $@

.venv/test: pyproject.toml deploy/constraints.txt | $(BIN)/python
	$(PIP) -e '.[dev]'
	touch $@ .venv/run
