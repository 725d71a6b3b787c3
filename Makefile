PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

export MLFLOW_DISABLE_TELEMETRY := true
export KEDRO_DISABLE_TELEMETRY := true
# The install compiles nothing, so each module must keep its bytecode from its first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run check fast-tests test lint docs install ui viz

run: $(INSTALLED)
	$(BIN)/kedro run

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

check: $(INSTALLED)
	$(MAKE) --no-print-directory --jobs 2 --output-sync lint fast-tests

fast-tests: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 -m "not slow"

docs: $(INSTALLED)
	$(BIN)/python docs/api.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Job execution starts nine more processes, for features that this project does not use.
ui: export MLFLOW_SERVER_ENABLE_JOB_EXECUTION := false
ui: $(INSTALLED)
	$(BIN)/mlflow ui --backend-store-uri sqlite:///mlflow.db --host 127.0.0.1

viz: $(INSTALLED)
	$(BIN)/kedro viz run --host 127.0.0.1

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing into .venv; the first time takes a few minutes."
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
