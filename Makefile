PYTHON ?= python3
PLATFORMS ?= linux darwin win32
ACPX = tests/editors/acpx/node_modules/.package-lock.json

# Without bytecode, each of the tests' many processes would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-editors test-install test-windows test-llama check check-workflows vsix bench

# The demo has an environment without the development tools, as a user would.
demo: .venvs/demo/installed
	@printf '\n1. A test of examples/shop fails. This is what `proofmend fix` offers:\n'
	@.venvs/demo/bin/proofmend fix --repo examples/shop --python .venvs/demo --model none --dry-run --quiet
	@printf '\n2. A hasty fix passes the tests too. This is what `proofmend verify` says of it:\n'
	@.venvs/demo/bin/proofmend verify --repo examples/shop --python .venvs/demo --patch examples/hasty-fix.patch --dry-run --quiet

test: .venvs/dev/installed
	.venvs/dev/bin/pytest -n auto --dist worksteal $(ARGS)

# Needs Node 20+, Chromium and micromamba, which installs the editors.
test-editors: .venvs/dev/installed .venvs/editors/installed $(ACPX) vsix
	npm --prefix vscode-client run --silent check
	PATH="$(CURDIR)/.venvs/editors/bin:$$PATH" .venvs/dev/bin/pytest -n 2 --dist loadfile tests/editors $(ARGS)

# Installs it in every documented way, on the oldest and the newest Python. Needs micromamba, and about eight minutes.
test-install: .venvs/dev/installed .venvs/newest/installed
	PATH="$(CURDIR)/.venvs/dev/bin:$$PATH" PROOFMEND_NEWEST_PYTHON="$(CURDIR)/.venvs/newest/bin/python" \
		pytest -v -n 2 tests/install/check_installs.py $(ARGS)

.venvs/newest/installed:
	micromamba create -y -q -p "$(CURDIR)/.venvs/newest" -c conda-forge python=3.15
	touch $@

# Windows's Python, under Wine. WINDOWS is where the two are kept, in about 1 GB. ARGS=@tests/portable.txt runs more tests.
# Needs micromamba, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32.
WINDOWS ?= $(CURDIR)/.venvs/windows
WINDOWS_PYTHON = $(WINDOWS)/wine/drive_c/Python
WINE = WINEPREFIX="$(WINDOWS)/wine" WINEDEBUG=-all WINEDLLOVERRIDES="mscoree=;mshtml=;winedbg.exe=d" LC_ALL=C.UTF-8 wine

# Under Wine, Python cannot start with a file as its output, so it is given a pipe.
test-windows: SHELL = bash
test-windows: .venvs/dev/installed $(WINDOWS)/installed
	.venvs/dev/bin/uv pip install --quiet --python .venvs/dev --python-platform x86_64-pc-windows-msvc --python-version 3.11 \
		--target "$(WINDOWS_PYTHON)/Lib/site-packages" --compile-bytecode --reinstall-package proofmend \
		. hypothesis pillow pytest-asyncio pytest-lsp pytest-timeout pytest-xdist
	cp "$(WINDOWS_PYTHON)/Lib/site-packages/bin/rg.exe" "$(WINDOWS_PYTHON)/Scripts"
	cp tests/windows/wine/sitecustomize.py "$(WINDOWS_PYTHON)/Lib/site-packages"
	set -o pipefail; $(WINE) 'C:\Python\python.exe' -m pytest -v -p no:cacheprovider \
		$(or $(ARGS),tests/windows/check_windows.py) </dev/null 2>&1 | cat

# Python 3.12 and later ask Windows for its version in a way that Wine 8 does not have.
$(WINDOWS)/installed:
	@command -v wine >/dev/null && command -v x86_64-w64-mingw32-gcc >/dev/null || \
		{ echo "Install Wine and MinGW first. On Debian: apt-get install wine wine64 gcc-mingw-w64-x86-64-win32" >&2; exit 1; }
	@command -v micromamba >/dev/null || { echo "Install micromamba first, which fetches Windows's Python." >&2; exit 1; }
	rm -rf "$(WINDOWS)/wine" && mkdir -p "$(WINDOWS)"
	$(WINE) winecfg -v win10
	x86_64-w64-mingw32-gcc -shared -o "$(WINDOWS)/wine/drive_c/windows/system32/bcryptprimitives.dll" tests/windows/wine/process_prng.c
	micromamba create -y -q --platform win-64 -p "$(WINDOWS_PYTHON)" -c conda-forge python=3.11
	touch $@

# The extension carries the server as a wheel.
vsix: vscode-client/node_modules/.package-lock.json .venvs/demo/installed
	rm -rf vscode-client/dist && mkdir -p dist
	.venvs/demo/bin/pip wheel --quiet --no-deps --wheel-dir vscode-client/dist .
	npm --prefix vscode-client run --silent package

vscode-client/node_modules/.package-lock.json: vscode-client/package-lock.json
	npm --prefix vscode-client ci --silent --no-audit --no-fund

# The lock lacks the optional binaries for other platforms, for which `npm ci` may refuse it.
$(ACPX): tests/editors/acpx/package-lock.json
	npm --prefix tests/editors/acpx install --no-save --silent --no-audit --no-fund --ignore-scripts

.venvs/editors/installed:
	micromamba create -y -q -p "$(CURDIR)/.venvs/editors" -c conda-forge code-server=4.114 nvim
	touch $@

# Needs llama.cpp's llama-server on the PATH, 8 GB of disk, and half an hour on two cores.
test-llama: .venvs/dev/installed .venvs/llama/model.gguf
	LLAMA_FILES=.venvs/llama .venvs/dev/bin/pytest -v -s tests/llama/check_server.py $(ARGS)

.venvs/llama/model.gguf:
	$(PYTHON) -m venv .venvs/llama
	.venvs/llama/bin/pip install --quiet torch==2.13.0 transformers sentencepiece
	PYTHONPATH=benchmarks/realbugs .venvs/llama/bin/python tests/llama/make_model.py .venvs/llama

# ARGS can name tables. It downloads the projects that it measures on, and wants the machine to itself.
bench: .venvs/dev/installed
	PATH="$(CURDIR)/.venvs/dev/bin:$$PATH" python benchmarks/run.py $(ARGS)

check: .venvs/dev/installed
	.venvs/dev/bin/ruff check .
	.venvs/dev/bin/ruff format --check .
	for platform in $(PLATFORMS); do .venvs/dev/bin/mypy --platform $$platform --cache-dir .mypy_cache/$$platform || exit; done
	.venvs/dev/bin/lint-imports --no-logo

# Needs micromamba.
check-workflows: .venvs/actionlint/installed
	PATH="$(CURDIR)/.venvs/actionlint/bin:$$PATH" actionlint .github/workflows/*.yml examples/github-actions.yml

.venvs/actionlint/installed:
	micromamba create -y -q -p "$(CURDIR)/.venvs/actionlint" -c conda-forge actionlint shellcheck
	touch $@

.venvs/demo/installed: pyproject.toml
	@echo "Installing Proofmend in .venvs/demo..."
	@$(PYTHON) -m venv .venvs/demo
	@.venvs/demo/bin/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venvs/dev/installed: pyproject.toml
	$(PYTHON) -m venv .venvs/dev
	.venvs/dev/bin/pip install --quiet uv
	.venvs/dev/bin/uv pip install --quiet --python .venvs/dev --compile-bytecode --editable '.[dev]'
	touch $@
