PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint requirements.lock

.PHONY: install demo test lint docs bench-install lock

install: .venv/installed

demo: install
	@$(BIN)/recsys demo

test: lint
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist worksteal $(PYTEST_FLAGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python docs/generate.py

bench-install: .venv/installed-dev
	$(INSTALL) --editable '.[bench]'

# Keeps the pins that still fit pyproject.toml. UV_FLAGS=--upgrade moves them all.
lock: .venv/installed-dev
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --quiet \
		--no-header --no-annotate --output-file requirements.lock $(UV_FLAGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing into .venv, which takes a few minutes the first time."
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable '.[dev,sequence,embeddings]'
	@touch .venv/installed $@
