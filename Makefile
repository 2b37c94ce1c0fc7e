PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := -m pytest -n $(WORKERS) --dist loadfile $(ARGS)

.PHONY: install demo dev test test-lowest test-python lint chromium bench constraints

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

test: lint chromium
	$(BIN)/python $(PYTEST)

# The lowest versions that pyproject.toml declares. The test tools declare none, so they are left out of that step.
test-lowest: VENV ?= .venv/lowest
test-lowest: chromium | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing -p $(PYTHON) $(VENV)
	$(BIN)/uv pip compile --quiet -p $(VENV) pyproject.toml --resolution lowest-direct \
		$(addprefix --extra=,celery local mssql mysql postgres) > $(VENV)/lowest.txt
	$(BIN)/uv pip install --quiet --compile-bytecode -p $(VENV) -c $(VENV)/lowest.txt -e '.[dev,mssql]'
	$(VENV)/bin/python $(PYTEST)

# The pinned versions on another Python: make test-python PYTHON=python3.14
test-python: VENV ?= .venv/$(notdir $(PYTHON))
test-python: chromium | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing -p $(PYTHON) $(VENV)
	$(BIN)/uv pip install --quiet --compile-bytecode -p $(VENV) -c constraints.txt -e '.[dev]'
	$(VENV)/bin/python $(PYTEST)

# For the test of the Dagster UI. `sudo -n` never waits for a password.
chromium:
	@command -v chromium >/dev/null || { \
		apt="env DEBIAN_FRONTEND=noninteractive apt-get -qq"; \
		[ "$$(id -u)" = 0 ] || apt="sudo -n $$apt"; \
		command -v apt-get >/dev/null && echo "Installing Chromium..." && $$apt update \
			&& $$apt install -y --no-install-recommends chromium >/dev/null; \
		command -v chromium >/dev/null \
			|| echo "The UI test needs 'chromium' on PATH. Install it with your package manager." >&2; \
	}

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# Pins for every platform and supported Python. ARGS=--upgrade moves them.
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate -o constraints.txt $(ARGS)
	! grep -n '://' constraints.txt
