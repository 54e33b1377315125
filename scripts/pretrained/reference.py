"""python -m scripts.pretrained.reference MODEL FOLDER

Saves real photographs or sentences as KerasHub prepares them, with what Keras makes of them.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import keras
import keras_hub
import numpy as np
import skimage.data

from scripts.pretrained import MODELS, Pretrained

_PHOTOGRAPHS = [["chelsea"], ["astronaut", "coffee", "rocket"]]
#: Each batch with its length in tokens, so that the sizes differ and most rows are padded.
_SENTENCES = {
    12: ["The ferry leaves at nine."],
    40: [
        "She planted the tomatoes too early, and a late frost took nearly all of them.",
        "Is the café on the corner still open on Sundays?",
        "No.",
    ],
}


def _photographs(model: Any) -> Iterator[dict[str, Any]]:
    for names in _PHOTOGRAPHS:
        images = (getattr(skimage.data, name)().astype("float32") for name in names)
        yield {model.layers[0].name: np.stack([_prepared(model, image) for image in images])}


def _prepared(model: Any, image: Any) -> Any:
    if model.preprocessor and model.preprocessor.image_converter:
        return model.preprocessor(image)
    # KerasHub does not read the ViT's preprocessor_config.json, which says this.
    return keras.ops.image.resize(image, model.input_shape[1:3]) / 127.5 - 1


def _sentences(model: Any, pretrained: Pretrained) -> Iterator[dict[str, Any]]:
    preprocessor = getattr(model, "preprocessor", None)
    if preprocessor is None:
        preprocessor = keras_hub.models.TextClassifierPreprocessor.from_preset(pretrained.preset)
    for length, sentences in _SENTENCES.items():
        preprocessor.sequence_length = length
        tokens = keras.utils.unpack_x_y_sample_weight(preprocessor(sentences))[0]
        yield {port.name: np.asarray(tokens[port.name], port.dtype) for port in model.inputs}


def main() -> None:
    name, folder = sys.argv[1:]
    pretrained = MODELS[name]
    model, sees = pretrained.load(), pretrained.takes_images
    for number, feed in enumerate(_photographs(model) if sees else _sentences(model, pretrained)):
        output = model(next(iter(feed.values())) if sees else feed, training=False)
        arrays: Any = {"expected": np.asarray(output), **feed}
        np.savez(f"{folder}/call{number}.npz", **arrays)


if __name__ == "__main__":
    main()
