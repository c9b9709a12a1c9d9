# Every target sets up what it needs in $(VENV), with jaxpool installed from this checkout.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
JOBS ?= 2

KERNELS := $(shell find csrc -type f)
# Compiling dominates the tests, and splitting their small programs among threads only slows it.
PYTEST := XLA_FLAGS="$$XLA_FLAGS --xla_cpu_parallel_codegen_split_count=1" \
	$(BIN)/python -m pytest -q -n $(JOBS) --dist worksteal

.PHONY: demo test test-slow test-peers bench lint docs notebooks

demo: $(VENV)/.demo
	$(BIN)/python -m examples.demo $(if $(IMAGE),"$(IMAGE)")

test: $(VENV)/.test
	$(PYTEST) --ignore tests/peers -m "not slow" $(ARGS)

test-slow: $(VENV)/.test
	$(PYTEST) --ignore tests/peers -m slow $(ARGS)

# PyTorch gets one thread, because on several its first square root is now and then inexact.
test-peers: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(PYTEST) tests/peers $(ARGS)

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ROWS) $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/mkdocs build --strict

notebooks: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter execute --inplace notebooks/*.ipynb

$(VENV)/.jaxpool: pyproject.toml setup.py $(KERNELS)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q -e .
	touch $@

# Dependency groups install without building the kernels again.
$(addprefix $(VENV)/.,demo test bench dev): $(VENV)/.%: $(VENV)/.jaxpool
	$(BIN)/python -m pip install -q --group $*
	touch $@
