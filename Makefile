# Needs only Python 3.11+ and make. Paths are relative, so that the checkout's own may hold spaces.
PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/installed

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help test lint lint-python ci nightly nightly-tests clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z][a-z0-9-]*:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

$(VENV): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("q8mm needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	@touch $@

test: $(VENV) ## Run the regression on all cores; ARGS= goes to pytest
	$(BIN)/python -m pytest -n auto --dist worksteal --junitxml=build/junit.xml $(ARGS)

lint: lint-python ## Check style and types, and lint the RTL

lint-python: $(VENV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python -m mypy

ci: ## Run the gate: lint, the regression, and the installed package
	ci/gate.sh

nightly: nightly-tests ## Run what is too long for the gate

nightly-tests: $(VENV)
	$(BIN)/python -m pytest -n auto --dist worksteal -m nightly --junitxml=build/junit-nightly.xml $(ARGS)

clean: ## Remove what was built here, but for .venv
	rm -rf build dist .mypy_cache .pytest_cache .ruff_cache

include $(sort $(wildcard mk/*.mk))
