PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
TORCH := torch==2.15.0

.PHONY: setup api demo test gpu lint sparse

setup: .venv/ready

# On Linux the ordinary torch wheel brings gigabytes of CUDA, so without a GPU look for the CPU build first:
# among pip's local wheels, and then in the index that CPU_WHEELS names, if it is set.
.venv/ready: setup.cfg
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	test "$$(uname)" != Linux || nvidia-smi >/dev/null 2>&1 \
		|| $(BIN)/pip install -q --no-deps --no-index $(TORCH)+cpu 2>/dev/null \
		|| test -z "$(CPU_WHEELS)" \
		|| $(BIN)/pip install -q --no-deps --retries 1 --index-url $(CPU_WHEELS) $(TORCH) || true
	$(BIN)/pip install -q $(TORCH) -e ".[dev]"
	touch $@

demo: setup
	@echo "The demo's shop is generated: none of its users or products are real."
	$(BIN)/hakg train demo --out runs/demo --overwrite
	$(BIN)/hakg recommend runs/demo --user demo-user-1 -k 5
	$(BIN)/hakg explain runs/demo --user demo-user-1 --item demo-item-514

test: setup
	$(BIN)/pytest -q

# The CUDA tests, which compare each operator and a training step with the CPU's, and then timings.
gpu: setup
	@if $(BIN)/python -c "import sys, torch; sys.exit(not torch.cuda.is_available())"; \
	then $(BIN)/python -m pytest -q -m cuda && $(BIN)/python benchmarks/gpu.py; \
	else echo "Torch finds no CUDA GPU, so there is nothing to run."; fi

api: setup
	$(BIN)/python docs/api.py build/api

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# These two compile against the installed torch, so they cannot be built in isolation.
sparse: setup
	$(BIN)/pip install -q --upgrade setuptools wheel ninja
	PATH="$(CURDIR)/$(BIN):$$PATH" CFLAGS=-g0 CXXFLAGS=-g0 $(BIN)/pip install --no-build-isolation -e ".[sparse]"
