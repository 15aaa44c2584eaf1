PYTHON ?= python3
BIN := .venv/bin
# Without bytecode, each of the tests' processes would parse the library again.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
EVERYTHING := ".[dev,docs,rl,cluster,multi-agent]"
OLDEST := .venv-oldest
# Quick enough to run as plain Python, which checks every index.
UNCOMPILED := tests/test_interfaces_agree.py tests/streams/test_env.py tests/analysis/test_censoring.py
# Some tests of every layer, with the exact checks of validity.
QUICK := tests/fdr tests/io tests/scenarios tests/envs tests/streams tests/pages \
	tests/test_interfaces_agree.py tests/test_reference.py tests/test_released.py \
	tests/evidence/test_exact_validity.py tests/simulate/test_compare.py \
	$(addprefix tests/agents/,test_ebh_agent.py test_fdr.py policies/test_adaptive.py) \
	$(addprefix tests/analysis/,test_analyze.py test_designs.py test_folder.py test_recorded.py)

.PHONY: demo docs lint uncompiled quick test test-oldest benchmark

demo: .venv/core-installed
	$(BIN)/bmt-gym compare paper --out results/demo

docs: .venv/docs-installed
	$(BIN)/python -m scripts.manual build/docs

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

uncompiled: .venv/dev-installed
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -q $(UNCOMPILED)

quick: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/pytest -q -n auto --dist worksteal $(QUICK)

test: .venv/dev-installed
	$(MAKE) --jobs=2 lint docs uncompiled
	$(BIN)/pytest -q -n auto --dist worksteal

test-oldest: $(OLDEST)/installed
	$(OLDEST)/bin/pytest -q -n auto

benchmark: .venv/core-installed
	$(BIN)/python scripts/benchmark.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/docs-installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[docs]"
	touch $@ .venv/core-installed

# Most of torch is never imported, so its bytecode is left for Python to write on demand.
.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-compile --editable $(EVERYTHING)
	touch $@ .venv/core-installed .venv/docs-installed

$(OLDEST)/installed: pyproject.toml constraints.txt scripts/oldest.py
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python scripts/oldest.py > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/python -m pip install --quiet --constraint constraints.txt \
		--constraint $(OLDEST)/bounds.txt --editable $(EVERYTHING)
	touch $@
