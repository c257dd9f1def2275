PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint parity lock

demo: .venv/.plain
	$(BIN)/threegan demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

parity: .venv/.dev
	$(INSTALL) torch torchvision timm lpips
	$(BIN)/pytest tests/parity/test_*.py

# Pins the development environment to the latest releases.
lock:
	$(PYTHON) -m venv --clear .venv-lock
	.venv-lock/bin/pip install --quiet --no-compile --editable '.[train,dev]'
	.venv-lock/bin/pip freeze --exclude-editable > constraints.txt
	rm -r .venv-lock

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.plain: setup.cfg constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.dev: setup.cfg constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[train,dev]'
	touch $@ .venv/.plain
