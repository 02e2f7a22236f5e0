# Each target sets up what it needs in .venv. Python 3.10 or later is the only requirement.
PYTHON ?= python3
# `encoder` (PyTorch) and `tl2cgen` (x86 only) are left out; their tests skip without them.
EXTRAS ?= dev,batch,metrics,ros,train
# mypy reads the encoder's training code too, and so needs PyTorch.
LINT_EXTRAS := $(if $(findstring encoder,$(EXTRAS)),$(EXTRAS),$(EXTRAS),encoder)

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# What CI runs again with the oldest and the newest libraries: sources, sinks, lenses, the labeler and the wire.
LIBRARY_TESTS := $(addprefix tests/, \
	kernels/test_jit.py released stream/geometry stream/pipeline/test_labeler.py stream/sinks stream/sources/bags \
	stream/sources/files stream/sources/live stream/test_recording.py stream/transport)
KERNEL_TESTS := $(addprefix tests/, \
	kernels/image kernels/propagation kernels/segments kernels/trees kernels/test_lanes.py models/trees)

.PHONY: demo test reference wheel test-oldest test-newest test-arm lint constraints

demo: .venv/installed
	$(BIN)/skyground demo $(ARGS)

# Not `python -m pytest`, under which our kernels/ would hide the package of that name that transformers imports.
test: .venv/installed-$(EXTRAS)
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

reference: .venv/installed-$(EXTRAS)
	$(BIN)/python -m pytest tests/reference --renew-reference

wheel: .venv/installed-$(EXTRAS)
	rm -rf build/wheel
	$(BIN)/python -m build --installer uv --outdir build/wheel >/dev/null

# These three make environments of their own, for which they need micromamba.
test-oldest: wheel
	.ci/unpinned 3.10 lowest-direct build/wheel/*.whl $(LIBRARY_TESTS) $(ARGS)

test-newest: wheel
	.ci/unpinned 3.14 highest build/wheel/*.whl $(LIBRARY_TESTS) $(ARGS)

test-arm: .venv/installed-$(EXTRAS)
	.ci/arm $(KERNEL_TESTS) $(ARGS)

lint: .venv/installed-$(LINT_EXTRAS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins every extra for every Python. Pins that still fit are kept; ARGS=--upgrade moves them.
constraints: .venv/created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip compile --quiet --all-extras --universal --python-version 3.10 --no-annotate --no-header $(ARGS) \
		--output-file constraints.txt pyproject.toml

.venv/created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Skyground needs Python 3.10 or later; name one with PYTHON=")'
	$(PYTHON) -m venv .venv
	@touch $@

.venv/installed: .venv/created pyproject.toml constraints.txt
	$(INSTALL) --editable .
	@touch $@

.venv/installed-%: .venv/created pyproject.toml constraints.txt
	$(INSTALL) --editable '.[$*]'
	@touch $@ .venv/installed
