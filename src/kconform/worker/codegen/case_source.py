"""Writes a built model, with its cuts applied, as the source of a standalone case."""

from __future__ import annotations

import ast
import re
import textwrap
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.source import Prelude
from kconform.core.text import quoted
from kconform.judge.evidence import Array, Feed, Slot
from kconform.worker.cache import prepare
from kconform.worker.codegen.expressions import ExpressionWriter, NoSource, array_source
from kconform.worker.model import interface
from kconform.worker.model.cut import ADDED, NothingLeft
from kconform.worker.model.loading import keras
from kconform.worker.model.network import Call, Network, network_of
from kconform.worker.model.subject import Subject

#: Stand-ins for inputs, by the classes of values at which faults tend to show.
STAND_INS: dict[str, dict[str, str]] = {
    "ordinary": {"f": "[0.5, -1.25, 2.0, -0.3, 1.1, -1.9, 0.7]", "i": "[1, 0, 2, 1, 1]"},
    "edges": {"f": "[0.0, 0.5, -0.5, 2.5, 2.5, -1.0, 7.0]", "i": "[-7, 2, 7, -3, 6, 5, -2]"},
    "large": {"f": "[-30.0, 89.0, -20.0, 110.0, -110.0]", "i": "[16777217, -2147483647, 3]"},
    "huge": {"f": "[3e38, 3e9, -8388609.0]", "i": "[3000000000, -9007199254740993, 2147483649]"},
    "tiny": {"f": "[1e-12, -1e-6, 1e-30]", "i": "[0, 1, 0]"},
    "nonfinite": {"f": "[np.nan, 1.0, np.inf, -2.0, -np.inf]", "i": "[255, 200, 3]"},
}
#: A stand-in with up to this many elements is written as a literal array.
_MOST_SPELLED_OUT = 12
_RANDOM_WEIGHTS = """\
rng = np.random.default_rng(0)
for w in model.weights:
    w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))"""


def case_source(
    case: dict[str, Any], sample: int, weights: str, inputs: str, most: int, private: bool
) -> dict[str, Any]:
    """Return the source of a standalone case under `source`, or under `problem` why there is none.

    If `weights` or `inputs` is `original`, their own values are written, up to `most` numbers.
    Otherwise the weights are random, and the inputs are `random` or a class in `STAND_INS`. The
    inputs have the shapes of `sample`, the call that showed the fault.
    """
    try:
        subject = prepare(Case.from_json(case)).subject
        network = network_of(subject.model)
        if network is None:
            raise NoSource("a subclassed model")
        feed = subject.feeds[0 if subject.eager.stateful else sample]
        return {
            "source": _CaseWriter(subject, network, feed, most, private).source(weights, inputs)
        }
    except (NoSource, NothingLeft) as why:
        return {"problem": str(why)}


