"""Saves models as their owner would, with samples and Keras' answers: ship.py CASE...

For each case it writes NAME.keras, NAME.npz, and NAME-ROWS.npz with the inputs and the outputs at
that batch size.
"""

import runpy
import sys
from pathlib import Path

import keras
import numpy as np

for path in map(Path, sys.argv[1:]):
    keras.utils.set_random_seed(0)
    case = runpy.run_path(str(path))
    model, samples = case["build"](), case["inputs"]()
    model.save(f"{path.stem}.keras")
    np.savez(f"{path.stem}.npz", **samples)
    for rows in (1, 5):
        feed = {name: np.resize(x, (rows, *x.shape[1:])) for name, x in samples.items()}
        given = keras.tree.map_structure(lambda tensor, feed=feed: feed[tensor.name], model.input)
        outputs = model(given, training=False)
        if not isinstance(outputs, dict):
            outputs = dict(zip(model.output_names, keras.tree.flatten(outputs), strict=True))
        arrays = {f"in/{name}": x for name, x in feed.items()}
        arrays |= {f"out/{name}": np.asarray(y) for name, y in outputs.items()}
        np.savez(f"{path.stem}-{rows}.npz", **arrays)
