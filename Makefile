# Needs make, and the Python that .python-version names. Override the environment's folder with `make VENV=/some/folder test`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
PYTEST := PATH="$(abspath $(BIN)):$$PATH" pytest
# uv installs no bytecode. If Python may not cache it either, every Airflow task compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

.DELETE_ON_ERROR:
.PHONY: demo up test lint slow-test cluster-test install-test warehouse-test pins

demo: $(READY)  ## Run the example DAGs through Airflow and print what drifted
	$(BIN)/drift-airflow demo $(ARGS)

up: $(READY)  ## Start a local Airflow with the examples
	$(BIN)/drift-airflow up $(ARGS)

test: $(READY)
	$(PYTEST) -n 2 --dist loadfile -m "not slow and not cluster and not install and not warehouses" $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

slow-test: $(READY)  ## The checks that take too long for every commit
	$(PYTEST) -m slow $(ARGS)

cluster-test: $(READY)  ## Needs redis-server and Postgres
	DRIFT_TESTS_REQUIRED=1 $(PYTEST) -m cluster tests/cluster $(ARGS)

install-test: $(READY)  ## Needs git and Postgres
	DRIFT_TESTS_REQUIRED=1 $(PYTEST) -m install tests/deploy $(ARGS)

warehouse-test: $(VENV)-warehouses/.installed  ## Needs Postgres, pgvector, MariaDB with its headers, and trino-server
	DRIFT_TESTS_REQUIRED=1 PATH="$(abspath $(<D))/bin:$$PATH" pytest -m warehouses tests/warehouses $(ARGS)

pins: $(BIN)/uv  ## Bring requirements.txt in line with pyproject.toml; ARGS=--upgrade moves every pin
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version $$(cat .python-version) --no-annotate --quiet \
		--custom-compile-command "make pins" --output-file requirements.txt $(ARGS)

SECRETS := ADMIN_PASSWORD POSTGRES_PASSWORD HISTORY_PASSWORD REDIS_PASSWORD S3_SECRET_KEY API_SECRET_KEY JWT_SECRET

.env:  ## Write new secrets for docker-compose.yaml
	umask 077 && $(PYTHON) -c 'import secrets, sys; \
		print(*(f"{name}={secrets.token_hex(32)}" for name in sys.argv[1:]), sep="\n"); \
		print(f"FERNET_KEY={secrets.token_urlsafe(32)}=\nCOMPOSE_PROFILES=local")' $(SECRETS) > $@

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(READY): requirements.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirement requirements.txt --editable .
	touch $@

# These providers would double the usual environment, and hold some of its pins back.
$(VENV)-warehouses/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --editable ".[dev]" --group warehouses
	touch $@
