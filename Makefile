PYTHON ?= python3
BIN := .venv/bin
# Each demo gets a folder of its own, so none replaces another.
OUT ?= runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: demo test lint install

demo: install
	$(BIN)/handrail demo --out $(OUT)

test: lint
	$(BIN)/pytest -q -n 2

# mypy does not follow setuptools' package-dir, so it reads the packages through links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/typed/handrail
	for part in envs shield agents cli; do ln -sfn ../../../$$part .venv/typed/handrail/$$part; done
	MYPYPATH=.venv/typed $(BIN)/mypy -p handrail

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[test]"
	touch $@
