# Needs Python 3.11 or later and a C++ compiler. Each target installs whatever else it needs into $(VENV).

PYTHON ?= python3
VENV ?= .venv
PYTEST_FLAGS ?= -n auto --dist worksteal

BIN := $(VENV)/bin
NNC = $(BIN)/nnc
DIGITS := examples/digits
EXAMPLE := artifacts/example
CPP_SOURCES = $(shell find cpp_runtime tests -name '*.h' -o -name '*.c' -o -name '*.cpp')

.PHONY: demo test test-slow lint example

demo: $(VENV)/.nnc
	$(NNC) compile $(DIGITS)/digits.onnx --name digits
	$(NNC) run artifacts/digits --input $(DIGITS)/seven.png --scale 1/255 --labels $(DIGITS)/labels.txt --top-k 3
	$(NNC) verify $(DIGITS)/digits.onnx

test: $(VENV)/.tools
	$(BIN)/pytest $(PYTEST_FLAGS)

test-slow: $(VENV)/.tools
	$(BIN)/pytest -m slow $(PYTEST_FLAGS)

lint: $(VENV)/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run -Werror $(CPP_SOURCES)

# The generated sources that are kept for reading: all but the weights and the copy of cpp_runtime.
example: $(VENV)/.nnc
	$(NNC) compile $(DIGITS)/digits.onnx --name digits --target x86-64-v3 --emit source --no-self-test -o $(EXAMPLE).new
	cd $(EXAMPLE).new && rm -rf runtime toolchains manifest.json digits_weights.bin
	rm -rf $(EXAMPLE) && mv $(EXAMPLE).new $(EXAMPLE)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("nnc needs Python 3.11: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

# The frameworks are optional, and have no wheels for some machines.
$(VENV)/.nnc: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[reference]' || $(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.tools: $(VENV)/.nnc
	$(BIN)/pip install --quiet --editable '.[cross,dev]'
	@touch $@
