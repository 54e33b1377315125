"""All that is known about one cause of findings. docs/results.md describes its format."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from kconform.core.backend import split_route
from kconform.core.finding import Finding, Part, Word
from kconform.core.result import Margin


class Reproduction(Word):
    #: The script showed the fault in a fresh process.
    VERIFIED = "verified"
    NOT_REPRODUCED = "not reproduced"
    NOT_WRITTEN = "not written"


@dataclass(frozen=True)
class Blame:
    part: Part
    #: The package to report the bug to.
    package: str
    why: str


@dataclass(frozen=True)
class Explanation:
    id: str
    route: str
    device: str
    #: The finding as it appears in the reduced model.
    finding: Finding
    #: The case that it was first seen in.
    seen_in: str
    ops: tuple[str, ...]
    #: The reduced case.
    source: str
    log: str = ""
    blame: Blame | None = None
    #: The first layer that diverges, and each probed layer's error against its allowance.
    first_layer: str | None = None
    layers: tuple[Margin, ...] = ()
    script: str = ""
    reproduction: Reproduction = Reproduction.NOT_WRITTEN
    #: What the script printed.
    output: str = ""
    remarks: tuple[str, ...] = ()
    #: What `kconform bisect` found, as a sentence.
    bisection: str = ""
    #: The dtypes that the reduced model's operators take.
    dtypes: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        backend, route = split_route(self.route)
        fields = {"backend": backend, "route": route, "finding": self.finding.to_json()}
        return asdict(self) | fields
