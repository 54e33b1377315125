# Runs the suite's Core ML packages, and what `export` writes, on Apple's runtime. The Mac gets a
# bundle, so it needs no TensorFlow. It also holds kconform's evaluator to that runtime.
name: Mac
on:
  schedule:
    - cron: "43 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  bundle:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: >-
          ./run --bundle=bundle --route=coreml --route=coreml_fp16
          --route=kconform_coreml --route=kconform_onnx --route=kconform_litert
          suites/test_{loops,names,regularizers,slicing,blocks,export}.py
      - uses: actions/upload-artifact@v6
        with:
          name: bundle
          path: bundle
  verify:
    needs: bundle
    runs-on: macos-15
    timeout-minutes: 120
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v7
        with:
          name: bundle
          path: bundle
      - run: pip install numpy coremltools onnxruntime ai-edge-litert
      # It exits 1 on known findings too, which the import tells from new ones.
      - run: python bundle/verify.py --report-dir=verified || test $? = 1
      - uses: actions/upload-artifact@v6
        with:
          name: verified
          path: verified
  import:
    needs: verify
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v7
      - run: ./run --setup && .venv/bin/kconform import bundle verified --report-dir=report
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report
