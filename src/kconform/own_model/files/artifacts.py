"""Makes a route of a file that some converter has already written."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from kconform.core.errors import InputError
from kconform.core.route import Route
from kconform.own_model.files.contents import refuse_code, saved_model_contents
from kconform.own_model.files.formats import ARTIFACTS, File, identify
from kconform.own_model.files.models import with_suffix
from kconform.processes.pool import Pool
from kconform.toolchains.tensorflow import SAVED_MODEL


def artifact_route(path: Path, allow_code: bool, pool: Pool, staging: Path) -> Route:
    file = identify(path)
    if not file.format.driver:
        names = ", ".join(each.name for each in ARTIFACTS)
        raise InputError(f"{path} is {file.format.description}; --against takes one of {names}")
    if file.format is SAVED_MODEL and not allow_code:
        refuse_code(path, saved_model_contents(file.path, pool)[0])
    toolchain = ARTIFACTS[file.format]
    # It goes by the name of the last main route, which is the one that writes such a file.
    return replace(
        [route for route in toolchain.routes if route.main][-1],
        driver=file.format.driver,
        needs=tuple(name for name in toolchain.needs if name == toolchain.runtime),
        base=None,
        target=str(as_its_runtime_expects(file, staging)),
    )


def as_its_runtime_expects(file: File, staging: Path) -> Path:
    """Return the file's path, or a link to it with the extension that its runtime needs."""
    return with_suffix(file.path.absolute(), file.format.suffix or file.path.suffix, staging)
