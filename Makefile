PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile -c deploy/constraints.txt

.PHONY: run test lint pytest
.DELETE_ON_ERROR:

run: .venv/run
	@$(BIN)/guanjia

test: lint pytest

pytest: .venv/test
	$(BIN)/pytest -n auto

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 14) else "Python 3.14 or later is needed. Name one: make run PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml deploy/constraints.txt | $(BIN)/python
	@echo 'Installing, which takes a minute or two. 正在安装，需要一两分钟。'
	@$(PIP) -e .
	touch $@

.venv/test: pyproject.toml deploy/constraints.txt | $(BIN)/python
	$(PIP) -e '.[dev]'
	touch $@ .venv/run
