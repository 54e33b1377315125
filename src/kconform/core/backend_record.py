"""The record in which a Keras back end describes itself. Each folder of backends/ has one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kconform.core.backend import qualified
from kconform.core.route import Route
from kconform.core.toolchain import Package


@dataclass(frozen=True, eq=False)
class Backend:
    name: str
    #: Its name as it is written in prose, such as `JAX`.
    title: str
    #: The Python package of its folder. A worker imports its `tensors` module from there.
    module: str
    #: The packages that Keras needs to run on it, and the extra of kconform that has them.
    needs: tuple[str, ...] = ()
    extra: str | None = None
    packages: tuple[Package, ...] = ()
    #: Its routes, declared without the back end's prefix, which `__post_init__` adds. TensorFlow's
    #: routes are declared by the toolchains instead.
    routes: tuple[Route, ...] = ()
    #: Variables for its workers, which keep the reference on the CPU.
    environment: Mapping[str, str] = field(default_factory=dict)
    #: Whether a model on it has a TensorFlow graph, which allowances, remedies and packs work on.
    traces: bool = False
    #: Maps each dtype that it does not compute in to the narrower one that it uses instead.
    narrows: Mapping[str, str] = field(default_factory=dict)
    #: Patterns for its exporters' errors that only wrap another error, which has the real cause.
    wrappers: tuple[str, ...] = ()
    #: Templates for reproduction scripts: the import that the others need, one output of a call as
    #: an array, an input's spec, and the statement that seeds the weights.
    script_import: str = "import keras"
    script_output: str = "keras.ops.convert_to_numpy(keras.tree.flatten({call})[{number}])"
    script_spec: str = 'keras.InputSpec("{dtype}", {shape}, name={name})'
    script_seed: str = "keras.utils.set_random_seed(0)"

    def __post_init__(self) -> None:
        object.__setattr__(self, "routes", tuple(map(self._with_prefix, self.routes)))

    def _with_prefix(self, route: Route) -> Route:
        ways = tuple(qualified(self.name, way) for way in route.ways)
        return replace(
            route,
            name=qualified(self.name, route.name),
            base=route.base and qualified(self.name, route.base),
            target=ways[0] if ways else route.target,
            ways=ways,
        )
