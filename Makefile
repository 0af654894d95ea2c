PYTHON ?= python3

# Without bytecode, each of the tests' many processes would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check

# The demo has an environment without the development tools, as a user would.
demo: .venvs/demo/installed
	.venvs/demo/bin/proofmend fix --repo examples/shop --python .venvs/demo --model none --dry-run

test: .venvs/dev/installed
	.venvs/dev/bin/pytest -n auto $(ARGS)

check: .venvs/dev/installed
	.venvs/dev/bin/ruff check .
	.venvs/dev/bin/ruff format --check .
	.venvs/dev/bin/mypy
	.venvs/dev/bin/lint-imports --no-logo

.venvs/%/installed: pyproject.toml
	$(PYTHON) -m venv .venvs/$*
	.venvs/$*/bin/pip install --quiet --editable '.$(if $(filter dev,$*),[dev])'
	touch $@
