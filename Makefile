# Each target makes its own environment first. To use one that you already have: make test VENV=/path/to/it
VENV ?= .venv
PYTHON ?= python3
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint install

demo: install
	$(BIN)/fedchronos demo

test: lint
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
# The extra [ttm] would hold torch below 2.12, and so below the version that everything else is tested with.
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps granite-tsfm
	touch $@
