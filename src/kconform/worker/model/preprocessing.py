"""The preprocessing that a KerasHub model has in `predict`, but not in `call` or its file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kconform.judge.evidence import Slot


def image_converter_of(model: Any) -> Any:
    """Return the layer that resizes and scales the model's images, if it has one."""
    return getattr(getattr(model, "preprocessor", None), "image_converter", None)


def at_own_image_size(model: Any, slots: Sequence[Slot]) -> list[Slot]:
    """Return the inputs, with each dynamic image size set to the one the model was trained at."""
    size = getattr(image_converter_of(model), "image_size", None)

    def sized(slot: Slot) -> Slot:
        if not size or len(shape := slot.shape or ()) != 4:
            return slot
        sides = iter(size)
        inner = (next(sides, None) if n is None else n for n in shape[1:])
        return replace(slot, shape=(shape[0], *inner))

    return list(map(sized, slots))


def left_to_the_caller(model: Any) -> str | None:
    """Return a note on the preprocessing that a KerasHub model's caller must do, or else None."""
    if not any(cls.__module__.startswith("keras_hub.") for cls in type(model).__mro__):
        return None
    preprocessor = getattr(model, "preprocessor", None)
    steps = []
    if converter := image_converter_of(model):
        steps += _image_steps(converter)
    if tokenizer := getattr(preprocessor, "tokenizer", None):
        text = f"tokenize with the preset's {type(tokenizer).__name__}"
        steps.append(f"{text}, then add its special tokens as {type(preprocessor).__name__} does")
    if audio := getattr(preprocessor, "audio_converter", None):
        steps.append(f"turn audio into features as the preset's {type(audio).__name__} does")
    unknown = "prepare the inputs as in training, which KerasHub does not record for this model"
    head = f"the {type(model).__name__} is converted without preprocessing"
    return f"{head}, so the caller must {'; '.join(steps) or unknown}"


def _image_steps(converter: Any) -> list[str]:
    steps = []
    if size := converter.image_size:
        cropped = ", cropped to that shape" if converter.crop_to_aspect_ratio else ""
        steps.append(f"resize images to {size[0]}x{size[1]} ({converter.interpolation}{cropped})")
    if converter.scale is not None:
        steps.append(f"multiply pixels of 0 to 255 by {_numbers(converter.scale)}")
    if converter.offset is not None:
        steps.append(f"add {_numbers(converter.offset)}")
    return steps


def _numbers(values: Any) -> str:
    return f"[{', '.join(f'{value:.7g}' for value in np.ravel(values))}]"
