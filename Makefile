# Needs only make, and a Python from 3.11 to 3.14, the newest that cocotb supports.
# Paths are relative, so that the checkout's own may hold spaces.
SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$p $(SUPPORTED) 2>/dev/null && echo $$p && exit; done; echo python3)
BIN := .venv/bin
VENV := .venv/installed
# Containers often set this. Each of the many Python processes would then compile NumPy anew.
unexport PYTHONDONTWRITEBYTECODE

# `NAME=value` on make's command line becomes an option. The shell reads it from the environment, so it stays text.
given = $(if $(filter command line,$(origin $(1))),$($(1)))
option = $(if $(call given,$(1)),$(2) "$$$(1)")
switch = $(if $(filter-out 0,$(call given,$(1))),$(2))

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help test lint lint-python ci nightly nightly-tests clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z][a-z0-9-]*:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

$(VENV): pyproject.toml
	@$(BIN)/python $(SUPPORTED) 2>/dev/null || $(PYTHON) $(SUPPORTED) || { \
		echo "q8mm's tests need a Python from 3.11 to 3.14: install one, or name it as in: make PYTHON=python3.14" >&2; \
		exit 1; }
	test -x $(BIN)/pip && $(BIN)/python $(SUPPORTED) || $(PYTHON) -m venv --clear .venv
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
