# Each target sets up what it needs in .venv, so Python 3.11 or later and make are enough.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/core
	mkdir -p build
	$(BIN)/unbend fit examples/cars.csv --target mpg --exclude name \
		--model build/cars.unbend --report build/cars.html
	@echo "\nThe report is build/cars.html"

test: .venv/test
	$(BIN)/pytest -q -n auto

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/%: .venv/core
	$(BIN)/pip install --quiet --no-compile --editable ".[$*]"
	touch $@
