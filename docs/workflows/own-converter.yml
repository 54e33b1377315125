# Set the repository variable KCONFORM to what pip should install: a wheel's path, or git+URL@COMMIT.
name: Keras conformance

on:
  pull_request:

permissions:
  contents: read

jobs:
  suite:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install kconform, and this checkout over the converter's release
        run: pip install "$KCONFORM" && pip install -e .
        env:
          KCONFORM: ${{ vars.KCONFORM }}
      # Name your converter's route, and add a --fixed for each known issue that you have mended.
      - run: kconform run --route onnx
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: kconform-report
          path: reports/latest
          if-no-files-found: ignore
