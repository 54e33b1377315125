"""python -m scripts.benchmark PART...

A rate leaves out start-up: it is the difference between a long run and one of a single model.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from kconform.core.options import count
from kconform.core.paths import ROOT
from kconform.own_model.files.outs import FORMATS
from kconform.plugin.settings import PACK
from scripts.benchmark import sides
from scripts.benchmark.cost import Cost, measure
from scripts.benchmark.real import real, tenfold

_KCONFORM = str(Path(sys.executable).with_name("kconform"))
_CLASSIFIER = """
import keras
from keras import layers

def build():
    convolutions = [layers.Conv2D(n, 4, 4, activation="relu") for n in (8, 16)]
    head = [layers.Flatten(), layers.Dense(10)]
    return keras.Sequential([keras.Input((224, 224, 3)), *convolutions, *head])
"""
_SAVE_MOBILENET = """
import sys, keras
keras.applications.MobileNetV3Small((224, 224, 3), weights=None).save(sys.argv[1])
"""


def _rate(name: str, run: Callable[[int], Cost], size: int) -> Cost:
    start_up = run(1)
    total = run(size)
    rest = total - start_up
    print(
        f"  {name:<24} start-up {start_up.cpu:5.1f} CPU-s; then {rest.checks} checks in "
        f"{rest.cpu:.1f} CPU-s: {rest.checks / rest.cpu:.2f} per CPU-s, "
        f"{rest.checks / rest.wall:.2f} per s; "
        f"with start-up {total.checks / total.cpu:.2f} per CPU-s",
        flush=True,
    )
    return rest


def _ratio(ours: Cost, theirs: Cost) -> None:
    print(f"  ratio {ours.checks / ours.cpu / (theirs.checks / theirs.cpu):.2f}")


def plain(options: argparse.Namespace) -> None:
    whole, args = options.whole_catalogue, [f"--pack={options.pack}"]
    theirs = _rate("plain script", lambda n: sides.plain(n, whole), options.models)
    _ratio(_rate("kconform", lambda n: sides.kconform(n, args, 5, whole), options.models), theirs)


def nnsmith(options: argparse.Namespace) -> None:
    if not (options.nnsmith_python and options.python):
        sys.exit("nnsmith needs --nnsmith-python and --python, with one TensorFlow in both")
    sides.nnsmith(options.nnsmith_python, 1)
    theirs = _rate("NNSmith", lambda n: sides.nnsmith(options.nnsmith_python, n), options.models)
    args = ["--route=litert", "--device=xnnpack", f"--python={options.python}"]
    args.append(f"--pack={options.pack}")
    whole = options.whole_catalogue
    _ratio(_rate("kconform", lambda n: sides.kconform(n, args, 5, whole), options.models), theirs)


def _default_run(clone: Path) -> Cost:
    """A clone's own environment and fixtures run, so that two releases can be compared."""
    with tempfile.TemporaryDirectory() as folder:
        cost = measure([f"{clone}/run", f"--report-dir={folder}"], memory=True)
    print(f"  {clone}: {cost.wall:.0f} s, {cost.cpu:.0f} CPU-s, {cost.memory / 1e9:.1f} GB")
    return cost


def suite(options: argparse.Namespace) -> None:
    ours = _default_run(ROOT)
    if options.baseline:
        print(f"  ratio {ours.cpu / _default_run(options.baseline).cpu:.2f}")


def mutants(options: argparse.Namespace) -> None:
    minutes = _default_run(ROOT).cpu / 60
    with tempfile.TemporaryDirectory() as folder:
        measure([sys.executable, "-m", "scripts.mutants", "--aside", f"--out={folder}"])
        shares = [json.loads(p.read_bytes())["shares"]["all"] for p in Path(folder).glob("*.json")]
    caught, planted = (sum(share[word] for share in shares) for word in ("caught", "of"))
    print(f"  {caught} of {planted} mutants: {caught / minutes:.1f} caught per CPU-minute")


def workers(options: argparse.Namespace) -> None:
    one = _rate("1 worker", lambda n: sides.kconform(n, ["-n1"]), options.models)
    two = _rate("2 workers", lambda n: sides.kconform(n, ["-n2"]), 2 * options.models)
    print(f"  ratio {two.checks / two.wall / (one.checks / one.wall):.2f}")


