"""python -m scripts.pretrained.int8.rows MODEL FOLDER

Saves real inputs: `given.npz` for the quantizers, and `unseen.npz` with what Keras makes of it.
"""

from __future__ import annotations

import re
import sys
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import skimage.data

from scripts.pretrained import MODELS

GIVEN, UNSEEN = 200, 500
_TOKENS = 32
_PHOTOGRAPHS = ["astronaut", "chelsea", "coffee", "rocket", "camera", "coins", "brick", "grass"]
_PHOTOGRAPHS += ["gravel"]


def _crops(model: Any, rng: np.random.Generator) -> dict[str, Any]:
    """Return squares of 40% to 100% of a photograph's shorter side, half of them mirrored."""
    images = [getattr(skimage.data, name)() for name in _PHOTOGRAPHS]
    images = [image if image.ndim == 3 else np.stack([image] * 3, -1) for image in images]
    crops = []
    for number in rng.integers(len(images), size=GIVEN + UNSEEN):
        height, width, _ = (image := images[number]).shape
        side = int(rng.uniform(0.4, 1) * min(height, width))
        top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
        crop = image[top : top + side, left : left + side][:, :: rng.choice([1, -1])]
        crops.append(model.preprocessor(crop.astype("float32")))
    return {model.layers[0].name: np.stack(crops)}


def _sentences(model: Any, rng: np.random.Generator) -> dict[str, Any]:
    """Return sentences of the Python language reference, which comes with the interpreter."""
    text = " ".join(" ".join(topics.values()).split())
    sentences = sorted(set(re.findall(r"(?<=\. )[A-Z][^.>=*]{30,200}\.", text)))
    chosen = rng.permutation(sentences)[: GIVEN + UNSEEN].tolist()
    model.preprocessor.sequence_length = _TOKENS
    tokens = model.preprocessor(chosen)
    return {port.name: np.asarray(tokens[port.name], port.dtype) for port in model.inputs}


def main() -> None:
    name, folder = sys.argv[1:]
    model, sees = MODELS[name].load(), MODELS[name].takes_images
    rows = (_crops if sees else _sentences)(model, np.random.default_rng(0))
    given: Any = {key: value[:GIVEN] for key, value in rows.items()}
    unseen: Any = {key: value[GIVEN:] for key, value in rows.items()}
    model.preprocessor = None
    expected = model.predict(next(iter(unseen.values())) if sees else unseen, 10, verbose=0)
    np.savez(f"{folder}/given.npz", **given)
    np.savez(f"{folder}/unseen.npz", expected=expected, **unseen)


if __name__ == "__main__":
    main()
