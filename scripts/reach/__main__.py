"""Measures what each sample of the sweeps reaches in the converters, and writes quick.jsonl.

    python -m scripts.reach FOLDER

FOLDER keeps the measurements, so a later run measures only the samples that have changed.
docs/performance.md has the method.
"""

from __future__ import annotations

import argparse
import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import replace
from pathlib import Path

import msgspec

from fixtures import sweep, sweep_sets
from fixtures.fusions import PATTERNS
from fixtures.operators import CATALOGUE
from kconform.checking.checker import Checker
from kconform.checking.known.files import load_known_issues
from kconform.core.case import Case
from kconform.core.paths import ROOT
from kconform.core.route import Conditions
from kconform.generation.graph_case import as_case
from kconform.processes.probe import probe
from scripts.mutants.mutant import Mutant, catalogue
from scripts.reach.choosing import WORTH, Sample, choose
from scripts.reach.measuring import Reach, catches, measure, reach_of

#: In TensorFlow ops, which a conversion's time follows: what the chosen samples may have together,
#: and what a sample costs besides its own.
_BUDGET, _OVERHEAD = 13_500, 6


def _case(setting: sweep.Setting) -> Case:
    return as_case(next(sweep.side_by_side([setting])))


def _features(setting: sweep.Setting, reaches: Mapping[str, Reach]) -> set[str]:
    """Return what a sample reaches on the routes where no known fault hides it."""
    # Each operator's values are compared, and on each converter that gets one sample right.
    operator = [f"operator {setting.operator}"] if setting.operator.name in CATALOGUE else []
    features = set(operator)
    for route, reach in reaches.items():
        for feature in () if reach.faulty else (*operator, *reach.features, *_contexts(reach)):
            features.add(f"{feature} on {route}")
            if feature.startswith("op "):
                # No line or attribute shows whether a kernel meets large numbers.
                features.add(f"values {setting.values} {setting.dtype} for {feature} on {route}")
    return features


def _contexts(reach: Reach) -> Iterator[str]:
    """Yield each edge with each setting of its two ops, since a fusion's guards look at those."""
    settings = defaultdict(list)
    for feature in reach.features:
        if feature.startswith("setting ") and ("=" in feature or "constant" in feature):
            settings[feature.split()[1]].append(feature)
    for edge in (feature for feature in reach.features if feature.startswith("edge ")):
        _, producer, consumer, *_ = edge.split()
        yield from (f"context {edge} {each}" for each in settings[producer] + settings[consumer])


def _choice(name: str, of: int, chosen: Mapping[int, Mapping[str, Reach]]) -> sweep_sets.Choice:
    everywhere = [n for n in chosen if not any(reach.faulty for reach in chosen[n].values())]
    others = [number for number in chosen if number not in everywhere]
    partly = {r: [n for n in others if not chosen[n][r].faulty] for r in sweep_sets.MEASURED}
    partly["concrete"] = [] if everywhere else others[:1]
    numbers = {route: tuple(each) for route, each in partly.items() if each}
    return sweep_sets.Choice(name, of, tuple(everywhere), numbers)


def _show(chosen: Iterable[Set[str]], candidates: Iterable[Set[str]]) -> None:
    reached = (set[str]().union(*features) for features in (chosen, candidates))
    ours, every = (Counter(feature.split()[0] for feature in each) for each in reached)
    print(*(f"{kind}: {ours[kind]} of {every[kind]}" for kind in WORTH), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Choose the quick profile's samples.")
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    folder = parser.parse_args().folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    # Workers import the driver from here.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(ROOT)]))
    with contextlib.closing(Checker(probe(), load_known_issues(), Conditions())) as checker:
        _write_choices(checker, folder)


def _chosen(samples: list[Sample], catches: Callable[[Sample, Mutant], bool]) -> list[Sample]:
    """Choose again until each mutant is caught, or every sample that meets it was tried."""
    while True:
        chosen, missed = choose(samples, _BUDGET), defaultdict[tuple[str, int], set[str]](set)
        for mutant in catalogue().values():
            feature = f"mutant {mutant.name} on {mutant.route}"
            meeting = [sample for sample in chosen if feature in sample.features]
            if not any(catches(sample, mutant) for sample in meeting):
                for sample in meeting:
                    missed[sample.key].add(feature)
        if not missed:
            return chosen
        samples = [replace(each, features=each.features - missed[each.key]) for each in samples]


def _write_choices(checker: Checker, folder: Path) -> None:
    candidates = {name: sweep.candidates(each) for name, each in (CATALOGUE | PATTERNS).items()}
    settings = {
        (name, number): each for name in candidates for number, each in enumerate(candidates[name])
    }
    cases = {key: _case(setting) for key, setting in settings.items()}
    measure(checker, list(cases.values()), folder)

    reaches = {
        key: {r: reach_of(cases[key], r, folder) for r in sweep_sets.MEASURED} for key in cases
    }
    features = {key: _features(settings[key], reaches[key]) for key in cases}
    samples = [
        Sample(key, features[key], _OVERHEAD + max(reach.ops for reach in reaches[key].values()))
        for key in cases
    ]
    best = _chosen(samples, lambda each, mutant: catches(checker, cases[each.key], mutant, folder))
    chosen = {sample.key: sample for sample in best}
    choices = []
    for name, own in candidates.items():
        run = {n: reaches[name, n] for n in range(len(own)) if (name, n) in chosen}
        choices.append(_choice(name, len(own), run))
    sweep_sets.PATH.write_bytes(msgspec.json.Encoder().encode_lines(choices))
    print(f"{len(chosen)} of {len(samples)} samples, which reach")
    _show((sample.features for sample in chosen.values()), features.values())


if __name__ == "__main__":
    main()
