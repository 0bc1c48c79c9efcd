# Every target sets up its own environment in .venv; only Python 3.11 or later is needed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/ready
OLDEST ?= .venv-oldest
PROJECT := --editable ".[plot,basins,graphs,trees]"
PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test coverage oldest lint bench docs

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet $(PROJECT) --group dev --group docs
	touch $@

# The test tools come second, at their newest, and may not lift what the package asked for.
$(OLDEST)/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct $(PROJECT)
	$(OLDEST)/bin/uv pip freeze --quiet --python $(OLDEST) --exclude-editable > $(OLDEST)/lowest.txt
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST) --constraint $(OLDEST)/lowest.txt --group dev
	touch $@

demo: $(READY)
	$(BIN)/python examples/ndvi_drivers.py

# Plain Python checks every index, first with this processor's lanes and then with the narrowest.
test: lint docs
	$(BIN)/pytest $(PARALLEL)
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest $(PARALLEL) tests/test_properties.py
	NUMBA_DISABLE_JIT=1 NUMBA_CPU_NAME=generic $(BIN)/pytest $(PARALLEL) tests/test_properties.py

# Compiled code leaves no trace, so the kernels' lines come from a second run as plain Python.
coverage: $(READY)
	$(BIN)/pytest $(PARALLEL) -m "not simulation" --cov --cov-report=
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest $(PARALLEL) -m interpreted --cov --cov-append --cov-report=
	$(BIN)/coverage report --fail-under=95

oldest: $(OLDEST)/ready
	$(OLDEST)/bin/pytest $(PARALLEL) -m "not simulation"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/sphinx-build --quiet --fail-on-warning docs output/site

bench: $(READY)
	$(BIN)/python -m ci.benchmarks $(ONLY)
