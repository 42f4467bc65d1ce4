PYTHON ?= python3
BIN := .venv/bin

.PHONY: gen test test-slow lint bench test-gpu bench-gpu

gen: .venv/.dev
	$(BIN)/opsmith gen

test: .venv/.dev
	$(BIN)/pytest -q -n auto

test-slow: .venv/.dev
	$(BIN)/pytest -q -m slow

lint: .venv/.dev
	$(BIN)/opsmith gen --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

# A machine with a GPU may be offline, so $(PYTHON) itself is used if it has the packages.
ifneq ($(filter test-gpu bench-gpu,$(MAKECMDGOALS)),)
NEEDED := cupy, jinja2, llvmlite, ml_dtypes, numba, numpy, pydantic, yaml
ifneq ($(filter test-gpu,$(MAKECMDGOALS)),)
NEEDED := $(NEEDED), pytest
endif
MISSING := $(shell $(PYTHON) -c 'import $(NEEDED)' >/dev/null 2>&1 || echo yes)
endif
GPU_SETUP := $(if $(MISSING),.venv/.gpu-dev)
SOURCES := $(CURDIR)/codegen:$(CURDIR)/runtime:$(CURDIR)/generated
GPU_PYTHON := PYTHONPATH="$(SOURCES)$${PYTHONPATH:+:$$PYTHONPATH}" $(if $(MISSING),$(BIN)/python,$(PYTHON))

# Only files with such tests are collected, since the others import more packages.
# Each worker has a CUDA context of its own, so there are few.
test-gpu: $(GPU_SETUP)
	@$(GPU_PYTHON) tools/require_gpu.py
	@$(GPU_PYTHON) -m pytest -q -m 'gpu and not slow' \
		$$($(GPU_PYTHON) -c 'import xdist; print("-n auto --maxprocesses 8")' 2>/dev/null) \
		$$(grep -rl --include='test_*.py' 'mark\.gpu' tests) generated/tests $(ARGS)

bench-gpu: $(GPU_SETUP)
	$(GPU_PYTHON) -m benchmarks.gpu $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
