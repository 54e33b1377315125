"""The text for a public tracker names no folder of the user's, and keeps all that is no path."""

import pytest

from kconform.core.paths import ROOT
from kconform.report.local_paths import without_local_paths

PACKAGES = ".venv/lib/python3.11/site-packages"


@pytest.mark.parametrize(
    ("text", "public"),
    [
        (
            f"Buffer./a/b/{PACKAGES}/keras/ops.py:38:15: error",
            "Buffer..../keras/ops.py:38:15: error",
        ),
        (f"in {PACKAGES}/keras/ops.py", "in .../keras/ops.py"),
        ("/usr/lib/python3/dist-packages/six.py", ".../six.py"),
        ('File "/Users/Ann Lee/my models/net.py", line 3', 'File ".../net.py", line 3'),
        ("no file /home/ann/my models/net.keras here", "no file .../net.keras here"),
        ("in /Users/Ann Lee/Models and more", "in ... and more"),
        ("cannot open /tmp/tmpab_1/saved_model: denied", "cannot open ...: denied"),
        ("['/srv/x/project', '/scratch/ann']", "['...', '...']"),
        ("see /home/ann.lee", "see ..."),
        ("see /home/Ann", "see ..."),
        ("file:///home/ann/m.onnx ~/work/m.h5 ~ann/a/b", ".../m.onnx .../m.h5 ..."),
        (r"first\n/home/ann/net.py", r"first\n.../net.py"),
        (f"at /home/an ... n/{PACKAGES}/onnx/a.py", "at .../onnx/a.py"),
        ("cut ... nn/project/net.py:3", "cut ... .../net.py:3"),
        ("at /home/ann/.venv/lib/python3.11/site-pa", "at ..."),
        ("/opt/fork/tf2onnx/rewriter/a.py", ".../tf2onnx/rewriter/a.py"),
    ],
)
def test_a_local_path_is_cut_down(text, public):
    assert without_local_paths(text, ["/opt/fork/tf2onnx"]) == public


@pytest.mark.parametrize(
    "text",
    [
        "https://github.com/onnx/tensorflow-onnx/issues/2174 and https://x.org/home/a/b.py",
        "node model_1/dense/MatMul on /job:localhost/replica:0/task:0/device:CPU:0",
        "node '/encoder/layer.0/Add_1' gives /encoder/Add_output_0",
        'f"{folder}/saved_model/variables" a / b / c, x//2, litert/cpu',
        'open("/proc/self/uid_map"), "/usr/share/vulkan/icd.d/lvp_icd.json", /dev/null',
    ],
)
def test_what_is_no_local_path_stays(text):
    assert without_local_paths(text) == text


def test_the_published_scripts_stay_as_they_are():
    scripts = [file.read_text() for file in (ROOT / "reports" / "faults").glob("*.py")]
    assert scripts and all(without_local_paths(script) == script for script in scripts)
