PYTHON ?= python3
BIN := .venv/bin
# Tests with a broker mostly wait, so there can be more processes than cores.
JOBS ?= 3
PYTEST := $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder

.PHONY: demo kernels test test-quick test-image faults lint
.PHONY: bench-kafka bench-library bench-strategies bench-frontier

demo: .venv/demo.installed
	$(BIN)/rerank-worker demo

# Once, rather than in every test process.
kernels: .venv/dev.installed
	$(BIN)/python deploy/compile_kernels.py

test: kernels
	$(PYTEST) $(ARGS)

test-quick: kernels
	$(PYTEST) -m "not broker and not slow" $(ARGS)

faults: .venv/dev.installed
	$(BIN)/python -m tests.faults.long_run

test-image: .venv/dev.installed
	$(BIN)/pytest tests/deploy/in_docker.py

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-kafka bench-library bench-strategies bench-frontier: bench-%: .venv/bench.installed
	$(BIN)/python -m benchmarks.$* $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
