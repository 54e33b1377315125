"""Lists of tensors, which loops fill. A list is a tuple here, with None where nothing is yet."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kconform.toolchains.coreml.mil.movement import ints
from kconform.toolchains.coreml.mil.semantics import documented, op, valid


@dataclass(frozen=True)
class TensorList:
    items: tuple[Any, ...]
    grows: bool
    #: Symbolic sizes are None.
    element: tuple[int | None, ...]


@op
def make_list(
    elem_shape: Any, init_length: Any = 1, dynamic_length: Any = True, dtype: str = "fp32"
) -> TensorList:
    element = tuple(None if isinstance(size, str) else int(size) for size in elem_shape)
    return TensorList((None,) * int(np.ravel(init_length)[0]), bool(dynamic_length), element)


@op
def list_length(ls: TensorList) -> Any:
    return len(ls.items)


@op
def list_write(ls: TensorList, index: Any, value: Any) -> TensorList:
    return list_scatter(ls, index, [value])


@op
def list_scatter(ls: TensorList, indices: Any, value: Any) -> TensorList:
    items = list(ls.items)
    for index, item in zip(ints(indices), value, strict=True):
        valid(index >= 0 and (ls.grows or index < len(items)), f"the list has no place {index}")
        items += [None] * (index + 1 - len(items))
        items[index] = item
    return replace(ls, items=tuple(items))


@op
def list_read(ls: TensorList, index: Any) -> Any:
    return list_gather(ls, index)[0]


@op
def list_gather(ls: TensorList, indices: Any) -> Any:
    places = ints(indices)
    valid(all(0 <= i < len(ls.items) for i in places), f"{places} are not all in the list")
    items = [ls.items[place] for place in places]
    documented(all(item is not None for item in items), "with a place that was never written")
    if items:
        return np.stack(items)
    written = next((item.shape for item in ls.items if item is not None), ls.element)
    documented(None not in written, "with no index and a symbolic element shape")
    return np.zeros([0, *(size or 0 for size in written)])
