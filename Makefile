PYTHON ?= python3

.PHONY: test lint demo bench docs

test: .venv-dev/ready
	.venv-dev/bin/pytest -q -n 2

lint: .venv-dev/ready
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy

docs: .venv-dev/ready
	.venv-dev/bin/python docs/reference.py

demo: .venv-demo/ready
	.venv-demo/bin/python examples/flights.py

# A pinned OpenBLAS kernel would slow the peers.
bench: .venv-bench/ready
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE .venv-bench/bin/python -m benches $(ARGS)

.PRECIOUS: .venv-%/ready
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install --quiet --editable ".[$*]"
	touch $@
