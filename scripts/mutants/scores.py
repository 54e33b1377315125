"""Sums up a run's trials, as tables and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from scripts.mutants.mutant import ROUTE_NAMES, Mutant
from scripts.mutants.trials import Fate, Trial


@dataclass(frozen=True)
class Score:
    mutant: Mutant
    trials: Sequence[Trial]

    @property
    def catch(self) -> Trial | None:
        return next((trial for trial in self.trials if trial.fate is Fate.CAUGHT), None)

    @property
    def why_alive(self) -> str:
        counts = Counter(
            f"excused by known issue {', '.join(trial.known)}" if trial.known else str(trial.fate)
            for trial in self.trials
        )
        if not counts:
            return "condition never met"
        fates = "; ".join(f"{fate} ({count})" for fate, count in counts.most_common())
        return f"met in {len(self.trials)} check{'s' * (len(self.trials) > 1)}: {fates}"

    def to_json(self) -> dict[str, Any]:
        mutant, catch = self.mutant, self.catch
        return {
            "name": mutant.name,
            "route": mutant.route,
            "control": mutant.control,
            "caught_by": catch and asdict(catch),
            "why_alive": None if catch else self.why_alive,
            "fates": Counter(str(trial.fate) for trial in self.trials),
            "error": next((t.detail for t in self.trials if t.fate is Fate.BROKEN), None),
        }


def scored(mutants: Sequence[Mutant], trials: Sequence[Trial]) -> dict[str, list[Score]]:
    """The open mutants and those kept aside, which never share a figure."""
    groups: dict[str, list[Score]] = {}
    for mutant in mutants:
        own = [trial for trial in trials if trial.mutant == mutant.name]
        groups.setdefault("aside" if mutant.aside else "open", []).append(Score(mutant, own))
    return groups


def shares(scores: Sequence[Score]) -> dict[str, dict[str, int]]:
    parts = {route: [s for s in scores if s.mutant.route == route] for route in ROUTE_NAMES}
    return {
        name: {"caught": sum(score.catch is not None for score in part), "of": len(part)}
        for name, part in (parts | {"all": list(scores)}).items()
        if part
    }


def show(group: str, scores: Sequence[Score], by_name: bool) -> None:
    console = Console(width=None if Console().is_terminal else 160)
    if by_name:
        table = Table("Mutant", "", "Family and case, or why it lived", title=f"Mutants: {group}")
        for score in scores:
            catch = score.catch
            what = f"{catch.family}, {catch.case}" if catch else score.why_alive
            table.add_row(score.mutant.name, "caught" if catch else "LIVED", Text(what))
        console.print(table)
    table = Table("Route", "Caught", "Share", title=f"Caught: {group}")
    for name, share in shares(scores).items():
        caught, total = share["caught"], share["of"]
        table.add_row(name, f"{caught} of {total}", f"{caught / total:.0%}")
    console.print(table)
