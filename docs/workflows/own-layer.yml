# Set the repository variable KCONFORM to what pip should install: a wheel's path, or git+URL@COMMIT.
name: Conversion

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  layers:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install "$KCONFORM"
        env:
          KCONFORM: ${{ vars.KCONFORM }}
      - name: The same models for each change
        if: ${{ github.event_name == 'pull_request' }}
        run: pytest
      - name: New models each night
        if: ${{ github.event_name == 'schedule' }}
        run: pytest --profile=nightly --budget=10
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: kconform-report
          path: reports/latest
          if-no-files-found: ignore
