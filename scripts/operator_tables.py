"""The tables of operators: a row for each operator and dtype, and a cell for each route."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from fixtures import sweep, sweep_sets
from fixtures.operators import CATALOGUE
from fixtures.operators.values import FLOAT
from kconform.core.finding import SILENT, Finding, Kind
from kconform.core.reason import Why
from kconform.core.result import Result, Status
from kconform.generation.graph_case import as_case
from kconform.own_model.files.outs import FORMATS
from kconform.report.tally import counted
from kconform.routes import ROUTES, device_of
from scripts.markdown import table

#: The results of a table's columns, by heading.
Columns = Mapping[str, Iterable[Result]]
_EXPORTED = {route.toolchain for _, route in FORMATS.values()}


@dataclass(frozen=True, order=True)
class Use:
    """An operator in one dtype or dtype policy."""

    op: str
    dtype: str
    #: Whether a float32 model has it so: in float32, or in the operator's plainest dtype.
    usual: bool


@dataclass(frozen=True)
class SweepModel:
    use: Use
    #: How many samples of the operator stand side by side in it.
    samples: int


@cache
def sweep_models() -> dict[str, SweepModel]:
    """Return the catalogue's fixed models, by the names of their cases."""
    found = {}
    for operator in CATALOGUE.values():
        graphs = [*sweep.boundaries(operator), *sweep.ordinary(operator)]
        # The plain use differs between TensorFlow and the other back ends.
        for route in ("onnx", "jax/onnx"):
            graphs += sweep_sets.plain_use(operator, route)
        for graph in graphs:
            dtype = graph.inputs[0].tensor.dtype if graph.policy == FLOAT else graph.policy
            use = Use(operator.op, dtype, dtype in (FLOAT, operator.dtypes[0]))
            found[as_case(graph).name] = SweepModel(use, len(graph.nodes))
    return found


def usual_table(columns: Columns) -> str:
    """Return the table of the operators as a float32 model has them."""
    rows = _rows(columns)
    labels = {
        use: f"`{use.op}`" if use.dtype == FLOAT else f"`{use.op}` ({use.dtype})"
        for use in rows
        if use.usual
    }
    headings = ["Operator", *columns, "Known issues"]
    return table(headings, ([label, *rows[use]] for use, label in labels.items()))


def tables_by_dtype(columns: Columns) -> dict[str, str]:
    """Return a table for each other dtype, the floats first."""
    rows = defaultdict(list)
    for use, cells in _rows(columns).items():
        if not use.usual:
            rows[use.dtype].append([f"`{use.op}`", *cells])
    order = sorted(rows, key=lambda dtype: ("float" not in dtype, dtype))
    return {dtype: table(["Operator", *columns, "Known issues"], rows[dtype]) for dtype in order}


def _rows(columns: Columns) -> dict[Use, list[str]]:
    """Return the cells of each use that ran in these columns, and then its known issues."""
    results: dict[Use, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for column, column_results in columns.items():
        for result in column_results:
            if model := sweep_models().get(result.case):
                results[model.use][column].append(result)
    rows = {}
    for use, by_column in sorted(results.items()):
        faults = (fault for each in by_column.values() for r in each for fault in _faults(r))
        known = sorted({fault.known for fault in faults if fault.known})
        rows[use] = [*(cell(by_column[column]) for column in columns), ", ".join(known)]
    return rows


def cell(results: Sequence[Result]) -> str:
    """Return in words how one route did on the models of one use."""
    failed = [result for result in results if _faults(result) or _is_refused_by_device(result)]
    statuses = {each.verdict.aspects.get(Kind.VALUES) for each in results if each not in failed}
    if not failed and Status.PASS in statuses:
        return "works"
    if not failed:
        return "inconclusive" if Status.INCONCLUSIVE in statuses else ""
    kinds = {fault.kind for result in failed for fault in _faults(result)}
    is_wrong = not kinds.isdisjoint(SILENT)
    is_refused = not kinds.issubset(SILENT) or any(map(_is_refused_by_device, failed))
    mended = [result for result in failed if _is_mended_by_export(result)]
    if mended == failed and is_wrong:
        return "works through `export`, else **silently wrong**"
    if mended == failed:
        return "works through `export`"
    words = []
    if is_wrong:
        words.append("**silently wrong**")
    if is_refused:
        words.append("refused")
    some_work = mended or Status.PASS in statuses or any(map(_spares_a_sample, failed))
    return ("partly " if some_work else "") + " or ".join(words)


def _spares_a_sample(result: Result) -> bool:
    """Return whether a model's faults were traced to only some of its samples."""
    model, faults = sweep_models().get(result.case), _faults(result)
    if model is None or not faults or not all(fault.layers for fault in faults):
        return False
    return len({layer for fault in faults for layer in fault.layers or ()}) < model.samples


def _faults(result: Result) -> list[Finding]:
    """Return a result's findings, without those about names.

    A model holds several samples, and one that is refused hides the others' faults. So the
    findings behind it count too, unless they only showed on the way to a remedied model.
    """
    behind = () if _is_mended_by_export(result) else result.verdict.behind
    return [*counted(result.verdict, Kind.VALUES), *behind]


def _is_refused_by_device(result: Result) -> bool:
    """Return whether an accelerator did not take the model, or left it to the CPU."""
    is_accelerator = device_of(ROUTES[result.route], result.device).vulkan
    why = result.verdict.why
    return why is Why.UNSUPPORTED or (why is Why.FELL_BACK and bool(is_accelerator))


def _is_mended_by_export(result: Result) -> bool:
    """Return whether `export` writes the route's format, and the remedied model was right."""
    remedied = result.verdict.remedied
    is_right = remedied is not None and remedied.aspects.get(Kind.VALUES) is Status.PASS
    return is_right and ROUTES[result.route].toolchain in _EXPORTED
