"""The keys of a known-issue file, as types that msgspec validates, and the rules between them."""

from __future__ import annotations

from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from kconform.checking.known.issue import ShownBy
from kconform.core.finding import BREAKDOWNS, Kind, Stage
from kconform.core.sites import Fact

T = TypeVar("T")
Filled = Annotated[list[T], Meta(min_length=1)]
Names = str | Filled[str]
Conditions = dict[str, Fact | Filled[Fact]]
Number = int | float | bool
#: One wrong answer of a witness, or several.
Answers = Filled[Number | Filled[Number]]


def listed(value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]


class Ops(Struct, forbid_unknown_fields=True, kw_only=True):
    """Ops of the trace, or Keras operators, and the facts that must hold for them."""

    trace: Names | None = None
    op: Names | None = None
    when: Conditions | Filled[Conditions] | None = None


class Entry(Ops, kw_only=True):
    id: str
    summary: str
    routes: Names
    versions: Annotated[dict[str, str], Meta(min_length=1)]
    kind: Kind | Filled[Kind]
    stage: Stage | Filled[Stage]
    witness: str | None = None
    plain_use: str | None = None
    detail: str | None = None
    devices: Names | None = None
    cases: Names | None = None
    after: Ops | None = None
    model: Conditions | None = None
    remedy: str | None = None
    prediction: str | None = None
    shown_by: ShownBy | Filled[ShownBy] | None = None
    at_risk: Conditions | Filled[Conditions] | None = None
    #: What files of format 1 may have in place of `shown_by`.
    precaution: bool = False
    seldom: bool = False
    gives: Answers | dict[str, Answers] | None = None
    processors: str | None = None
    instead: str | None = None
    workaround: str | None = None
    upstream: str | None = None
    package: str | None = None

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            value = getattr(self, key)
            if isinstance(value, str) and not value.strip():
                raise ValueError(f"{key} is empty")
        self._check_witness()
        self._check_ops()
        self._check_narrow()
        self._check_shown_by()

    def _check_shown_by(self) -> None:
        inputs = listed(self.shown_by or [])
        if inputs and not {Kind.VALUES, Kind.SHAPE}.intersection(listed(self.kind)):
            raise ValueError("`shown_by` is for entries about wrong values or shapes")
        if ShownBy.ANY in inputs and (len(inputs) > 1 or self.precaution):
            raise ValueError('`shown_by = "any"` goes with no other input, nor with `precaution`')
        some = inputs and ShownBy.ANY not in inputs
        if self.at_risk is not None and not (some and self.trace and self.remedy):
            raise ValueError("`at_risk` needs a `trace`, a `remedy`, and inputs in `shown_by`")

    def _check_witness(self) -> None:
        if (self.witness is None) == (self.plain_use is None):
            raise ValueError("give either `witness`, a case file, or `plain_use`, an operator")
        if self.gives and self.plain_use:
            raise ValueError("`gives` needs a `witness`, whose inputs never change")

    def _check_ops(self) -> None:
        if self.op and (self.trace or self.remedy):
            raise ValueError(
                "`op` names Keras operators, and goes with neither `trace` nor `remedy`"
            )
        if not (self.op or self.trace) and (self.when is not None or self.after):
            raise ValueError("`when` and `after` need an `op` or a `trace`")
        key, other_key = ("op", "trace") if self.op else ("trace", "op")
        if self.after and (getattr(self.after, other_key) or not getattr(self.after, key)):
            raise ValueError(f"`after` must name its ops with `{key}`, as the entry does")
        if self.precaution and not (self.trace and self.remedy):
            raise ValueError("`precaution` needs a `trace` and a `remedy`")
        if self.prediction and not self.trace:
            raise ValueError("`prediction` needs a `trace`")

    def _check_narrow(self) -> None:
        """Refuse an entry that is so broad that it would excuse unrelated findings."""
        names_ops = self.op or self.trace
        kinds = listed(self.kind)
        if self.detail is None and (not names_ops or BREAKDOWNS.intersection(kinds)):
            raise ValueError("give `detail`, a regular expression for the observed signature")
        if Kind.VALUES in kinds and not names_ops and not self.model:
            raise ValueError(
                "wrong values need an `op` or a `model` or a `trace`, or the entry excuses them all"
            )


class Unsupported(Struct, forbid_unknown_fields=True):
    """A table of the ops that one toolchain refuses. Each row is an entry of kind `error`."""

    routes: Names
    versions: dict[str, str]
    stage: Stage
    #: In these two, `{op}` stands for the ops of the row's `trace`.
    summary: str
    detail: str
    #: A row has an entry's keys, which override the table's.
    rows: list[dict[str, Any]]


class KnownFile(Struct, forbid_unknown_fields=True):
    format: int
    #: Each is validated by itself, so that an error can name its entry.
    issue: list[dict[str, Any]] = []
    unsupported: list[Unsupported] = []
