"""Writes repro.py: a case, followed by the very steps that the route took."""

from __future__ import annotations

import ast
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence
from importlib.machinery import PathFinder

from kconform.backends import BACKENDS
from kconform.backends.choice import keras_setting
from kconform.checking.explain.script_endings import Ending, ending, weights_ending
from kconform.core.backend import BACKEND_VARIABLE, DEFAULT_BACKEND
from kconform.core.case import Case
from kconform.core.finding import BREAKDOWNS, Finding, Kind
from kconform.core.recipe import Recipe, RecordedStep
from kconform.core.reply import Reply
from kconform.core.route import Route
from kconform.core.source import Prelude, bound_by, names_in
from kconform.core.stack import Stack
from kconform.core.text import quoted
from kconform.processes.isolation import isolate
from kconform.processes.software_gpu import ALLOWED, VARIABLES
from kconform.toolchains import TOOLCHAINS

_IMPORTS = {
    "np": "import numpy as np",
    "os": "import os",
    "Path": "from pathlib import Path",
    "tempfile": "import tempfile",
    "tf": "import tensorflow as tf",
}
_INSTALLED = ("keras", "numpy", "tf_keras", *BACKENDS)
_MAIN_GUARD = 'if __name__ == "__main__":\n'
_IN_A_CHILD = """\
if __name__ == "__main__":
    import multiprocessing

    child = multiprocessing.get_context("spawn").Process(target=main, daemon=True)
    child.start()
    child.join({seconds:g})
    actual = "still running" if child.is_alive() else f"exit status {{child.exitcode}}"
    print("expected exit status 0", "\\nactual  ", actual)
    child.kill()
    raise SystemExit(int(actual != "exit status 0"))"""
_ON_SOFTWARE = """\
# It showed on {}. Without these lines it runs on a GPU.
if Path(driver := {}).exists():
    os.environ.setdefault("{}", driver)
    os.environ["{}"] = "1\""""
_ON_A_BACKEND = """\
import os

if __name__ == "__main__":
    os.environ["{variable}"] = "{backend}"

"""
#: What a child process needs for its imports, on top of the check's own timeout.
START_SECONDS = 30


def script(
    case: Case,
    route: Route,
    device: str,
    reply: Reply,
    finding: Finding,
    timeout: float,
    stack: Stack,
    folders: Sequence[str] = (),
) -> str:
    """Return the source of a script that reproduces the finding without kconform.

    `folders` hold modules of the user's that the case imports.
    """
    recipe = reply.recipe
    place = TOOLCHAINS[route.toolchain].device(device)
    backend = BACKENDS[case.backend]
    if finding.kind is Kind.ERROR:
        end = Ending("", ('print("actual   no error")',))
    elif finding.kind in BREAKDOWNS:
        end = Ending("", ())
    elif route.trains:
        end = weights_ending(finding)
    else:
        end = ending(finding, recipe, place, backend)
    steps = _needed(recipe.steps, end.needs)
    work = [step.code for step in steps] + list(end.lines)
    if recipe.stateful and (earlier := finding.locus.sample):
        calls = [step.code for step in steps if step.gives in ("results", "outputs", "tree")][:1]
        at = work.index(calls[0]) if calls else len(steps)
        loop = textwrap.indent("\n".join([*calls, f"model({recipe.argument})"]), "    ")
        work.insert(at, f"for _ in range({earlier}):  # It shows only in a later call.\n{loop}")
    if finding.kind is Kind.ERROR:
        work.insert(0, 'print("expected no error")')
    if place.vulkan and (driver := stack.software_gpu):
        work.insert(0, _ON_SOFTWARE.format(driver, quoted(driver.manifest), VARIABLES[1], ALLOWED))
    if place.tensorflow_gpu:
        work = ['with tf.device("GPU:0"):', textwrap.indent("\n".join(work), "    ")]
    definitions = list(dict.fromkeys(d for step in steps for d in step.definitions))
    body = "\n".join([*definitions, *_start(case, reply, finding, "\n".join(work)), *work])
    imports = [line for step in steps for line in step.imports]
    if re.search(rf"\b{backend.script_import.split()[-1]}\.", body):
        imports.append(backend.script_import)
    head, source = _split(case.source)
    body = f"{_imports(imports, body, source)}\n{body}".strip("\n")
    if finding.kind in (Kind.CRASH, Kind.TIMEOUT):
        child = _IN_A_CHILD.format(seconds=timeout + START_SECONDS)
        main = f"def main():\n{textwrap.indent(body, '    ')}\n\n\n{child}"
    else:
        main = _MAIN_GUARD + textwrap.indent(body, "    ")
    if route.listens:
        main = main.replace(_MAIN_GUARD, _MAIN_GUARD + _isolation(), 1)
    if stack.switches_keras(case.keras):
        head += 'import os\n\nos.environ.setdefault("TF_USE_LEGACY_KERAS", "1")\n\n'
    if {case.backend, keras_setting()[0]} != {DEFAULT_BACKEND}:
        head += _ON_A_BACKEND.format(variable=BACKEND_VARIABLE, backend=case.backend)
    if folders:
        head += f"import sys\n\nsys.path += {quoted(list(folders))}\n\n"
    return f"{_docstring(route, device, finding)}\n\n{head}{source}\n\n\n{main}\n"


