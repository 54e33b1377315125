name: Check

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: check-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  quick:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: astral-sh/setup-uv@v7
        with:
          cache-dependency-glob: requirements/latest.txt
      - name: Allow a private network for the tests that need one
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # The runner's Chrome has the software Vulkan driver.
      - run: sudo apt-get update && sudo apt-get install -y libvulkan1
      - name: Lint the workflows
        uses: docker://rhysd/actionlint:1.7.12
      - name: Linters, kconform's tests and a part of the suite
        run: .ci/run
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report
          path: reports/latest
          if-no-files-found: ignore
