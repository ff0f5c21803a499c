# Every target sets up what it needs, given Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/uv --quiet pip install --compile-bytecode

# tosa-tools pins a NumPy and a flatbuffers that shut out current TensorFlow, so it has an environment of its own.
TOSA_VENV := .venv-tosa
export PATH := $(BIN):$(PATH):$(abspath $(TOSA_VENV))/tools

.PHONY: test lint types sweep demo

test: lint types $(TOSA_VENV)/ready
	pytest -n 2 --dist loadfile -q

sweep: $(VENV)/ready $(TOSA_VENV)/ready
	pytest -n 2 -q -m slow

lint: $(VENV)/ready
	ruff check .
	ruff format --check .

# The checkers cannot follow the package-dir mapping, so they get the package as a tree of links.
types: $(VENV)/ready
	rm -rf build/tree && mkdir -p build/tree/tensorferry
	ln -s $(abspath $(wildcard converter/*) importers exporters) build/tree/tensorferry
	MYPYPATH=build/tree mypy -p tensorferry
	PYTHONPATH=build/tree lint-imports --no-cache

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip --quiet install uv
	$(INSTALL) --python $(BIN)/python -e '.[dev,cluster]'
	touch $@

$(TOSA_VENV)/ready: | $(VENV)/ready
	$(PYTHON) -m venv --without-pip $(TOSA_VENV)
	$(INSTALL) --python $(TOSA_VENV)/bin/python tosa-tools
	ln -sfn $$($(abspath $(TOSA_VENV))/bin/python -c 'import tosa_tools; print(*tosa_tools.__path__)')/bin $(TOSA_VENV)/tools
	touch $@
