# Each target sets up what it needs in .venv. Python 3.11 or later is the only requirement.
PYTHON ?= python3
# `encoder` (PyTorch) and `tl2cgen` (x86 only) are left out; their tests skip without them.
EXTRAS ?= dev,batch,metrics,ros,train
# mypy reads the encoder's training code too, and so needs PyTorch.
LINT_EXTRAS := $(if $(findstring encoder,$(EXTRAS)),$(EXTRAS),$(EXTRAS),encoder)

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint constraints

demo: .venv/installed
	$(BIN)/skyground demo $(ARGS)

test: .venv/installed-$(EXTRAS)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/installed-$(LINT_EXTRAS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins the dependencies of every extra. Pins that still fit are kept; ARGS=--upgrade moves them.
constraints: .venv/created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip compile --quiet --all-extras --python-version 3.11 --no-annotate --no-header $(ARGS) \
		--output-file constraints.txt pyproject.toml

.venv/created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Skyground needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv .venv
	@touch $@

.venv/installed: .venv/created pyproject.toml constraints.txt
	$(INSTALL) --editable .
	@touch $@

.venv/installed-%: .venv/created pyproject.toml constraints.txt
	$(INSTALL) --editable '.[$*]'
	@touch $@ .venv/installed
