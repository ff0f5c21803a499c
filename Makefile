# Every target sets up what it needs, given Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/uv --quiet pip install --compile-bytecode

# tosa-tools pins a NumPy and a flatbuffers that shut out current TensorFlow, so it has an environment of its own.
TOSA_VENV := .venv-tosa
export PATH := $(PATH):$(abspath $(TOSA_VENV))/tools

# An editable install has no bytecode, and compiling the package on each start would double the time of a conversion.
unexport PYTHONDONTWRITEBYTECODE

BENCH := build/bench

.PHONY: test demo lint types sweep browser-test install-test bench docs schemas models

test: lint types $(TOSA_VENV)/ready
	$(BIN)/pytest -n 2 --dist loadfile -q

browser-test: $(VENV)/ready
	$(INSTALL) --python $(BIN)/python playwright
	$(BIN)/pytest -q -m browser

sweep: $(VENV)/ready $(TOSA_VENV)/ready
	$(INSTALL) --python $(BIN)/python -e '.[iree]' 'transformers<4.50'  # later ones cannot load safetensors into TensorFlow
	$(BIN)/pytest -n 2 -q -m slow

demo: $(VENV)/ready
	mkdir -p build/demo
	$(BIN)/tensorferry convert models/digits -o build/demo/digits.mlir
	$(BIN)/tensorferry convert models/digits_int8.tflite -o build/demo/digits_int8.mlir
	$(BIN)/tensorferry batch models -o build/demo/zoo --to tosa,onnx,graphdef

install-test: $(VENV)/ready
	PATH=$(BIN):$$PATH bash tools/test_installs.sh

bench: $(VENV)/ready $(TOSA_VENV)/ready $(BENCH)/peers/ready
	$(BIN)/python -m benchmarks.models $(BENCH)/models
	$(BIN)/python -m benchmarks.trained $(BENCH)/models/trained
	$(BIN)/python -m benchmarks --models $(BENCH)/models --peers $(BENCH)/peers $(OPTIONS)

docs: $(VENV)/ready
	$(BIN)/python tools/generate_docs.py

schemas: $(VENV)/ready $(TOSA_VENV)/ready
	for script in tools/generate_*_schema*.py; do PYTHONPATH=. $(BIN)/python $$script || exit; done

models: $(VENV)/ready
	$(BIN)/python models/train.py

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(VENV)/ready
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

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

$(BENCH)/peers/ready: | $(VENV)/ready
	for peer in arm tf2onnx openvino; do $(PYTHON) -m venv --without-pip $(@D)/$$peer || exit; done
	$(INSTALL) --python $(@D)/arm/bin/python tosa-converter-for-tflite
	$(INSTALL) --python $(@D)/tf2onnx/bin/python tf2onnx tensorflow-cpu setuptools
	$(INSTALL) --python $(@D)/tf2onnx/bin/python --no-deps tf-keras
	$(INSTALL) --python $(@D)/openvino/bin/python --no-deps openvino numpy packaging  # which leaves out its telemetry
	touch $@
