"""The commands of `kconform`, and their arguments."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from kconform.backends import BACKENDS, PACKAGES
from kconform.checking.options import (
    DEFAULT_REPORT_DIR,
    add_conversion_options,
    add_known_option,
    add_python_option,
    add_shared_options,
    add_software_gpu_option,
    add_timeout_option,
)
from kconform.cli import values
from kconform.core import __version__
from kconform.core.finding import Kind
from kconform.core.options import MODES


def command_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kconform", description="Does a Keras model still mean the same after conversion?"
    )
    parser.add_argument("--version", action="version", version=f"kconform {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str | None = None) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=description, epilog=epilog)

    command("run", "run the conformance suite; takes pytest's arguments")
    _check(
        command(
            "check",
            "convert one model and compare the results with Keras",
            "Exits 0 if all that ran conforms, 1 on any finding (known or not) outside --baseline, "
            "and 2 if the input is bad or nothing could be judged.",
        )
    )
    _export(
        command(
            "export",
            "write converted files that keep the model's names and values",
            "Exits 0 if every OUT was written, 1 if any could not be, "
            "and 2 if the input is bad or nothing could be judged.",
        )
    )
    _inspect(command("inspect", "list what is inside a Keras model or a converted one"))
    _diff(
        command(
            "diff",
            "list what broke, was fixed, was renamed or drifted between two reports",
            "Exits 1 on a regression, 0 otherwise, and 2 if the input is bad.",
        )
    )
    report = command("report", "merge the reports of shards and stacks into one")
    report.add_argument("reports", nargs="+", type=Path, metavar="DIR")
    report.add_argument(
        "--report-dir", required=True, type=Path, metavar="OUT", help="may be one of the DIRs"
    )
    _import(
        command(
            "import",
            "give the findings of a bundle's report their known issues and scripts",
            "Exits 1 on a new finding or if Core ML disagreed with kconform's evaluator, "
            "0 otherwise, and 2 if the input is bad.",
        )
    )
    _night(command("night", "plan a night of the suite, run its jobs, and conclude it"))
    _bisect(
        command(
            "bisect",
            "find the release that brought a finding's fault in, or that mended it",
            "Exits 0 if it found one, 1 if no single release makes the difference, "
            "and 2 if the input is bad.",
        )
    )
    devices = command("devices", "list the devices, and why some are absent")
    add_python_option(devices.add_argument)
    add_software_gpu_option(devices.add_argument)
    _issues(command("issues", "list the known issues, or write one's script, issue text and test"))
    draft = command("draft", "write known issues, with witnesses, for a report's new findings")
    draft.add_argument("report", type=Path, metavar="REPORT_DIR")
    draft.add_argument(
        "output", type=Path, metavar="OUTPUT.toml", help="a file that is not there yet"
    )
    _retire(command("retire", "end the version ranges of known issues whose witnesses now pass"))
    return parser


def _night(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(dest="step", required=True, metavar="STEP")
    folder: dict[str, Any] = {"type": Path, "metavar": "DIR", "help": "the night's folder"}
    add = steps.add_parser("plan", help="choose the seed and the jobs, and print them").add_argument
    add("night", nargs="?", **folder)
    add("--config", type=Path, metavar="FILE", help="the stacks (default: stacks.toml, if any)")
    add("--stacks", default="", metavar="'NAME NAME'", help="default: all")
    add("--seed", default="", metavar="N", help="default: a fresh one")
    add("--budget", default="", metavar="MINUTES", help="for each job (default: 90)")
    add = steps.add_parser("job", help="run one job, and record its exit code").add_argument
    add("night", **folder)
    add("id", metavar="ID", help="the job's id in plan.json")
    add("args", nargs=argparse.REMAINDER, metavar="ARG", help="more arguments for the suite")
    epilog = "Exits 1 for a red night, and 2 if the input is bad."
    summary = "merge the jobs' reports, compare them with the baseline, and write the next one"
    steps.add_parser("conclude", help=summary, epilog=epilog).add_argument("night", **folder)
    summary = "conclude, and accept the coverage that is lost"
    add = steps.add_parser("accept", help=summary, epilog=epilog).add_argument
    add("night", **folder)
    add("stacks", nargs="*", metavar="STACK", help="default: all")


def _bisect(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("finding", metavar="FINDING", help="its folder in a report, or its id")
    add(
        "--good",
        action="append",
        default=[],
        metavar="REPORT|PACKAGE==VERSION",
        help="where it passes; repeatable (default: the night before, or else the newest releases)",
    )
    add(
        "--report-dir",
        type=Path,
        default=DEFAULT_REPORT_DIR,
        metavar="DIR",
        help=f"where an id is looked up (default: {DEFAULT_REPORT_DIR})",
    )
    add(
        "--python",
        metavar="PATH",
        help="for the environments (default: one of the report's version)",
    )
    add_timeout_option(add, "give up on a run of the script that takes longer, beside its imports")


def _issues(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", nargs="?", metavar="ID", help="write this one's files, from a run of its witness")
    add("--package", choices=PACKAGES, metavar="NAME", help=f"one of {', '.join(PACKAGES)}")
    add("--all", action="store_true", help="also list those that a release has ended")
    add("--json", action="store_true", help="print the list as JSON")
    add("--out", type=Path, metavar="DIR", help="where the files go (default: a folder named ID)")
    add_known_option(add)
    add_python_option(add)
    add_software_gpu_option(add)


def _retire(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("report", type=Path, metavar="REPORT_DIR", help="of a run of the suite with the witnesses")
    add(
        "files",
        nargs="*",
        type=Path,
        metavar="KNOWN.toml",
        help="the files to change (default: in a clone, kconform's own)",
    )
    add("--package", choices=PACKAGES, metavar="NAME", help="the package whose release fixed them")


def _model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    kinds = ".keras, .h5, a Keras 2 SavedModel, file.py[:function], or a KerasHub preset"
    add("model", metavar="MODEL", help=f"{kinds} (hf://ORG/NAME or a folder)")
    samples = ".npz keyed by input name, FILE.npz:KEY, .npy, .csv, or a folder of images"
    add("--inputs", type=Path, metavar="FILE", help=samples)
    add(
        "--shape",
        action="append",
        type=values.shape,
        default=[],
        metavar="[NAME=]SIZES",
        help="set an input's dynamic dimensions, as in image=1,224,224,3; ? keeps one dynamic",
    )
    add(
        "--range",
        action="append",
        type=values.value_range,
        default=[],
        metavar="[NAME=]LOW:HIGH",
        help="the values that an input can have, as in image=0:255; repeatable",
    )
    add(
        "--backend",
        choices=list(BACKENDS),
        help="the back end that gives the reference (default: KERAS_BACKEND, or else keras.json)",
    )
    add("--random-weights", action="store_true", help="give an untrained model meaningful weights")
    own = "your own limit, in place of the measured allowance: ATOL + RTOL * |expected|"
    add("--atol", type=values.limit, help=own)
    add("--rtol", type=values.limit, help="see --atol; of the two, one that is left out is 0")
    add(
        "--quantize",
        choices=MODES,
        help="quantize in this way; to be exported, all but fp16 need rows in --inputs",
    )
    share: dict[str, Any] = {"type": values.share, "metavar": "SHARE"}
    add("--min-agreement", **share, help="the least top-1 agreement with Keras, as 0.99 or 99%%")
    add("--max-error", **share, help="the worst error over an output's range, as 0.05 or 5%%")
    add(
        "--include-data",
        action="store_true",
        help="let a bundle hold your rows, and a check's report your rows and weights",
    )
    _loading(parser)


def _import(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", type=Path, metavar="BUNDLE", help="the suite's bundle, as it was sent")
    add("report", type=Path, metavar="REPORT", help="what its verify.py wrote")
    add("--report-dir", required=True, type=Path, metavar="OUT", help="where the results go")
    add("--no-repro", action="store_true", help="do not shrink, blame or reproduce findings")
    add_known_option(add)
    add_python_option(add)
    add_software_gpu_option(add)
    add_timeout_option(add, "kill a route that takes longer on one batch")


def _export(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    add = parser.add_argument
    add("outs", nargs="+", type=Path, metavar="OUT", help=".tflite, .onnx, .mlpackage or .xml")
    layers: dict[str, Any] = {"action": "append", "default": [], "metavar": "LAYER"}
    add("--from", **layers, dest="after", help="the file takes this layer's result; repeatable")
    add("--until", **layers, help="the file gives this layer's result; repeatable")
    add(
        "--explicit-state",
        action="store_true",
        help="the file takes each piece of state as an input S, and gives S_next",
    )
    add(
        "--integer-only",
        action="store_true",
        help="with --quantize: integer inputs, outputs and kernels, and no float anywhere",
    )
    add(
        "--device",
        action="append",
        default=[],
        dest="devices",
        metavar="micro",
        help="judge a .tflite on tflite-micro too, with a dynamic batch fixed at one row",
    )
    add_conversion_options(add)
    add("--report-dir", type=Path, metavar="DIR", help="also write the results there")


def _check(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    add = parser.add_argument
    add("--against", type=Path, metavar="ARTIFACT", help="judge this converted file instead")
    add("--baseline", type=Path, metavar="FILE", help="fail only on findings that are not in it")
    add("--update-baseline", action="store_true", help="write that file from this run")
    add(
        "--ignore",
        action="append",
        default=[],
        choices=[kind.value for kind in Kind],
        metavar="KIND",
        help=f"leave out findings of this kind; repeatable. One of {', '.join(Kind)}",
    )
    add_shared_options(add, default_routes="the main routes")


def _inspect(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("artifact", metavar="ARTIFACT")
    add("--json", action="store_true", help="print the nodes as JSON")
    add("--layers", action="store_true", help="fold primitives into layers")
    add("--columns", type=values.words, metavar="NAME,NAME", help="show only these columns")
    add(
        "--allow",
        action="append",
        type=values.words,
        metavar="OP,OP",
        help="exit 1 and list whatever other ops the file uses",
    )
    _loading(parser)
    add_python_option(add)


def _diff(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", type=Path, metavar="OLD", help="a report folder, merged or not")
    add("new", type=Path, metavar="NEW")
    add("--format", choices=["text", "markdown", "json"], default="text", help="default: text")
    add("--json", action="store_const", dest="format", const="json", help="--format json")
    add("--all", action="store_true", help="do not shorten long lists")
    add("--old-stack", metavar="NAME", help="only this stack of OLD")
    add("--new-stack", metavar="NAME", help="only this stack of NEW")
    others = ["vanished", "fixed", "renamed", "drifted", "changed", "added", "partial"]
    add(
        "--fail-on",
        action="append",
        default=[],
        choices=others,
        metavar="WORD",
        help=f"also exit 1 on this; repeatable. One of {', '.join(others)}",
    )


def _loading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--custom",
        action="append",
        default=[],
        metavar="MODULE",
        help="a .py file or a module that defines a saved model's custom layers; repeatable",
    )
    parser.add_argument(
        "--allow-code", action="store_true", help="load a file that carries code, such as a Lambda"
    )
