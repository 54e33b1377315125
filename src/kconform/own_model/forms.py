"""The form in which a model is exported: whole or in part, with its state inside or outside."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from kconform.checking.checker import Checked, Checker
from kconform.checking.export import exported_case
from kconform.core.case import Case
from kconform.core.errors import WorkerLost


@dataclass(frozen=True)
class FileForm:
    """The form of an exported file. Each field means the same as in `Setup`."""

    after: tuple[str, ...] = ()
    until: tuple[str, ...] = ()
    explicit_state: bool = False

    def applied_to(self, case: Case) -> Case:
        return replace(case, setup=replace(case.setup, **asdict(self)))

    @property
    def flags(self) -> str:
        named = (("--from", self.after), ("--until", self.until))
        words = [word for flag, layers in named for layer in layers for word in (flag, layer)]
        if self.explicit_state:
            words.append("--explicit-state")
        return shlex.join(words)

    @property
    def arguments(self) -> list[str]:
        """The form as keyword arguments of `kconform.export`."""
        values = {"from_": [*self.after], "until": [*self.until]}
        given = {**values, "explicit_state": self.explicit_state}
        return [f"{name}={value!r}" for name, value in given.items() if value]


def other_forms(
    form: FileForm, case: Case, refused: Checked, checker: Checker
) -> Iterator[FileForm]:
    """Yield the forms in which a refused file might be written, the fullest first."""
    if refused.interface and refused.interface.stateful:
        yield replace(form, explicit_state=True)
    findings = (*refused.verdict.findings, *refused.verdict.behind)
    blocking = (f for f in findings if not (f.known and checker.issues[f.known].remedy))
    # A finding gives a layer as "outer/inner (its kind)".
    layers = {each.split(" (")[0].split("/")[-1] for f in blocking for each in f.layers or ()}
    if not layers or form.explicit_state:
        return
    arguments = {"case": exported_case(case).to_json(), "blockers": sorted(layers)}
    with suppress(WorkerLost):
        ways = checker.pool.ask("kconform.worker.check:layers_around", arguments, case.framework)
        for after, until in ways:
            yield FileForm(tuple(after) or form.after, tuple(until) or form.until)
