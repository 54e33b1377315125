"""Runs files as an application would, without kconform or Keras: raw_runtimes.py NPZ... FILE...

It asserts that each takes and gives the arrays of each NPZ by name, and prints the outputs'
order.
"""

import itertools
import json
import sys

import numpy as np

from scripts.runtimes import LOADERS


def side(arrays, prefix):
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


calls = [np.load(path) for path in sys.argv[1:] if path.endswith(".npz")]
order = {}
for data, path in itertools.product(calls, sys.argv[1 + len(calls) :]):
    expected = side(data, "out/")
    suffix = path.rpartition(".")[2]
    got = LOADERS[f".{suffix}"](path)(side(data, "in/"))
    assert set(got) == set(expected), (path, list(got))
    for name, value in expected.items():
        limits = (1e-4, 1e-5) if value.dtype.kind == "f" else (0, 0)
        np.testing.assert_allclose(got[name], value, *limits, err_msg=path, strict=True)
    order[suffix] = list(got)
assert not {"kconform", "keras"} & set(sys.modules)
print(json.dumps(order))
