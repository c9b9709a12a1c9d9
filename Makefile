# Every target sets up what it needs in $(VENV), with jaxpool installed from this checkout. Tools
# whose packages would disturb the others get an environment of their own, $(VENV)-<name>.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
JOBS ?= 2

KERNELS := $(shell find csrc -type f)
SKIP_KERNELS := $(filter 0,$(JAXPOOL_NATIVE))
INSTALLED := $(VENV)/.jaxpool$(if $(SKIP_KERNELS),-pure)
# Compiling dominates the tests, and splitting their small programs among threads only slows it.
XLA := XLA_FLAGS="$$XLA_FLAGS --xla_cpu_parallel_codegen_split_count=1"
PYTEST := $(XLA) $(BIN)/python -m pytest -q -n $(JOBS) --dist worksteal

.PHONY: demo test test-slow test-peers test-gpu-compile test-litert test-dist
.PHONY: bench lint docs notebooks dist

demo: $(VENV)/.demo
	$(BIN)/python -m examples.demo $(if $(IMAGE),"$(IMAGE)")

test: $(VENV)/.test
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.test
	$(PYTEST) -m slow $(ARGS)

# PyTorch gets one thread, because on several its first square root is now and then inexact.
test-peers: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(PYTEST) tests/peers $(ARGS)

test-gpu-compile: $(VENV)-gpu-compile/.installed
	$(<D)/bin/python -m pytest -q tests/gpu $(ARGS)

test-litert: $(VENV)-litert/.installed
	$(XLA) $(<D)/bin/python -m pytest -q tests/litert $(ARGS)

# This tests the files that `make dist` wrote last.
test-dist: $(VENV)-dist/.installed $(VENV)/.test
	export PATH="$$PATH:$(abspath $(<D))/bin"; $(PYTEST) tests/distribution $(ARGS)

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ROWS) $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/mkdocs build --strict

# With SOURCE, this writes that address into the notebooks. Without it, it runs them again.
ifeq ($(origin SOURCE),undefined)
notebooks: $(VENV)/.dev
	$(PYTHON) tools/notebooks.py
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter execute --inplace notebooks/*.ipynb
else
notebooks:
	@$(PYTHON) tools/notebooks.py "$$SOURCE"
endif

dist: $(VENV)-dist/.installed
	PATH="$(abspath $(<D))/bin:$$PATH" tools/dist.sh

$(INSTALLED): pyproject.toml setup.py $(KERNELS)
ifndef SKIP_KERNELS
	@echo "Installing jaxpool. With a C++ compiler, compiling its CPU kernels takes a minute or two."
	@echo "To skip them, run: JAXPOOL_NATIVE=0 make $(MAKECMDGOALS)"
endif
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "pip>=26.3"
	$(BIN)/python -m pip install -q -e .
	touch $@

# Dependency groups install without building the kernels again.
$(addprefix $(VENV)/.,demo test bench dev): $(VENV)/.%: $(INSTALLED)
	$(BIN)/python -m pip install -q --group $*
	touch $@

# These hold one dependency group each. Their tests import jaxpool from the checkout.
$(VENV)-gpu-compile/.installed: PYTHON = $$(tools/newer_python.sh)
$(VENV)-%/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q "pip>=26.3"
	$(@D)/bin/python -m pip install -q --group $*
	touch $@
