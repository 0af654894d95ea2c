# Copy this to .github/workflows/, and adapt the lines that are marked. docs/guides/ci.md explains it.
name: Tests

on:
  push:
    branches: [main]
  pull_request: # never pull_request_target, which would run a fork's code beside your secrets

permissions:
  contents: read

env:
  # Adapt: where pip finds your copy of Proofmend, pinned to a commit.
  PROOFMEND_SOURCE: git+https://HOST/OWNER/proofmend@COMMIT

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12" # adapt

      - name: Install the project
        run: python -m pip install --editable . pytest # adapt, but keep it editable

      - name: Run the tests
        id: tests
        run: python -m pytest # adapt

      - name: Install Proofmend and its sandbox
        id: proofmend
        if: ${{ failure() && steps.tests.outcome == 'failure' }}
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
          # AppArmor keeps bubblewrap from making user namespaces. This machine ends with the job.
          sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0
          pipx install "$PROOFMEND_SOURCE"

      - name: Find a fix, and test it
        id: fix
        if: ${{ failure() && steps.proofmend.outcome == 'success' }}
        env:
          # It is empty for a fork's pull request, which then gets the search that needs no model.
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          mkdir -p "$RUNNER_TEMP/proofmend"
          # What tests and the model print must not be taken for commands to the runner.
          token=$(python -I -c "import secrets; print(secrets.token_hex())")
          echo "::stop-commands::$token"
          status=0
          proofmend fix --python "$(command -v python)" --sandbox bubblewrap --full --max-cost 1 --apply \
            --markdown "$GITHUB_STEP_SUMMARY" --json > "$RUNNER_TEMP/proofmend/result.json" || status=$?
          echo "::$token::"
          applied=$(python -I -c "import json, sys; print(int(json.load(sys.stdin)['applied']))" < "$RUNNER_TEMP/proofmend/result.json")
          echo "applied=$applied" >> "$GITHUB_OUTPUT"
          # 1 is a verdict other than verified, and anything higher a fault.
          test "$status" -le 1

      - name: Write the verified patch
        if: ${{ failure() && steps.fix.outputs.applied == '1' }}
        run: |
          git config user.name Proofmend
          git config user.email proofmend@example.invalid
          proofmend commit --branch proofmend-fix --no-verify --json > /dev/null
          # For a pull request, the patch is against its merge with the base branch.
          git format-patch -1 --stdout proofmend-fix > "$RUNNER_TEMP/proofmend/fix.patch"
          printf '\n%s\n' "To apply it: \`gh run download $GITHUB_RUN_ID --name proofmend && git am --keep-cr fix.patch\`" >> "$GITHUB_STEP_SUMMARY"

      - name: Write the report
        if: ${{ failure() && steps.fix.outcome == 'success' }}
        run: proofmend report --output "$RUNNER_TEMP/proofmend/report.html"

      - uses: actions/upload-artifact@v5
        if: ${{ failure() && steps.proofmend.outcome == 'success' }}
        with:
          name: proofmend
          path: ${{ runner.temp }}/proofmend
          retention-days: 14
