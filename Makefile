PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-minimum lint commands browser

# make demo IMAGES=directory indexes your own images. RECIPE=salient needs no model.
demo: .venv/product
	$(BIN)/python examples/demo.py "$(IMAGES)" "$(RECIPE)"

test: .venv/tools browser
	$(BIN)/pytest $(ARGS)

# The tests against the wheel, with every direct dependency at its declared minimum version.
test-minimum: browser
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/minimum
	$(BIN)/uv pip install --quiet --python .venv/minimum/bin/python --resolution lowest-direct --requirements pyproject.toml --extra test
	$(BIN)/uv pip install --quiet --python .venv/minimum/bin/python --no-deps .
	.venv/minimum/bin/pytest $(ARGS)

# Regenerates docs/commands.md from --help.
commands: .venv/tools
	PYTHONPATH=tests $(BIN)/python tests/docs/test_docs.py

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The page's tests take the system's Chromium or Chrome, or else Playwright's.
browser: .venv/tools
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qqy chromium >/dev/null; } \
		|| $(BIN)/playwright install chromium

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/product: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[demo]'
	touch $@

.venv/tools: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev]'
	touch $@
