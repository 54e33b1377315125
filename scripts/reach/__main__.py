"""Measures what each sample of the sweeps reaches in the converters, and writes quick.jsonl.

    python -m scripts.reach FOLDER

FOLDER keeps the measurements, so a later run measures only the samples that have changed.
docs/performance.md has the method.
"""

from __future__ import annotations

import argparse
import os
from collections import Counter
from collections.abc import Mapping, Set
from pathlib import Path

import msgspec

from fixtures import sweep, sweep_sets
from fixtures.fusions import PATTERNS
from fixtures.graph_case import as_case
from fixtures.operators import CATALOGUE
from kconform.core.case import Case
from kconform.core.paths import ROOT
from scripts.mutants.mutant import ROUTE_NAMES
from scripts.reach.choosing import WORTH, Sample, choose
from scripts.reach.measuring import Reach, measure, reach_of

#: In TensorFlow ops, which a conversion's time follows: what the chosen samples may have together,
#: and what a sample costs besides its own.
_BUDGET, _OVERHEAD = 9000, 6


def _case(setting: sweep.Setting) -> Case:
    return as_case(next(sweep.side_by_side([setting])))


def _features(setting: sweep.Setting, reaches: Mapping[str, Reach]) -> set[str]:
    """Return what a sample reaches on the routes where no known fault hides it."""
    features = set()
    for route, reach in reaches.items():
        for feature in () if reach.faulty else reach.features:
            features.add(f"{feature} on {route}")
            if feature.startswith("op "):
                # No line or attribute shows whether a kernel meets large numbers.
                features.add(f"values {setting.values} {setting.dtype} for {feature} on {route}")
    return features


def _show(reached: Set[str], reachable: Set[str]) -> None:
    ours, every = (Counter(each.split()[0] for each in group) for group in (reached, reachable))
    print(*(f"{kind}: {ours[kind]} of {every[kind]}" for kind in WORTH), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Choose the quick profile's samples.")
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    folder = parser.parse_args().folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    # Workers import the driver from here.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(ROOT)]))
    candidates = {name: sweep.candidates(each) for name, each in (CATALOGUE | PATTERNS).items()}
    settings: dict[tuple[str, int | None], sweep.Setting] = {
        (name, number): each for name in candidates for number, each in enumerate(candidates[name])
    }
    settings |= {(name, None): sweep.plain_use(each) for name, each in CATALOGUE.items()}
    cases = {key: _case(setting) for key, setting in settings.items()}
    measure(list(cases.values()), folder)

    reaches = {key: {r: reach_of(cases[key], r, folder) for r in ROUTE_NAMES} for key in cases}
    features = {key: _features(settings[key], reaches[key]) for key in cases}
    # Every operator's plain use runs in any case.
    free = set[str]().union(*(features[name, None] for name in CATALOGUE))
    samples = [
        Sample(key, features[key], _OVERHEAD + max(reach.ops for reach in reaches[key].values()))
        for key in cases
        if key[1] is not None
    ]
    chosen = {sample.key: sample for sample in choose(samples, free, _BUDGET)}
    choices = []
    for name, own in candidates.items():
        run = tuple(number for number in range(len(own)) if (name, number) in chosen)
        faulty = {r: tuple(n for n in run if reaches[name, n][r].faulty) for r in ROUTE_NAMES}
        refused = tuple(r for r, reach in reaches.get((name, None), {}).items() if reach.refused)
        faulty = {route: numbers for route, numbers in faulty.items() if numbers}
        choices.append(sweep_sets.Choice(name, len(own), run, faulty, refused))
    sweep_sets.PATH.write_bytes(msgspec.json.Encoder().encode_lines(choices))
    print(f"{len(chosen)} of {len(samples)} samples; with the plain uses, they reach")
    _show(free.union(*(s.features for s in chosen.values())), free.union(*features.values()))


if __name__ == "__main__":
    main()
