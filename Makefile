PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := --quiet --numprocesses auto --maxprocesses 4

.PHONY: setup demo test test-simulations test-install test-newest test-lowest fixtures examples docs lint bench

setup: $(VENV)/.has-test

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the package with one extra, and again whenever pyproject.toml changes.
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

demo: setup
	$(BIN)/betahat demo --output report.html

test: setup
	$(BIN)/pytest $(PYTEST) -m "not simulation"

# What `test` leaves out: the measured rates and coverages, and a few other long cases.
test-simulations: setup
	$(BIN)/pytest $(PYTEST) -m simulation

# The wheel and a git URL, each installed without extras, read-only and outside the checkout.
test-install: setup
	PYTHON=$(abspath $(BIN))/python .ci/check-install

NEWEST ?= python3.13
test-newest:
	$(MAKE) test test-simulations PYTHON=$(NEWEST) VENV=$(VENV)/newest

# Every dependency at the lowest version that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear $(VENV)/lowest
	$(VENV)/lowest/bin/python -m pip install --quiet uv
	$(VENV)/lowest/bin/uv pip install --quiet --python $(VENV)/lowest --resolution lowest-direct \
		--editable ".[test]"
	NUMBA_CACHE_DIR=$(VENV)/lowest/numba $(VENV)/lowest/bin/pytest $(PYTEST)

# Writes the saved-model fixtures that are missing. Those of a release are never written again.
fixtures: setup
	PYTHONPATH=tests $(BIN)/python -m saved_models

# Rewrites the outputs and pictures of the manual's examples. ONLY= names the pages.
examples: setup
	PYTHONPATH=tests $(BIN)/python -m doc_examples $(ONLY)

# The manual and the API reference, as a site in site/. A broken link fails it.
docs: $(VENV)/.has-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

lint: setup $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These peers pin an older NumPy or pandas, but run with ours.
bench: setup $(VENV)/.has-bench
	$(BIN)/python -m pip install --quiet --no-deps \
		adelie statsforecast utilsforecast fugue triad adagio fsspec
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE \
		$(BIN)/python -m benchmarks $(ONLY)
