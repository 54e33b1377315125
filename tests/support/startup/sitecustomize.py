"""Python imports this in each process that a test starts, if `python_path` made its PYTHONPATH.

Such a process is short and mostly imports. With the usual settings, a quarter of its time would go
into searching those modules for garbage, and into idle threads of NumPy.
"""

import atexit
import gc
import os

gc.set_threshold(200_000)
atexit.register(gc.freeze)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
