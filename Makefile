PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PLATFORMS := test-newest test-oldest test-aarch64 test-windows

.PHONY: demo test lint $(PLATFORMS)

demo: $(VENV)/installed
	$(BIN)/restride bench

test: $(VENV)/installed
	$(BIN)/pytest -q -n 2 --dist loadscope

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(PLATFORMS): test-%: $(VENV)/installed
	PATH="$(abspath $(BIN)):$$PATH" .ci/platforms $*

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
