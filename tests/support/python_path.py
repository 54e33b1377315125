"""The PYTHONPATH of the processes that the tests start."""

import os
from pathlib import Path


def python_path(*folders):
    """Return these folders, and the one whose sitecustomize.py makes Python start sooner."""
    return os.pathsep.join(map(str, (*folders, Path(__file__).with_name("startup"))))
