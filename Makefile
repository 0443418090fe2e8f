PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint reproduce learning bench platforms soak clean

demo: $(VENV)/.installed
	$(BIN)/controller demo

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reproduce: $(VENV)/.installed
	$(BIN)/python -m benchmarks.reproduce

# The peers bring large dependencies, so they get an environment of their own.
bench: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks.speed

learning: $(VENV)/.dev
	$(BIN)/python -m benchmarks.learning

# Under Wine and QEMU. See docs/platforms.md for what it needs.
platforms: $(VENV)/.installed
	$(BIN)/python -m benchmarks.platforms

soak: $(VENV)/.dev
	$(BIN)/python -m benchmarks.soak

clean:
	rm -rf $(VENV) .venv-bench .venv-platforms results

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

.venv-bench/.installed: pyproject.toml
	test -x .venv-bench/bin/pip || $(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable '.[bench]'
	touch $@
