"""Chooses a night's seed and jobs, and prints them as JSON. It needs only Python."""

from __future__ import annotations

import argparse
import json
import secrets
from typing import Any, NamedTuple

LINUX = "ubuntu-24.04"
#: For installing the stack before the budget starts, and for ending the run after it.
SLACK_MINUTES = 30
#: GitHub ends a job on its own runners here, whatever its timeout.
MOST_MINUTES = 360
SOFTWARE_GPU = "--software-gpu --route=litert --route=onnx --device=gpu --device=webgpu"


class Stack(NamedTuple):
    #: The tox environment.
    env: str
    shards: int = 2
    python: str = "3.11"
    runner: str = LINUX
    args: str = ""


STACKS = {
    "latest": Stack("latest"),
    "keras2": Stack("keras2"),
    "tf219": Stack("tf219"),
    "tf215": Stack("tf215"),
    "tf212": Stack("tf212"),
    "tf29": Stack("tf29", python="3.10"),
    "nightly": Stack("nightly"),
    "tff": Stack("tff", shards=1),
    "software-gpu": Stack("latest", 1, args=SOFTWARE_GPU),
    "macos": Stack("latest", 1, runner="macos-15", args="--route=coreml --route=coreml_fp16"),
}


def plan(stacks: dict[str, Stack], seed: int, minutes: int) -> dict[str, Any]:
    jobs = [
        {
            "stack": name,
            "id": f"{name}-{shard}",
            "env": stack.env,
            "python": stack.python,
            "runner": stack.runner,
            "timeout": minutes + SLACK_MINUTES,
            "args": f"--profile=nightly --seed={seed} --budget={minutes} --stack-name={name} "
            f"--shard={shard}/{stack.shards} {stack.args}".strip(),
        }
        for name, stack in stacks.items()
        for shard in range(1, stack.shards + 1)
    ]
    return {"seed": seed, "jobs": jobs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # A scheduled run has no inputs, so the workflow passes empty words.
    parser.add_argument("--seed", default="", help="default: a fresh one")
    parser.add_argument("--budget", default="", metavar="MINUTES", help="for each job (90)")
    parser.add_argument("--stacks", default="", metavar="'NAME NAME'", help="default: all")
    parser.add_argument("--gpu-runner", default="", metavar="LABEL", help="adds gpu and cuda")
    options = parser.parse_args()
    stacks = dict(STACKS)
    if options.gpu_runner:
        stacks["gpu"] = Stack("tfcuda", 1, runner=options.gpu_runner)
        stacks["cuda"] = Stack("cuda", 1, runner=options.gpu_runner)
    names = options.stacks.replace(",", " ").split() or list(stacks)
    if unknown := [name for name in names if name not in stacks]:
        parser.error(f"unknown stack {unknown[0]!r}; choose from {', '.join(stacks)}")
    seed, minutes = options.seed or str(secrets.randbelow(10**9)), options.budget or "90"
    if not (seed.isdecimal() and minutes.isdecimal() and int(minutes)):
        parser.error("the seed must be a whole number, and the budget a positive one")
    if int(minutes) + SLACK_MINUTES > MOST_MINUTES:
        parser.error(f"the budget may be {MOST_MINUTES - SLACK_MINUTES} minutes at most")
    print(json.dumps(plan({name: stacks[name] for name in names}, int(seed), int(minutes))))


if __name__ == "__main__":
    main()
