# This workflow has never been run. CONTRIBUTING.md says what to expect of it.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        id: oldest
        with:
          python-version: "3.9"
          update-environment: false
      - uses: actions/setup-python@v6
        id: newest
        with:
          python-version: "3.15"
          update-environment: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Install the sandbox, under AppArmor's strict profile for it
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq apparmor-profiles bubblewrap postgresql
          sudo apparmor_parser --replace /usr/share/apparmor/extra-profiles/bwrap-userns-restrict

      - name: Install the oldest and the newest Python that a project may have
        env:
          OLDEST: ${{ steps.oldest.outputs.python-path }}
          NEWEST: ${{ steps.newest.outputs.python-path }}
        run: |
          "$OLDEST" -m pip install --quiet 'pytest==7.0.*'
          "$NEWEST" -m pip install --quiet pytest
          printf '%s\n' "PROOFMEND_OLDEST_PYTHON=$OLDEST" "PROOFMEND_NEWEST_PYTHON=$NEWEST" >> "$GITHUB_ENV"

      - run: make check demo
      - run: make test

  others:
    name: ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --quiet --editable '.[dev]'

      - name: Run the tests that assume nothing of the system
        run: python -m pytest -n auto @tests/portable.txt

      - name: Do what a user on Windows does
        if: ${{ !cancelled() && runner.os == 'Windows' }}
        run: python -m pytest -v tests/windows/check_windows.py

      - name: Do what a user on macOS does, in its sandbox
        if: ${{ !cancelled() && runner.os == 'macOS' }}
        run: python -m pytest -v tests/macos/check_macos.py

      # These have run only on Linux. Once they pass or are marked, remove `continue-on-error`.
      - name: Run the whole suite
        if: ${{ !cancelled() }}
        continue-on-error: true
        timeout-minutes: 120
        run: python -m pytest -n auto --dist worksteal --no-sandbox --timeout 300 -ra
