# Needs Python and make. Override the environment's folder with `make VENV=/some/folder test`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
READY := $(VENV)/.installed
export PATH := $(BIN):$(PATH)

.PHONY: demo up test lint cluster-test install-test pins

demo: $(READY)  ## Run the example DAGs through Airflow and print what drifted
	$(BIN)/drift-airflow demo

up: $(READY)  ## Start a local Airflow with the examples
	$(BIN)/drift-airflow up

test: $(READY)
	$(BIN)/pytest -m "not cluster and not install" $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

cluster-test: $(READY)  ## Needs redis-server and Postgres
	DRIFT_TESTS_REQUIRED=1 $(BIN)/pytest -m cluster tests/cluster $(ARGS)

install-test: $(READY)  ## Needs git and the oldest and newest supported Python
	DRIFT_TESTS_REQUIRED=1 $(BIN)/pytest -m install tests/deploy $(ARGS)

pins: $(BIN)/uv  ## Bring requirements.txt in line with pyproject.toml; ARGS=--upgrade moves every pin
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.10 --no-annotate --quiet \
		--custom-compile-command "make pins" --output-file requirements.txt $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(READY): requirements.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirement requirements.txt --editable .
	touch $@
