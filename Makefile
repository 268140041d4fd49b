PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: reference docs setup demo test test-slow lint soak bench lock

setup: $(READY)

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Moorage needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.lock -e '.[dev]'
	@touch $@

demo: $(READY)
	$(BIN)/moorage plan -f examples/shop

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-slow: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m slow

docs: $(READY)
	$(BIN)/mkdocs build --strict

soak: $(READY)
	PYTHONPATH=tests $(BIN)/python -m soak

BENCH ?= planner growth command large drill shards page observing delivery scheduler controller placing warming rollouts queueing pulling

bench: $(READY)
	@for name in figures $(BENCH); do OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/$$name.py || exit; done

# What is generated from the code. A test fails while any of it is out of date.
reference: $(READY)
	MOORAGE_UPDATE_DOCS=1 $(BIN)/pytest -q tests/hub/test_installation.py::test_the_charts_generated_files_are_current \
		tests/test_generated_reference.py tests/released/test_surface.py

# Pins what is installed in .venv. Upgrade there first.
lock:
	$(BIN)/python -m pip freeze --exclude-editable > requirements.lock
