# Each target sets up what it needs in .venv, so Python 3.11 or later and make are enough.
PYTHON ?= python3
BIN := .venv/bin
# Modules are compiled when first imported, which is quicker than compiling all at install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-oldest test-newest lint bench

demo: .venv/core
	mkdir -p build
	$(BIN)/unbend fit examples/cars.csv --target mpg --exclude name \
		--model build/cars.unbend --report build/cars.html
	@echo "\nThe report is build/cars.html"

# Each core has a worker, so further threads would only wait. The tests of threads ask for their own.
test test-slow test-oldest test-newest: export OPENBLAS_NUM_THREADS = 1
test test-slow test-oldest test-newest: export UNBEND_THREADS = 1

test: .venv/test
	$(BIN)/pytest -q -n auto --dist loadgroup -m "not slow"

test-slow: .venv/test
	$(BIN)/pytest -q -n auto --dist loadgroup -m slow

# The two ends of what pyproject.toml allows, each in a fresh environment. PYTHON names the Python.
test-oldest: PINS = $(shell sed -nE 's/^ *"(numba|numpy|scipy)>=(.*)",/\1==\2/p' pyproject.toml)
test-oldest test-newest:
	$(PYTHON) -m venv --clear build/$@
	build/$@/bin/pip install --quiet --no-compile ".[test]" $(PINS)
	PYTHONPATH=$(CURDIR)/src build/$@/bin/pytest -q -n auto --dist loadgroup

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Some need R, and the last five the public tables: see docs/benchmarks.md.
bench: .venv/bench
	for name in ace ace_shapes additive linear dependence kernel scale shapes files \
			workbook model_file alike alike_speed series families families_speed targets laws \
			many_curves designs effects remainder first_use growth release; do \
		$(BIN)/python benchmarks/$$name.py || exit; done
	$(BIN)/python benchmarks/sweep.py fit
	$(BIN)/python benchmarks/sweep.py curve
	$(if $(UNBEND_DATA),$(BIN)/python benchmarks/accuracy.py $(UNBEND_DATA)/uci)
	$(if $(UNBEND_DATA),$(BIN)/python benchmarks/speed.py --against 609a746)
	$(if $(UNBEND_DATA),$(BIN)/python benchmarks/refits.py)
	$(if $(UNBEND_DATA),$(BIN)/python benchmarks/campaigns.py replay)
	$(if $(UNBEND_DATA),$(BIN)/python benchmarks/nist_nonlinear.py $(UNBEND_DATA)/nist_nonlinear)

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/%: .venv/core
	$(BIN)/pip install --quiet --no-compile --editable ".[$*]"
	touch $@
