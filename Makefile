PYTHON ?= python3
OLDEST_PYTHON ?= python$(shell sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)
# With micromamba, the newest Python is fetched from conda-forge.
NEWEST_PYTHON ?= $(if $(shell command -v micromamba),.venv-python/bin/python,$(PYTHON))
# Debian's PostgreSQL, or else conda-forge's, where the user that root runs it as can read it.
POSTGRES_BIN ?= $(lastword /tmp/polars-fe-postgres/bin $(dir $(wildcard /usr/lib/postgresql/*/bin/initdb)))

.PHONY: test test-oldest test-newest test-engines lint demo bench bench-bins docs

test: .venv-dev/ready
	.venv-dev/bin/pytest -q -n 2

test-oldest: .venv-oldest/ready
	.venv-oldest/bin/pytest -n 2

# Upgraded on each run, since releases come out while this project stands still.
test-newest: .venv-newest/ready
	.venv-newest/bin/pip install --quiet --upgrade --upgrade-strategy eager \
		--editable ".[dev]" "polars[rt64]"
	.venv-newest/bin/pytest -n 2

# The tests start PostgreSQL and Spark on 127.0.0.1, and stop them.
test-engines: .venv-engines/ready $(POSTGRES_BIN)/initdb
	PATH="$(POSTGRES_BIN):$(CURDIR)/.venv-engines/bin:$$PATH" SQL_ENGINES="postgres spark" \
		pytest -q tests/serving/test_sql.py

/tmp/polars-fe-postgres/bin/initdb:
	micromamba create --quiet --yes --prefix /tmp/polars-fe-postgres --channel conda-forge postgresql

lint: .venv-dev/ready
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports --no-cache

docs: .venv-dev/ready
	.venv-dev/bin/python docs/reference.py
	.venv-dev/bin/python docs/draw_charts.py
	.venv-dev/bin/python -m docs.exports

demo: .venv-demo/ready
	.venv-demo/bin/python examples/flights.py

# A pinned OpenBLAS kernel would slow the peers.
bench: .venv-bench/ready
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE .venv-bench/bin/python -m benches $(ARGS)
	$(if $(ARGS),,.venv-bench/bin/python -m benches.weights)
	$(if $(ARGS),,.venv-bench/bin/python -m benches.raw_tables)
	$(if $(ARGS),,.venv-bench/bin/python -m benches.serving)

# optbinning brings several solvers, so it has an environment of its own.
bench-bins: .venv-optbinning/ready
	.venv-optbinning/bin/python -m benches.scorecard $(ARGS)

.venv-oldest/ready: pyproject.toml .ci/oldest.py
	@$(OLDEST_PYTHON) --version || { echo "Install $(OLDEST_PYTHON), or set OLDEST_PYTHON."; exit 1; }
	$(OLDEST_PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/python .ci/oldest.py > .venv-oldest/minimums.txt
	.venv-oldest/bin/pip install --quiet --editable ".[dev]" --requirement .venv-oldest/minimums.txt
	touch $@

.venv-newest/ready: pyproject.toml | $(filter .venv-python/%,$(NEWEST_PYTHON))
	$(NEWEST_PYTHON) -m venv --clear .venv-newest
	touch $@

.venv-python/bin/python:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-python --channel conda-forge python

.PRECIOUS: .venv-%/ready
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install --quiet --editable ".[$*]"
	touch $@