def growth(options: argparse.Namespace) -> None:
    start_up, few = sides.kconform(1, []), max(options.models // 4, 2)
    for models, layers in ((few, 5), (10 * few, 5), (few, 50)):
        cost = sides.kconform(models, [], layers) - start_up
        print(
            f"  {models} models of {layers} layers: {1000 * cost.cpu / cost.checks:.0f} CPU-ms "
            f"for a check; at most {cost.memory / 2**20:.0f} MiB",
            flush=True,
        )


def feel(options: argparse.Namespace) -> None:
    print(f"  kconform --help: {min(measure([_KCONFORM, '--help']).wall for _ in range(5)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        suite = [*sides.PYTEST, f"--report-dir={folder}"]
        for profile in ("quick", "full", "nightly"):
            cost = measure([*suite, "--collect-only", "-qq", f"--profile={profile}"])
            print(f"  collection, {profile}: {cost.wall:.1f} s")
        results = Path(folder, "results.jsonl")
        cost = measure(
            [*suite, "-nauto", "--budget=0.4"],
            watch=lambda: results.exists() and results.stat().st_size > 0,
        )
    print("  first result:", f"{cost.first:.1f} s" if cost.first else "none in the budget")


def export(options: argparse.Namespace) -> None:
    for name in ("forecaster", "text_encoder"):
        model = str(ROOT / "tests" / "cases" / "models" / f"{name}.py")
        for extension, (record, _) in FORMATS.items():
            with tempfile.TemporaryDirectory() as folder:
                flags = [f"--route={record.ways[0]}", "--no-repro", f"--report-dir={folder}/report"]
                check = measure([_KCONFORM, "check", model, *flags])
                ours = measure([_KCONFORM, "export", model, f"{folder}/model{extension}"])
            print(
                f"  {name}{extension}: check {check.wall:.1f} s, {check.cpu:.1f} CPU-s; "
                f"export {ours.wall:.1f} s, {ours.cpu:.1f} CPU-s; "
                f"ratio {ours.wall / check.wall:.2f}, by CPU {ours.cpu / check.cpu:.2f}",
                flush=True,
            )


def check(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/model.keras"
        measure([sys.executable, "-c", _SAVE_MOBILENET, model])
        command = [sys.executable, "-m", "kconform", "check", model, "--random-weights"]
        walls: list[float] = []
        for clone in filter(None, [options.baseline, ROOT]):
            flag = f"--report-dir={folder}/report{len(walls)}"
            cost = measure([*command, flag], {"PYTHONPATH": f"{clone}/src"}, memory=True)
            print(f"  {clone}: {cost.wall:.0f} s, {cost.cpu:.0f} CPU-s, {cost.memory / 1e9:.2f} GB")
            walls.append(cost.wall)
    if options.baseline:
        print(f"  ratio {walls[1] / walls[0]:.2f}")


def samples(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, images = Path(folder, "model.py"), Path(folder, "images.npy")
        model.write_text(_CLASSIFIER, encoding="utf-8")
        rows = np.lib.format.open_memmap(images, "w+", "float32", (10_000, 224, 224, 3))
        for number, part in enumerate(np.split(rows, 100)):
            part[:] = np.random.default_rng(number).random(part.shape, np.float32)
        del rows, part
        flags = [f"--inputs={images}", "--no-repro", f"--report-dir={folder}/report"]
        flags += ["--route=litert_int8", "--device=xnnpack"]
        cost = measure([_KCONFORM, "check", str(model), *flags], memory=True)
    print(cost.output, f" {cost.cpu:.0f} CPU-s; at most {cost.memory / 1e9:.2f} GB")


def remedies(options: argparse.Namespace) -> None:
    output = measure([sys.executable, "-m", "scripts.benchmark.remedies"]).output
    print(*(line for line in output.splitlines() if re.match(r"  \w+: ", line)), sep="\n")


_OF_THE_SUITE = (suite, mutants, plain, nnsmith, workers, growth, feel)
PARTS = {
    part.__name__: part
    for part in (*_OF_THE_SUITE, export, check, samples, real, tenfold, remedies)
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure kconform beside the alternatives.")
    add = parser.add_argument
    add("parts", nargs="+", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    add("--models", type=count, default=40, metavar="N", help="for NNSmith, seconds (default: 40)")
    add("--whole-catalogue", action="store_true", help="draw from all operators, not common layers")
    add("--pack", type=count, default=PACK, metavar="N", help="for plain and nnsmith, as in a run")
    add(
        "--baseline", type=os.path.abspath, metavar="DIR", help="for suite and check, another clone"
    )
    add("--nnsmith-python", metavar="PATH", help="an environment that has NNSmith")
    add("--python", metavar="PATH", help="kconform's stack for the comparison with NNSmith")
    options = parser.parse_args()
    if sys.platform != "linux" or options.models < 2:
        parser.error("the benchmark needs Linux, and at least 2 models")
    for name in options.parts:
        print(name, flush=True)
        PARTS[name](options)


if __name__ == "__main__":
    main()
