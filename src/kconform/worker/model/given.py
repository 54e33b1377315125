"""Reads what `--inputs` names. Images and tables are fitted to the inputs of the model."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kconform.core.case import Case
from kconform.core.files import is_arrays
from kconform.judge.evidence import Feed
from kconform.worker.model import feeds, interface, stored
from kconform.worker.model.images import from_folder
from kconform.worker.model.preprocessing import at_own_image_size, image_converter_of
from kconform.worker.model.ranges import given_ranges
from kconform.worker.model.table import from_csv


def samples_in(path: str, case: Case, model: Any) -> Feed:
    if is_arrays(Path(path)):
        return stored.from_file(path, case.setup.inputs_key)
    tensors = interface.symbolic(model)
    slots = feeds.reshaped(case, interface.input_slots(tensors[0])) if tensors else []
    if not Path(path).is_dir():
        return from_csv(path, slots)
    # A subclassed model has one input, whatever `--range` calls it.
    unchecked = {name: (low, high) for name, low, high in case.setup.ranges}
    ranges = given_ranges(case, slots) if slots else unchecked
    return from_folder(path, at_own_image_size(model, slots), ranges, image_converter_of(model))
