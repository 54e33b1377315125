"""One thing that is wrong with a conversion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any


class Word(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class Kind(Word):
    """An aspect that the judge looks at, or a way for a route to give no answer."""

    NAMES = "names"
    ORDER = "order"
    SHAPE = "shape"
    DTYPE = "dtype"
    LOSSES = "losses"
    STRUCTURE = "structure"
    VALUES = "values"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"


#: The route gave no answer.
BREAKDOWNS = frozenset({Kind.ERROR, Kind.CRASH, Kind.TIMEOUT})
#: The outputs are there, but labelled or placed wrongly.
LABELS = frozenset({Kind.NAMES, Kind.ORDER})
#: The route gave a wrong model and no error.
SILENT = frozenset(Kind) - BREAKDOWNS - LABELS


class Stage(Word):
    EXPORT = "export"
    CONVERT = "convert"
    LOAD = "load"
    RUN = "run"
    COMPARE = "compare"


class Part(Word):
    """Where a fault lies."""

    EXPORT = "export"
    CONVERTER = "converter"
    OPTIMIZER = "optimizer"
    RUNTIME = "runtime"
    DELEGATE = "delegate"
    UNDETERMINED = "undetermined"


@dataclass(frozen=True)
class Locus:
    """Where a finding shows, in enough detail for a script to look there again."""

    sample: int = 0
    #: The output's position among Keras' flattened outputs, and its key among the route's.
    output: int | None = None
    key: str | int | None = None
    #: The one element to compare, where no single allowance suits the whole tensor.
    index: Sequence[int] | None = None
    allowance: float = 0.0
    #: Whether it is in what the artifact declares, not in what it gave.
    declared: bool = False
    #: For names and counts: `inputs` or `outputs`, and what that side should have.
    side: str | None = None
    names: Sequence[str] = ()
    count: int | None = None


@dataclass(frozen=True)
class Finding:
    kind: Kind
    stage: Stage
    detail: str
    known: str | None = None
    locus: Locus = field(default=Locus(), compare=False, repr=False)

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind.value,
            "stage": self.stage.value,
            "detail": self.detail,
            "known": self.known,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Finding:
        locus = Locus(**data.get("locus", {}))
        return cls(Kind(data["kind"]), Stage(data["stage"]), data["detail"], data["known"], locus)
