PYTHON ?= python3
BIN := .venv/bin

.PHONY: gen test test-slow lint bench bench-opencl test-gpu bench-gpu

gen: .venv/.plugins
	$(BIN)/opsmith gen
	cd plugins/opencl && ../../$(BIN)/opsmith gen

test: .venv/.plugins
	$(BIN)/pytest -q -n auto

test-slow: .venv/.plugins
	$(BIN)/pytest -q -m slow

lint: .venv/.plugins
	$(BIN)/opsmith gen --check
	cd plugins/opencl && ../../$(BIN)/opsmith gen --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

bench-opencl: .venv/.plugins
	$(BIN)/python -m plugins.opencl.bench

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

.venv/.plugins: plugins/opencl/pyproject.toml .venv/.dev
	$(BIN)/python -m pip install --quiet 'pyopencl[pocl]'
	$(BIN)/python -m pip install --quiet --no-deps --editable plugins/opencl
	$(BIN)/python plugins/opencl/ensure_driver.py
	touch $@

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