class _CaseWriter:
    def __init__(
        self, subject: Subject, network: Network, feed: Feed, most: int, private: bool
    ) -> None:
        self._feed = feed
        self._private = private
        self._subject = subject
        self._network = network
        self._most = most
        self._prelude = Prelude()
        self._writer = ExpressionWriter(self._prelude, private)
        self._counts: Counter[str] = Counter()
        # What a cut added gets plainer names.
        taken = {slot.label for slot in subject.inputs}
        free = _free_names("x", taken)
        self._labels = {
            s.label: next(free) if s.label.startswith(ADDED) else s.label for s in subject.inputs
        }

    def source(self, weights: str, inputs: str) -> str:
        subject = self._subject
        entries = [
            f"    {quoted(self._labels[slot.label])}: {self._input(slot, number, inputs)},"
            for number, slot in enumerate(subject.inputs)
        ]
        line = " ".join(entry.strip() for entry in entries).removesuffix(",")
        if len(entries) == 1 or len(line) < 100:
            feed = [f"return {{{line}}}"]
        else:
            feed = ["return {", *entries, "}"]
        functions = [_function("build", self._build(weights)), _function("inputs", feed)]
        if self._private and _holds_data(self._prelude.definitions, self._feed.values()):
            raise NoSource("a custom layer's source holds numbers that may be your data")
        body = "\n\n\n".join([*self._prelude.definitions, *functions])
        return f"{self._header(body)}\n\n\n{body}\n"

    def _header(self, body: str) -> str:
        used = [m for m in ("activations", "layers", "ops") if re.search(rf"(?<![\w.]){m}\.", body)]
        lines = ["import keras", "import numpy as np"]
        if re.search(r"\btf\.", body):
            lines.append("import tensorflow as tf")
        package = "keras"
        if self._subject.case.keras == 2:
            lines[0] = "from tensorflow import keras"
            package = "tensorflow.keras"
        if used:
            lines.append(f"from {package} import {', '.join(used)}")
        covered = {f"from {package} import {module}" for module in used}
        lines += [line for line in self._prelude.imports if line not in (*lines, *covered)]
        if self._subject.case.keras == 2:
            lines += ["", "KERAS = 2"]
        return "\n".join(lines)

    def _variable(self, stem: str) -> str:
        self._counts[stem] += 1
        return _numbered(stem, self._counts[stem] - 1)

    def _build(self, weights: str) -> list[str]:
        subject, network, writer = self._subject, self._network, self._writer
        lines = []
        for ref, slot in zip(interface.flatten(network.inputs), subject.inputs, strict=True):
            writer.variables[ref] = variable = self._variable("x")
            lines.append(f"{variable} = {_declaration(slot, self._labels[slot.label])}")
        ends = set(interface.flatten(network.outputs))
        uses = Counter(id(call.operation) for call in network.calls)
        held: dict[int, tuple[str, Any]] = {}
        chain = []
        for call in network.calls:
            layer = call.operation
            expression = writer.operation(call)
            if expression is None:
                named = ends.intersection(call.results) and interface.authored(layer)
                made = writer.layer(layer, layer.name if named else None)
                if uses[id(layer)] > 1 or (weights == "original" and layer.weights):
                    if id(layer) not in held:
                        held[id(layer)] = self._variable("layer"), layer
                        lines.append(f"{held[id(layer)][0]} = {made}")
                    made = held[id(layer)][0]
                chain.append(made)
                expression = f"{made}({writer.arguments(call)})"
                if self._gives_a_nest(call):
                    index = "" if len(call.results) > 1 else "[0]"
                    expression = f"tf.nest.flatten({expression}){index}"
            for ref in call.results:
                writer.variables[ref] = self._variable("y" if ref in ends else "h")
            lines.append(f"{', '.join(map(writer.value, call.results))} = {expression}")
        model = f"keras.Model({writer.value(network.inputs)}, {writer.value(self._outputs())})"
        if isinstance(subject.model, keras.Sequential) and len(chain) == len(network.calls):
            lines = [line for line in lines if line.startswith(("x", "layer"))]
            model = f"keras.Sequential([x, {', '.join(chain)}])"
        if not subject.model.weights:
            return [*lines, f"return {model}"]
        if weights != "original":
            return [*lines, f"model = {model}", _RANDOM_WEIGHTS, "return model"]
        self._limit(subject.model.get_weights())
        for variable, layer in held.values():
            if arrays := ", ".join(map(array_source, layer.get_weights())):
                lines.append(f"{variable}.set_weights([{arrays}])")
        builds = [line for line in lines if ".set_weights(" not in line]
        return [*builds, f"model = {model}", *lines[len(builds) :], "return model"]

    def _gives_a_nest(self, call: Call) -> bool:
        """Return whether a layer gives more structure than an assignment unpacks.

        Keras' graph keeps only a layer's tensors, so the layer is called to see.
        """
        if type(call.operation).__module__.split(".")[0] in ("keras", "tf_keras"):
            return False
        if self._subject.case.convert_only:
            return False
        try:
            values = self._network.run(self._subject.arrays(self._feed))
            made = call.called_on(values)
        finally:
            self._subject.reset()
        flat = isinstance(made, (list, tuple)) and len(made) == len(call.results) > 1
        unpacks = flat and not any(map(tf.nest.is_nested, made))
        return tf.nest.is_nested(made) and not unpacks

    def _outputs(self) -> Any:
        outputs = self._network.outputs
        if not isinstance(outputs, dict):
            return outputs
        free = _free_names("y", outputs)
        return {next(free) if key.startswith(ADDED) else key: v for key, v in outputs.items()}

    def _limit(self, arrays: list[Array]) -> None:
        if sum(array.size for array in arrays) > self._most:
            raise NoSource("too many numbers")

    def _input(self, slot: Slot, number: int, choice: str) -> str:
        value = self._feed[slot.label]
        if choice == "original":
            self._limit(list(self._feed.values()))
            return array_source(value)
        if value.dtype == object:
            return f'np.resize(np.array(["w1", "w2 w0", "other"], object), {value.shape})'
        if value.dtype.kind not in "biuf":
            raise NoSource(f"an input of {value.dtype}")
        if choice == "random":
            if value.dtype.kind == "f":
                draw = f"uniform(-2, 2, {value.shape})"
            else:
                draw = f"integers(0, 2, {value.shape})"
            return f'np.random.default_rng({number}).{draw}.astype("{value.dtype}")'
        pool = STAND_INS[choice]["f" if value.dtype.kind == "f" else "i"]
        if value.dtype == bool:
            # Both values, so that a condition takes each side of a `where`.
            pool = "[False, True, False]"
        if number:
            # The inputs must differ, or a difference would be zero and a quotient one.
            pool = f"np.roll({pool}, {-number})"
        source = f'np.resize({pool}, {value.shape}).astype("{value.dtype}")'
        if value.size > _MOST_SPELLED_OUT:
            return source
        return array_source(eval(source, {"np": np}))


