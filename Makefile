PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test benchmark

demo: .venv/core-installed
	$(BIN)/bmt-gym compare paper --out results/demo

test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

benchmark: .venv/core-installed
	$(BIN)/python scripts/benchmark.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev,rl,cluster,multi-agent]"
	touch $@ .venv/core-installed
