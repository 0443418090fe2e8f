PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint reproduce learning lowest bench platforms soak clean

demo: $(VENV)/.installed
	$(BIN)/controller demo

test: $(VENV)/.dev
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m pytest -n 4 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reproduce: $(VENV)/.installed
	$(BIN)/python -m benchmarks.reproduce

# The peers of these two bring large dependencies, so each has an environment of its own.
bench: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks.speed

learning: .venv-learning/.installed
	.venv-learning/bin/python -m benchmarks.learning
	.venv-learning/bin/python -m benchmarks.rigs

# In a new environment that has each dependency at its lowest declared version.
lowest: $(VENV)/.installed
	$(BIN)/python -m benchmarks.lowest_versions

# Under Wine and QEMU. See docs/platforms.md for what it needs.
platforms: $(VENV)/.installed
	$(BIN)/python -m benchmarks.platforms

soak: $(VENV)/.dev
	$(BIN)/python -m benchmarks.soak

clean:
	rm -rf $(VENV) .venv-* results

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $(VENV)/.installed $@

.venv-%/.installed: pyproject.toml
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[$*]'
	touch $@
