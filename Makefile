# PYTHON only installs uv, and may be of any version. uv finds or downloads the version in .python-version.
PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
UV := .tools/uv/bin/uv
VENV := .venv
BIN := $(VENV)/bin
TESTS :=
EXTRAS :=
export UV_COMPILE_BYTECODE ?= true

.PHONY: demo test lint docs test-lowest install install-dev

demo: install
	$(BIN)/kpray run demo --out demo-results

test: install-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(TESTS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install-dev
	$(BIN)/zensical build --strict --clean

# The tests, with each direct dependency at its lower bound in pyproject.toml.
test-lowest:
	$(MAKE) test VENV=.venv-lowest INSTALL_OPTIONS='--upgrade --resolution lowest-direct'

install: $(BIN)/python$(PYTHON_VERSION) | $(UV)
	$(UV) pip install --quiet --python $(VENV) --editable '.$(if $(EXTRAS),[$(EXTRAS)])' $(INSTALL_OPTIONS)

install-dev: $(BIN)/python$(PYTHON_VERSION) | $(UV)
	$(UV) pip install --quiet --python $(VENV) --editable '.[dev]' $(INSTALL_OPTIONS)

# An environment of another Python version lacks this file, and is replaced.
$(BIN)/python$(PYTHON_VERSION): | $(UV)
	$(UV) venv --quiet --clear --seed --python $(PYTHON_VERSION) $(VENV)

# Runs outside the checkout, where pyenv's shims do not require the version in .python-version.
$(UV):
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/.tools/uv"
	.tools/uv/bin/python -m pip install --quiet uv
