# The newest Python that Dagster supports.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
# More workers than two cores, since a test spends much of its time waiting for a server or a process.
WORKERS ?= 4
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := -m pytest -n $(WORKERS) --dist loadgroup --no-loadscope-reorder $(ARGS)
# Else each process that a test starts would compile graph-etl anew.
unexport PYTHONDONTWRITEBYTECODE
# `sudo -n` never waits for a password.
APT := $(if $(filter 0,$(shell id -u)),,sudo -n) env DEBIAN_FRONTEND=noninteractive apt-get -qq
PGBOUNCER := .venv/pgbouncer

.PHONY: install demo dev test test-fast test-neo4j-5 test-lowest test-highest lint chromium pgbouncer bench constraints

install: $(INSTALLED)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode -p .venv -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	$(BIN)/graph-etl load data/shop/graph.yaml
	$(BIN)/graph-etl export --out export

dev: install
	$(BIN)/graph-etl dev data/shop/graph.yaml

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint chromium pgbouncer
	$(BIN)/python $(PYTEST)

# The tests that need no server.
test-fast: WORKERS = 2
test-fast: install
	$(BIN)/python $(PYTEST) -m 'not server'

# The tests where Neo4j's version could matter, on the oldest that is supported.
test-neo4j-5: WORKERS = 2
test-neo4j-5: install
	GRAPH_ETL_TEST_NEO4J=5.26.30 $(BIN)/python $(PYTEST) -m any_neo4j

# The lowest versions that pyproject.toml declares. The test tools declare none, so they are left out of that step.
test-lowest: VENV ?= .venv/lowest
test-lowest: chromium pgbouncer | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing -p $(PYTHON) $(VENV)
	$(BIN)/uv pip compile --quiet -p $(VENV) pyproject.toml --resolution lowest-direct \
		$(addprefix --extra=,celery delta iceberg kafka local mssql mysql postgres) > $(VENV)/lowest.txt
	$(BIN)/uv pip install --quiet --compile-bytecode -p $(VENV) -c $(VENV)/lowest.txt -e '.[dev,mssql]'
	$(VENV)/bin/python $(PYTEST)

# The newest versions that pyproject.toml allows, which are the ones that a user's pip picks.
test-highest: VENV ?= .venv/highest
test-highest: chromium pgbouncer | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing -p $(PYTHON) $(VENV)
	$(BIN)/uv pip install --quiet --compile-bytecode -p $(VENV) --upgrade -e '.[dev,mssql]'
	$(VENV)/bin/python $(PYTEST)

# For the test of the Dagster UI.
chromium:
	@command -v chromium >/dev/null || { \
		command -v apt-get >/dev/null && echo "Installing Chromium..." && $(APT) update \
			&& $(APT) install -y --no-install-recommends chromium >/dev/null; \
		command -v chromium >/dev/null \
			|| echo "The UI test needs 'chromium' on PATH. Install it with your package manager." >&2; \
	}

# For the tests behind a connection pooler. Installing the package would start a service, so it is only unpacked,
# beside the libraries that it needs.
pgbouncer:
	@command -v pgbouncer >/dev/null || $(PGBOUNCER)/usr/sbin/pgbouncer --version >/dev/null 2>&1 || { \
		command -v apt-get >/dev/null && echo "Installing PgBouncer..." && $(APT) update \
			&& rm -rf $(PGBOUNCER) && mkdir -p $(PGBOUNCER) && cd $(PGBOUNCER) \
			&& apt-get -qq -o APT::Sandbox::User=root download pgbouncer && dpkg-deb -x pgbouncer_*.deb . \
			&& $(APT) satisfy -y --no-install-recommends \
				"$$(dpkg-deb -f pgbouncer_*.deb Depends | tr , '\n' | grep '^ *lib' | paste -sd,)" >/dev/null \
			|| echo "Some tests need 'pgbouncer' on PATH. Install it with your package manager." >&2; \
	}

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# Pins for every platform. ARGS=--upgrade moves them.
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version $(PYTHON_VERSION) \
		--no-header --no-annotate -o constraints.txt $(ARGS)
	! grep -n '://' constraints.txt
