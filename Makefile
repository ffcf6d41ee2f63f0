PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-lanes lint trust bench reference docs wheel-check

demo: .venv/has-test
	$(BIN)/neurodyn run yeast --out results/yeast
	$(BIN)/neurodyn run hopfield_pair --out results/hopfield_pair
	$(BIN)/neurodyn run beer_oscillator --out results/beer_oscillator

test: .venv/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

test-slow: .venv/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal -m slow

# The tests of the vector kernels again, at the width that this processor does not choose.
OTHER_LANES = from neurodyn.kernels.compiler import LANES; print({8: 32, 32: 8}[LANES])
test-lanes: .venv/has-test
	NEURODYN_LANES=$$($(BIN)/python -c '$(OTHER_LANES)') OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto \
		tests/kernels tests/solvers tests/learning tests/studies/tolerance tests/analysis/flows/test_basins.py

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Generated networks and circuits against independent answers: ten cases for each seed.
SEEDS ?= 0 400
trust: .venv/has-test
	NEURODYN_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python tests/generated.py $(SEEDS) $(CHECKS)

# OpenBLAS must choose its own kernel: a forced one would slow the peers.
bench: .venv/has-test
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(JOBS)

reference: .venv/has-test
	$(BIN)/python docs/generate.py

docs: .venv/has-test
	$(BIN)/python docs/generate.py --pictures

# The wheel, installed alone and run outside the checkout with no display.
wheel-check: .venv/has-test
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir "$$scratch" .; \
	$(PYTHON) -m venv "$$scratch/env"; \
	"$$scratch/env/bin/python" -m pip install --quiet --no-compile "$$scratch"/*.whl; \
	cd "$$scratch"; unset DISPLAY; \
	for name in memory_to_netlist lag_responses yeast; do env/bin/neurodyn run $$name >/dev/null; done; \
	test -s results/memory_to_netlist/report.html

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