def _numbered(stem: str, number: int) -> str:
    return f"{stem}{number}" if number else stem


def _free_names(stem: str, taken: Container[str]) -> Iterator[str]:
    names = (_numbered(stem, number) for number in range(99))
    return (name for name in names if name not in taken)


def _declaration(slot: Slot, name: str) -> str:
    shape = tuple(slot.shape or ())
    parts = [str(shape[1:]) if shape[:1] == (None,) else f"batch_shape={shape}"]
    if slot.dtype != "float32":
        parts.append(f'dtype="{slot.dtype}"')
    return f"keras.Input({', '.join(parts)}, name={quoted(name)})"


def _function(name: str, lines: list[str]) -> str:
    return f"def {name}():\n" + textwrap.indent("\n".join(lines), "    ")


def _holds_data(definitions: Sequence[str], arrays: Iterable[Array]) -> bool:
    """Return whether the source has a table of numbers, a blob, a long float or an input's id."""
    tree = ast.parse("\n".join(definitions))
    docstrings = [node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)]

    def literals(node: ast.AST) -> list[Any]:
        found = (n for n in ast.walk(node) if isinstance(n, ast.Constant) and n not in docstrings)
        return [each.value for each in found]

    tables = (n for n in ast.walk(tree) if isinstance(n, (ast.List, ast.Tuple, ast.Set, ast.Dict)))
    for items in map(literals, tables):
        if len(items) > 8 or sum(isinstance(item, float) for item in items) > 1:
            return True
    values = literals(tree)
    if any(isinstance(v, bytes) or (isinstance(v, str) and len(v) > 100) for v in values):
        return True
    # Numbers such as 0.5 and 2 are in every model. A longer integer is more often a size than data.
    long = [v for v in values if isinstance(v, (int, float)) and float(f"{v:.2g}") != v]
    if any(isinstance(v, float) for v in long):
        return True
    return any(np.isin(long, array).any() for array in arrays if array.dtype.kind in "iu")