def folders_imported_from(source: str, folders: Iterable[str]) -> list[str]:
    """Return all of the folders if the source imports a module from any of them, or else none.

    That module may import from the other folders.
    """
    nodes = list(ast.walk(ast.parse(source)))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    folders = list(dict.fromkeys(folders))
    # What is installed comes first in a worker.
    own = {name.partition(".")[0] for name in modules} - {*_INSTALLED, *sys.stdlib_module_names}
    return folders if any(PathFinder.find_spec(name, folders) for name in own) else []


def _isolation() -> str:
    """Return the lines that give a script a private network, so that its port is not exposed."""
    prelude = Prelude()
    prelude.define(isolate)
    parts = ["\n".join(sorted(prelude.imports)), *prelude.definitions, "isolate()"]
    return textwrap.indent("\n\n".join(parts), "    ") + "\n\n"


def _needed(steps: Sequence[RecordedStep], variable: str) -> list[RecordedStep]:
    """Return the steps that the variable depends on. Without one, return all that began."""
    if not variable:
        return [step for step in steps if not step.optional or step.gives == "outputs"]
    last = max(i for i, step in enumerate(steps) if step.gives == variable)
    kept = [steps[last]]
    for step in reversed(steps[:last]):
        if not step.optional and any(step.gives in names_in(later.code) for later in kept):
            kept.insert(0, step)
    return kept


def _start(case: Case, reply: Reply, finding: Finding, work: str) -> list[str]:
    """Return the lines that define the model, the data and whatever else the steps use."""
    recipe = reply.recipe
    used = set(names_in(work))
    lines = []
    if case.graph_mode:
        lines.append("tf.compat.v1.disable_eager_execution()")
    if reply.facts.get("weights") and not re.search(r"\.(assign|set_weights)\(", case.source):
        lines.append(BACKENDS[case.backend].script_seed)
    # A subclassed model has no weights until it is called.
    unbuilt = reply.facts.get("form") == "subclassed" and not case.generated
    made = f"{case.setup.function}()"
    if unbuilt or used & {"data", "feed"}:
        first, *rest = _data(recipe, finding)
        lines += [f"model, data = {made}, {first}", *rest]
    else:
        lines.append(f"model = {made}")
    if unbuilt:
        lines.append(f"model({recipe.argument})")
    if "feed" in used:
        pairs = (f"{quoted(port)}: data[{quoted(name)}]" for port, name in recipe.feed)
        lines.append(f"feed = {{{', '.join(pairs)}}}")
    if "samples" in used:
        pairs = (f"{quoted(port)}: given[{quoted(name)}]" for port, name in recipe.samples)
        lines += [f"given = {recipe.data}", f"samples = [{{{', '.join(pairs)}}}]"]
    if "specs" in used:
        lines.append(f"specs = {recipe.specs}")
    if "custom_objects" in used:
        pairs = (f"{quoted(name)}: {name}" for name in recipe.custom_objects)
        lines.append(f"custom_objects = {{{', '.join(pairs)}}}")
    if "folder" in used:
        lines.append("folder = tempfile.mkdtemp()")
    return lines


def _data(recipe: Recipe, finding: Finding) -> list[str]:
    """Return an expression for the inputs, and any statements that then change them."""
    if (variation := recipe.variations.get(str(finding.locus.sample))) is None:
        return [recipe.data]
    definition, call = variation
    lines = [definition, f"data = {call}  # It shows only with these inputs."]
    if recipe.data.startswith("stand_ins"):
        return ["inputs()", *lines, "data = stand_ins(data)"]
    return [recipe.data, *lines]


def _imports(lines: Sequence[str], body: str, source: str) -> str:
    """Return the imports that the script's main part needs, and that the case lacks.

    They go after the case, so that a pinned copy needs no toolchain but its own route's.
    """
    used = (t for t in TOOLCHAINS.values() if any(t.runtime in line for line in lines))
    switches = [name for toolchain in used for name in toolchain.telemetry_off]
    present = {ast.unparse(node) for node in ast.parse(source).body}
    wanted = [*lines, *(line for name, line in _IMPORTS.items() if name in names_in(body))]
    wanted = sorted(set(wanted) - present, key=lambda line: (line.startswith("from"), line))
    # Imports from one module are joined into one line. A plain `import x` gets an empty name.
    names: dict[str, list[str]] = {}
    for line in wanted:
        start, _, name = line.partition(" import ")
        names.setdefault(start, []).append(name)
    wanted = [f"{s} import {', '.join(each)}" if each[0] else s for s, each in names.items()]
    first = []
    if switches:
        first = ["import os", *(f'os.environ["{name}"] = "1"' for name in switches)]
    return "\n".join([*first, *(line for line in wanted if line not in first), ""])


def _split(source: str) -> tuple[str, str]:
    """Return a case's `__future__` imports, and the rest of it.

    The rest is without its docstring, and without the main part if it was a script itself.
    """
    lines = source.split("\n")
    head = ""
    tree = ast.parse(source)
    scripted = any(_is_main_guard(node) for node in tree.body)
    for number, node in reversed(list(enumerate(tree.body))):
        future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
        docstring = number == 0 and ast.get_docstring(tree) is not None
        if future:
            head += f"{ast.unparse(node)}\n\n"
        if future or docstring or _is_main_guard(node) or (scripted and bound_by(node) == ["main"]):
            del lines[node.lineno - 1 : node.end_lineno]
    return head, "\n".join(lines).strip("\n")


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _docstring(route: Route, device: str, finding: Finding) -> str:
    what = f"{route.name}/{device}: {finding.kind} at {finding.stage}"
    return f'"""{what}. Exits 1 while the fault is there, and 0 once it is fixed."""'
