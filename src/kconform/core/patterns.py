"""Picks operators out of a model or its trace, and says what to do with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from kconform.core.finding import Word
from kconform.core.sites import Fact, Facts, Site

#: For each fact, the values that match.
FactFilter = tuple[tuple[str, tuple[Fact, ...]], ...]
Synonyms = Callable[[str], Iterable[str]]


def hold(conditions: FactFilter, facts: Facts) -> bool:
    """Return whether every condition is met by the facts."""
    return all(name in facts and facts[name] in values for name, values in conditions)


@dataclass(frozen=True)
class Pattern:
    """Selects operators by their names, which may have wildcards, and by their facts."""

    ops: tuple[str, ...]
    #: Alternative conditions on the operator's facts, of which one must hold.
    when: tuple[FactFilter, ...] = ((),)
    #: For an adjacent pair: the operator that feeds this one.
    after: Pattern | None = None

    def names(self, op: str) -> bool:
        """Return whether the op's name is one of those that the pattern selects."""
        return any(fnmatchcase(op, wanted) for wanted in self.ops)

    def locate(self, sites: Sequence[Site], synonyms: Synonyms = lambda op: [op]) -> frozenset[str]:
        """Return the keys of the sites that match. For an adjacent pair, both keys are included."""
        matches = [
            site
            for site in sites
            if any(map(self.names, synonyms(site.op)))
            and any(hold(when, site.facts) for when in self.when)
        ]
        if self.after is None:
            return frozenset(site.key for site in matches)
        producers = self.after.locate(sites, synonyms)
        return frozenset(
            key
            for site in matches
            for producer in producers.intersection(site.producers)
            for key in (producer, site.key)
        )

    @classmethod
    def from_frozen(cls, pairs: Any) -> Pattern | None:
        if pairs is None:
            return None
        fields = dict(pairs)
        return cls(fields["ops"], fields["when"], cls.from_frozen(fields["after"]))


class Action(Word):
    #: Write the ops another way that means the same.
    REMEDY = "remedy"
    #: Make them wrong in the way that a known issue predicts.
    PREDICT = "predict"
    #: Take them out: their operands become outputs, and their results inputs.
    CUT = "cut"
    #: End the model at them: their results become its outputs.
    END = "end"


@dataclass(frozen=True)
class TraceChange:
    """Something that a worker does to a model's trace."""

    action: Action
    #: None for a remedy that is about the whole model.
    pattern: Pattern | None
    #: The remedy or the prediction.
    name: str = ""

    @classmethod
    def from_frozen(cls, pairs: Any) -> TraceChange:
        fields = dict(pairs)
        return cls(Action(fields["action"]), Pattern.from_frozen(fields["pattern"]), fields["name"])
