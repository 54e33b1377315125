"""The view of an artifact that mutants are written against, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

from kconform.judge.evidence import Array

#: An operand's position, or in MIL its name.
Key = int | str


@dataclass(eq=False)
class Value:
    """A tensor."""

    #: What the format knows it by.
    handle: Any
    #: None stands for a dynamic axis. Empty for a scalar, and if the rank is unknown.
    shape: tuple[int | None, ...] = ()
    dtype: str = ""
    load: Callable[[], Array | None] = lambda: None
    maker: Node | None = None
    readers: list[tuple[Node, Key]] = field(default_factory=list)

    @cached_property
    def constant(self) -> Any:
        """Its array, or None if it is computed at run time."""
        return self.load()

    def source(self, *through: str) -> Value:
        """The value from which this one comes by a chain of those ops."""
        value = self
        while value.maker and value.maker.op in through:
            value = value.maker.operand
        return value

    def made_by(self, *ops: str, through: Sequence[str] = ()) -> Node | None:
        maker = self.source(*through).maker
        return maker if maker and maker.op in ops else None

    def read_by(self, *ops: str, through: Sequence[str] = ()) -> Iterator[Node]:
        for reader, _ in self.readers:
            if reader.op in ops:
                yield reader
            elif reader.op in through:
                yield from reader.result.read_by(*ops, through=through)

    def follows(self, *ops: str) -> bool:
        """Whether one of those ops is anywhere upstream."""
        waiting, seen = [self.maker], set[Node]()
        while waiting:
            if (node := waiting.pop()) and node not in seen:
                if node.op in ops:
                    return True
                seen.add(node)
                waiting += (value.maker for value in node.inputs.values())
        return False


class Node(ABC):
    """An op. Edits go to the artifact; this view keeps showing it as it was converted."""

    def __init__(
        self,
        op: str,
        inputs: Mapping[Key, Value],
        outputs: Sequence[Value],
        attributes: Mapping[str, Any],
        nested: bool,
    ) -> None:
        self.op, self.inputs, self.outputs, self.attributes = op, inputs, outputs, attributes
        #: Whether it is in the body of a loop or a branch.
        self.nested = nested
        for key, value in inputs.items():
            value.readers.append((self, key))
        for value in outputs:
            value.maker = self

    def __getitem__(self, key: Key) -> Value:
        return self.inputs[key]

    @property
    def operand(self) -> Value:
        """The first operand, which MIL calls x."""
        return self.inputs.get("x") or next(iter(self.inputs.values()))

    @property
    def result(self) -> Value:
        return self.outputs[0]

    def feed(self, key: Key, value: Value | Array) -> None:
        """Replace an operand. An array becomes a constant that no other op shares."""
        self._connect(key, value.handle if isinstance(value, Value) else self._constant(value))

    def feed_all(self, values: Mapping[Key, Value | Array]) -> None:
        for key, value in values.items():
            self.feed(key, value)

    def skip(self) -> None:
        """Give its readers its operand in place of its result."""
        redirect(self.result, self.operand)

    @abstractmethod
    def change(self, **attributes: Any) -> None:
        """Set attributes."""

    @abstractmethod
    def insert(self, key: Key, op: str, *constants: Array, **attributes: Any) -> None:
        """Send an operand through a new op, which must keep its shape.

        In MIL, whose operands have names, constants go among the attributes.
        """

    @abstractmethod
    def become(self, op: str, *constants: Array, **attributes: Any) -> None:
        """Turn into another op, with these constants after its operands and these attributes."""

    @abstractmethod
    def _constant(self, array: Array) -> Any:
        """The handle of a new constant."""

    @abstractmethod
    def _connect(self, key: Key, handle: Any) -> None: ...


class Boundary(Node):
    """What a graph returns, shown as a node whose operands can be exchanged for other values.

    It is no op, so it counts as neither a reader nor a maker.
    """

    def __init__(
        self,
        name: str,
        inputs: Mapping[Key, Value],
        outputs: Sequence[Value],
        connect: Callable[[Key, Any], None],
        nested: bool,
    ) -> None:
        super().__init__(name, {}, (), {}, nested)
        self.inputs, self.outputs, self._rewire = inputs, outputs, connect

    def _connect(self, key: Key, handle: Any) -> None:
        self._rewire(key, handle)

    def _unsupported(self, *arguments: Any, **attributes: Any) -> NoReturn:
        raise TypeError(f"{self.op} is no op, and can only be fed values of its graph")

    change = insert = become = _constant = _unsupported


def redirect(old: Value, new: Value, but: Node | None = None) -> None:
    for reader, key in old.readers:
        if reader is not but:
            reader.feed(key, new)


def exchange(old: Sequence[Value], new: Sequence[Value]) -> None:
    for pair in zip(old, new, strict=True):
        redirect(*pair)


@dataclass(frozen=True)
class Graph:
    """A private copy of an artifact, so that no edit reaches the worker's cached conversion."""

    nodes: Sequence[Node]
    #: Gives the edited artifact, in the form that the route's runtime takes.
    save: Callable[[], Any]
