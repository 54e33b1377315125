name: kconform without the toolchains
description: Installs what `kconform night` and tox need. Each stack has the toolchains of its own.

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    - shell: bash
      run: |
        python -m pip install -r requirements/kconform.in -c requirements/latest.txt
        python -m pip install --no-deps .
