# Each target sets up what it needs in .venv, given Python 3.11 or later: make test PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin
# Apart from the other packages, so that the other tests and mypy see an installation without the gpu extra.
GPU_PACKAGES := .venv/gpu

# The tests read this too. To try another MPI, set it and MPI4PY_LIBMPI.
export ISLANDS_MPIRUN ?= '$(CURDIR)/$(BIN)/mpirun'
# Waiting ranks must yield the CPU when there are more ranks than cores.
export MPIR_CVAR_ENABLE_HEAVY_YIELD = 1

# Many tests wait on Slurm or on ranks, so three files run at once.
PYTEST := $(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
# -x and mpi4py's runner abort all ranks when one fails; otherwise the others would deadlock.
PYTEST_ON_RANKS := $(BIN)/python -m mpi4py -m pytest -x -q --only-mpi

.PHONY: demo test test-gpu test-mpi test-on-ranks test-wheel lint

demo: .venv/has-islands
	$(ISLANDS_MPIRUN) -n 2 $(BIN)/islands demo

test: .venv/has-tools
	$(PYTEST)
	$(MAKE) test-on-ranks

# The tests that depend on the MPI library: of launching, shared memory, signals and failures.
MPI_TESTS := $(patsubst %,tests/integration/test_%.py,slurm resume ranks run_failures signals study_cache api)
test-mpi: .venv/has-tools
	$(PYTEST) -m mpirun -k 'not cold_cache' $(MPI_TESTS) tests/unit/parallel
	$(MAKE) test-on-ranks

# On a card, or else in Triton's interpreter.
test-gpu: .venv/has-gpu
	PYTHONPATH=$(GPU_PACKAGES) $(BIN)/python -m pytest --numprocesses 2 tests/gpu

test-on-ranks: .venv/has-tools
	$(ISLANDS_MPIRUN) -n 2 $(PYTEST_ON_RANKS)
	$(ISLANDS_MPIRUN) -n 3 $(PYTEST_ON_RANKS)

# Checks that the installed wheel contains every data file. Its dependencies come from .venv.
test-wheel: .venv/has-tools
	PATH='$(CURDIR)/$(BIN)':"$$PATH" .ci/check-wheel

lint: .venv/has-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

.venv/has-islands: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[mpich]'
	touch $@

.venv/has-tools: .venv/has-islands
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[mpich,dev]'
	touch $@

# Any build of PyTorch will do. With NumPy 2.4, the interpreter needs a later Triton than PyTorch pins.
.venv/has-gpu: .venv/has-tools
	for package in torch==2.13.0 triton==3.9.0; do \
	    $(BIN)/pip install --quiet --disable-pip-version-check --no-compile --upgrade \
	        --target $(GPU_PACKAGES) $$package || exit; \
	done
	touch $@
