PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint bench pictures lock

setup: .venv/installed

demo: setup
	$(BIN)/selreport demo --out demo --force

test: setup
	$(BIN)/pytest -n auto

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/paths.py
	$(BIN)/python benchmarks/outcomes.py
	$(BIN)/python benchmarks/mixed.py
	$(BIN)/python benchmarks/reading.py

# Needs pdftoppm and openssl.
pictures: setup
	$(BIN)/python docs/pictures.py

# Needs uv. Pins every dependency, for each supported Python and platform.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate \
		--no-emit-package selreport --quiet --output-file requirements.lock

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "selreport needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	@$(BIN)/python -c 'import weasyprint' >/dev/null 2>&1 || sh .ci/install-pango
	touch $@
