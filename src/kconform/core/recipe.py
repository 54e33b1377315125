"""The calls that a worker records during a check, from which repro.py is written."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class RecordedStep:
    """One of a route's steps, as Python statements for a reproduction script."""

    #: The variable that the statements assign.
    gives: str
    code: str
    imports: tuple[str, ...] = ()
    definitions: tuple[str, ...] = ()
    #: Whether it only inspects the artifact.
    optional: bool = False


@dataclass
class Recipe:
    """The steps and inputs of a check, as pieces of source for repro.py."""

    steps: list[RecordedStep] = field(default_factory=list)
    #: Expressions for the input signature, and for the model's argument in terms of `data`.
    specs: str = ""
    argument: str = ""
    #: An expression for the inputs, where `inputs()` does not give them as they are.
    data: str = "inputs()"
    #: For each sample that is derived from the inputs: the function that derives it, and its call
    #: on `data`.
    variations: dict[str, tuple[str, str]] = field(default_factory=dict)
    #: Whether a sample needs the calls before it.
    stateful: bool = False
    custom_objects: list[str] = field(default_factory=list)
    #: For each input of the artifact, in order: its name, and the model's input that it takes.
    feed: list[tuple[str, str]] = field(default_factory=list)
    #: The same pairs for the inputs of the model that a quantizer calibrates.
    samples: list[tuple[str, str]] = field(default_factory=list)
