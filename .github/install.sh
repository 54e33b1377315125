#!/usr/bin/env bash
# Installs kconform as its users do, with no pins, and tries the result: install.sh pip|uv [PYTHON]
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
installer=${1:?name the installer, pip or uv}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

"${2:-python3}" -m venv env
case $installer in
pip) env/bin/python -m pip install --quiet "$root" ;;
uv) uv pip install --quiet --python env "$root" ;;
*) echo "install.sh: the installer is pip or uv, not $installer" >&2 && exit 2 ;;
esac

# An older toolchain works too, but silently leaves the known issues of the current one unused.
env/bin/python - "$root/requirements/latest.txt" <<'PYTHON'
import sys
from importlib.metadata import version

from packaging.requirements import Requirement
from packaging.version import Version

with open(sys.argv[1]) as pins:
    pinned = {each.name: each.specifier for each in map(Requirement, map(str.strip, pins))}
older = []
for name in ("tensorflow", "keras", "ai-edge-litert", "tf2onnx", "onnxruntime", "coremltools"):
    print(name, version(name))
    [pin] = pinned[name]
    if Version(version(name)) < Version(pin.version):
        older.append(name)
print("numpy", version("numpy"))
# The current Keras and onnxruntime have no release for Python 3.10.
if older and sys.version_info >= (3, 11):
    sys.exit(f"older than the pins: {', '.join(older)}")
PYTHON

env/bin/kconform export "$root/tests/cases/models/classifier.py" m.tflite m.onnx m.mlpackage
env/bin/kconform run -n 1 -q -k "test_pinned_case and control_plain_static"
