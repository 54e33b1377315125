"""Runs the files m.tflite, m.onnx and m.xml of the current folder on their runtimes alone."""

import json
import subprocess
import sys
from pathlib import Path


def order_on_raw_runtimes(*data):
    """Asserts that each gives the outputs of each .npz, and returns the order of their names."""
    script = Path(__file__).with_name("raw_runtimes.py")
    files = "m.tflite", "m.onnx", "m.xml"
    done = subprocess.run([sys.executable, script, *data, *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    order = json.loads(done.stdout)
    assert order["onnx"] == order["xml"]
    return order["onnx"]
