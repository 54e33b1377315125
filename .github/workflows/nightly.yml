name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: Seed (default is a fresh one)
      budget:
        description: Minutes for each job (default is 90)
      stacks:
        description: Stacks, with spaces between them (default is all)
      accept:
        description: Accept the coverage that these stacks have lost
        type: boolean

permissions:
  contents: read

# Each night starts from the baseline that the one before left.
concurrency:
  group: nightly-${{ github.ref }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      plan: ${{ steps.plan.outputs.plan }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/controller
      # A cache, since a pull request cannot write this branch's, and replays are code.
      - uses: actions/cache/restore@v5
        with:
          path: night/next
          key: baseline-${{ github.run_id }}
          restore-keys: baseline-
      - id: plan
        name: Choose the seed and the jobs
        env:
          SEED: ${{ inputs.seed }}
          BUDGET: ${{ inputs.budget }}
          STACKS: ${{ inputs.stacks }}
          KCONFORM_GPU_RUNNER: ${{ vars.KCONFORM_GPU_RUNNER }}
        run: |
          kconform night plan night --seed="$SEED" --budget="$BUDGET" --stacks="$STACKS"
          echo "plan=$(cat night/plan.json)" | tee -a "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v6
        with:
          name: start
          path: night
          overwrite: true
          retention-days: 7

  suite:
    name: ${{ matrix.id }}
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.plan).jobs }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.timeout }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: ./.github/actions/controller
      - run: python -m pip install tox tox-uv
      - name: Allow a private network for TensorFlow Federated's worker
        if: matrix.env == 'tff'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # The runner's Chrome has the software Vulkan driver.
      - if: matrix.stack == 'software-gpu'
        run: sudo apt-get update && sudo apt-get install -y libvulkan1
      - uses: actions/download-artifact@v7
        with:
          name: start
          path: night
      - name: Run the suite
        env:
          JOB: ${{ matrix.id }}
          UV_TORCH_BACKEND: cpu
        run: kconform night job night "$JOB"
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: job-${{ matrix.id }}
          # The wildcard keeps the job's own folder in the artifact.
          path: night/jobs/*
          overwrite: true
          retention-days: 7

  conclude:
    needs: [plan, suite]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/controller
      - uses: actions/download-artifact@v7
        with:
          name: start
          path: night
      - uses: actions/download-artifact@v7
        with:
          pattern: job-*
          merge-multiple: true
          path: night/jobs
      - name: Merge, and compare with the baseline
        env:
          STEP: ${{ inputs.accept && 'accept' || 'conclude' }}
        run: kconform night "$STEP" night
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report
          path: night/report
          overwrite: true
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && hashFiles('night/next/*/run.json') != '' }}
        with:
          path: night/next
          key: baseline-${{ github.run_id }}-${{ github.run_attempt }}

  pretrained:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install tox tox-uv
      - name: Export pretrained models, and run the files on real inputs
        shell: bash
        run: tox -qq -e hub | tee -a "$GITHUB_STEP_SUMMARY"

  install:
    name: ${{ matrix.installer }} on Python ${{ matrix.python }}
    strategy:
      fail-fast: false
      matrix:
        installer: [pip, uv]
        python: ["3.10", "3.11", "3.12", "3.13"]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: astral-sh/setup-uv@v7
        with:
          enable-cache: false
      - name: Install without the pins, and try the result
        env:
          INSTALLER: ${{ matrix.installer }}
        run: .github/install.sh "$INSTALLER"
