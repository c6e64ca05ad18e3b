PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint bench

setup: .venv/.has-test

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Installs the package with one extra, and again whenever pyproject.toml changes.
.venv/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

demo: setup
	$(BIN)/betahat demo --output report.html

test: setup
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

lint: setup .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These peers pin an older NumPy or pandas, but run with ours.
bench: setup .venv/.has-bench
	$(BIN)/python -m pip install --quiet --no-deps \
		adelie statsforecast utilsforecast fugue triad adagio fsspec
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE \
		$(BIN)/python -m benchmarks $(ONLY)
