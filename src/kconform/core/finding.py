"""One thing that is wrong with a conversion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import Any


class Word(str, Enum):
    """An enum whose members are strings, and print as their values."""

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
    ACCURACY = "accuracy"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"


#: The kinds for which the route gave no answer.
BREAKDOWNS = frozenset({Kind.ERROR, Kind.CRASH, Kind.TIMEOUT})
#: The kinds for which it gave no answer or a wrong one. Only these can depend on the inputs.
WRONG_ANSWERS = BREAKDOWNS | {Kind.VALUES, Kind.SHAPE}
#: The kinds for which the outputs are there, but under wrong names or in the wrong order.
LABELS = frozenset({Kind.NAMES, Kind.ORDER})
#: The kinds for which the route gave a wrong model and no error.
SILENT = frozenset(Kind) - BREAKDOWNS - LABELS
#: The kinds that a changed trace cannot be checked for. It has the model's values, but not its
#: layers' names or their penalties.
LOST_IN_A_TRACE = LABELS | {Kind.LOSSES}


class After(Word):
    """What was done to a model before a finding showed, to get a known issue out of the way."""

    CUT = "cut"
    REMEDY = "remedy"


#: The words that are shown and stored in front of such a finding's detail.
PREFIXES = {
    After.CUT: "with the nodes of a known issue cut out: ",
    After.REMEDY: "with a known issue remedied: ",
}


class Stage(Word):
    EXPORT = "export"
    CONVERT = "convert"
    LOAD = "load"
    RUN = "run"
    COMPARE = "compare"

    def is_before(self, other: Stage) -> bool:
        stages = list(Stage)
        return stages.index(self) < stages.index(other)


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

    #: The number of the reference's sample that shows it.
    sample: int = 0
    #: Which of several given batches that sample is, or is made from.
    batch: int | None = None
    #: The output's position among Keras' flattened outputs, and its key among the route's.
    output: int | None = None
    key: str | int | None = None
    #: The one element to compare, where no single allowance suits the whole tensor.
    index: Sequence[int] | None = None
    allowance: float = 0.0
    #: Whether the fault is in what the artifact declares, and not in what it returned.
    declared: bool = False
    #: Whether the output holds strings.
    text: bool = False
    #: Whether the fault is in the runtime's plain list of outputs, which it has besides named ones.
    listed: bool = False
    #: For names and counts: `inputs` or `outputs`.
    side: str | None = None
    #: The artifact's first few values from the first wrong element on. A known issue records them,
    #: and its witness must give them again.
    given: Sequence[str] = ()
    #: For a quantized file: whether it is right in floats, which puts the fault in its integer
    #: kernels.
    in_kernels: bool = False


@dataclass(frozen=True)
class Finding:
    kind: Kind
    stage: Stage
    #: The description that people read and known issues match. Code reads the fields below instead.
    detail: str
    known: str | None = None
    locus: Locus = field(default=Locus(), compare=False, repr=False)
    #: The output or weight that is wrong, and its first wrong element.
    output: str | None = field(default=None, compare=False)
    index: tuple[int, ...] | None = field(default=None, compare=False)
    #: Each is an element or a dtype as text, a shape, a count or names. For an error, `actual` is
    #: its message.
    expected: Any = field(default=None, compare=False)
    actual: Any = field(default=None, compare=False)
    #: For an error: the name of the exception's type.
    exception: str | None = field(default=None, compare=False)
    #: For names: which side changed, and in what way.
    renaming: str | None = field(default=None, compare=False)
    #: Set if it showed only once a known issue was remedied or its nodes were cut out.
    after: After | None = None
    #: The Keras layers that hold the ops of its known issue.
    layers: tuple[str, ...] | None = field(default=None, compare=False)
    #: Whether it shows only on an input that kconform's search of the domain has found.
    searched: bool = field(default=False, compare=False)

    @property
    def prefix(self) -> str:
        return PREFIXES[self.after] if self.after else ""

    @property
    def text(self) -> str:
        """The detail, preceded by what was done to the model before the finding showed."""
        return self.prefix + self.detail

    def to_json(self) -> dict[str, Any]:
        facts = {name: value for name, value in asdict(self).items() if value is not None}
        del facts["locus"]
        if not self.searched:
            del facts["searched"]
        if facts.pop("after", None):
            facts["after_cut"] = True
        return facts | {"detail": self.text, "known": self.known}


def mismatch(
    kind: Kind, detail: str, locus: Locus, expected: Any, actual: Any, **facts: Any
) -> Finding:
    """Return a finding at the `compare` stage. `facts` are further fields of `Finding`."""
    return Finding(
        kind, Stage.COMPARE, detail, None, locus, expected=expected, actual=actual, **facts
    )
