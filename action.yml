name: kconform check
description: Converts a Keras model, and fails on any finding that is not in its baseline.

inputs:
  model:
    description: A .keras or .h5 file, or file.py[:function].
    required: true
  baseline:
    description: The file that `kconform check --update-baseline` wrote. Without one, any finding fails.
    default: ""
  args:
    description: More arguments of `kconform check`, quoted as for a shell.
    default: ""
  extras:
    description: kconform's extras to install, such as "openvino,keras2".
    default: openvino

runs:
  using: composite
  steps:
    # Into the job's own Python, so that the model finds its packages and your versions stand.
    - name: Install kconform
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: python -m pip install "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
    - name: Check the model
      shell: python
      env:
        MODEL: ${{ inputs.model }}
        BASELINE: ${{ inputs.baseline }}
        ARGS: ${{ inputs.args }}
      run: |
        import os, shlex
        from kconform.cli import main

        args = shlex.split(os.environ["ARGS"])
        if os.environ["BASELINE"]:
            args.append("--baseline=" + os.environ["BASELINE"])
        raise SystemExit(main(["check", *args, "--", os.environ["MODEL"]]))
