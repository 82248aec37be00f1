PYTHON ?= python3
BIN := .venv/bin
# Each demo gets a folder of its own, so none replaces another.
OUT ?= runs/demo-$(shell date +%Y%m%d-%H%M%S)
# Python compiles only the modules that run, which is far quicker than pip compiling them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all pytest lint docs links install

demo: install
	$(BIN)/handrail demo --out $(OUT)

test: SELECTED := -m "not slow"
test test-all: install
	$(MAKE) --no-print-directory -j 2 lint pytest SELECTED='$(SELECTED)'

pytest: install
	$(BIN)/pytest -q -n 2 --dist worksteal $(SELECTED)

lint: links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=.venv/typed $(BIN)/mypy -p handrail

# The manual as a site: open build/site/index.html.
docs: links
	$(BIN)/pip install --quiet --editable ".[docs]"
	rm -rf build/manual && mkdir -p build/manual
	cp -R README.md CHANGELOG.md CITATION.cff LICENSE docs examples build/manual
	$(BIN)/mkdocs build --strict

# mypy and mkdocstrings do not follow setuptools' package-dir, so they read the packages through links.
links: install
	mkdir -p .venv/typed/handrail
	for part in envs shield agents cli; do ln -sfn ../../../$$part .venv/typed/handrail/$$part; done

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 --editable ".[test]"
	touch $@
