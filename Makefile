PYTHON_VERSION := $(shell cat .python-version)
# `make PYTHON=/path/to/python` names the interpreter instead.
PYTHON ?= $(shell scripts/find-python 2>/dev/null)
BIN := .venv/bin
# Tests with a broker mostly wait, so there can be more processes than cores.
JOBS ?= 3
IN_PARALLEL := --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder
WITH_CHECKS := NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(CURDIR)"/.venv/checked-kernels

.PHONY: demo kernels test test-quick test-bounds test-image faults lint reference
BENCHMARKS := $(addprefix bench-,kafka serve library strategies features frontier limits)
.PHONY: $(BENCHMARKS)

demo: .venv/demo.installed
	$(BIN)/rerank-worker demo

# Once, rather than in every test process.
kernels: .venv/dev.installed
	$(BIN)/python deploy/compile_kernels.py

test: kernels
	$(BIN)/pytest $(IN_PARALLEL) $(ARGS)

test-quick: kernels
	$(BIN)/pytest $(IN_PARALLEL) -m "not broker and not slow" $(ARGS)

# Kernels do not check their indices, so this compiles them again with checks, into a cache apart.
test-bounds: .venv/dev.installed
	$(WITH_CHECKS) $(MAKE) --no-print-directory test

faults: .venv/dev.installed
	$(BIN)/python -m tests.faults.long_run

test-image: .venv/dev.installed
	$(BIN)/pytest tests/deploy/in_docker.py

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes the manual's pages of settings and commands from the code.
reference: .venv/dev.installed
	$(BIN)/python -m scripts.reference

$(BENCHMARKS): bench-%: .venv/bench.installed
	$(BIN)/python -m benchmarks.$* $(ARGS)

# An environment that another version of Python made is replaced.
.venv/python$(PYTHON_VERSION).made:
	$(if $(PYTHON),,$(error $(shell scripts/find-python 2>&1)))
	"$(PYTHON)" -m venv --clear .venv
	touch $@

# Wheels only: a missing one is an error at once, where a build from source could take minutes.
.venv/%.installed: pyproject.toml constraints.txt .venv/python$(PYTHON_VERSION).made
	$(BIN)/pip install --quiet --only-binary :all: --constraint constraints.txt --editable ".[$*]"
	touch $@
