PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
# Tests with a broker mostly wait, so there can be more processes than cores.
JOBS ?= 3
IN_PARALLEL := --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder

.PHONY: demo kernels test test-quick test-lowest test-image faults lint
BENCHMARKS := $(addprefix bench-,kafka serve library strategies features frontier)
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

# The tests, with each dependency at the lowest version that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '"[][a-zA-Z0-9,_-]+>=[0-9.]+' pyproject.toml | \
		sed -E 's/"//; s/\[.*\]//; s/>=/==/' > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/constraints.txt --editable ".[dev]"
	$(LOWEST)/bin/python deploy/compile_kernels.py
	$(LOWEST)/bin/pytest $(IN_PARALLEL) $(ARGS)

faults: .venv/dev.installed
	$(BIN)/python -m tests.faults.long_run

test-image: .venv/dev.installed
	$(BIN)/pytest tests/deploy/in_docker.py

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BENCHMARKS): bench-%: .venv/bench.installed
	$(BIN)/python -m benchmarks.$* $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
