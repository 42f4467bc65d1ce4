PYTHON ?= python3
BIN := .venv/bin

.PHONY: gen test test-slow lint bench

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

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
