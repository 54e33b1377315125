"""A night's plan: its seed, and a job for each shard of each stack."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from kconform.core.errors import InputError
from kconform.night.stacks_file import Name, StackSettings

PLAN = "plan.json"
#: The minutes that a job gets beyond its budget, for installing the stack and ending the run.
SLACK_MINUTES = 30


class NightJob(Struct, kw_only=True):
    stack: Name
    id: Name
    #: The suite's arguments, and the command that takes them. Both are split as a shell would.
    args: str = ""
    command: str | None = None
    #: These are only passed on to the CI's job matrix. The timeout is in minutes.
    env: str | None = None
    python: str | None = None
    runner: str | None = None
    timeout: int | None = None

    def argument(self, flag: str) -> str | None:
        """Return the value of `flag=VALUE` in the job's arguments, or None if it is not there."""
        words = (word.partition("=") for word in shlex.split(self.args))
        return next((value for name, _, value in words if name == flag), None)


class Plan(Struct, kw_only=True):
    seed: int | None = None
    jobs: Annotated[list[NightJob], Meta(min_length=1)]

    def __post_init__(self) -> None:
        ids = [job.id for job in self.jobs]
        if twice := [each for each in ids if ids.count(each) > 1]:
            raise ValueError(f"two jobs have the id {twice[0]}")
        for job in self.jobs:
            # This raises ValueError if a quote is not closed.
            shlex.split(f"{job.command} {job.args}")


def plan_for(stacks: Mapping[str, StackSettings], seed: int, minutes: int) -> Plan:
    jobs = [
        NightJob(
            stack=name,
            id=f"{name}-{shard}",
            args=f"--profile=nightly --seed={seed} --budget={minutes} --stack-name={name} "
            f"--shard={shard}/{stack.shards} {stack.args}".strip(),
            command=stack.command and stack.command.replace("{env}", stack.env or name),
            env=stack.env or name,
            python=stack.python,
            runner=runner_of(stack),
            timeout=minutes + SLACK_MINUTES,
        )
        for name, stack in stacks.items()
        for shard in range(1, stack.shards + 1)
    ]
    try:
        return Plan(seed=seed, jobs=jobs)
    except ValueError as error:
        raise InputError(f"the stacks make no plan: {error}") from None


def runner_of(stack: StackSettings) -> str:
    """Return the stack's runner. It is empty if that is a variable which is not set."""
    return os.environ.get(stack.runner[1:], "") if stack.runner.startswith("$") else stack.runner


def read_plan(night: Path) -> Plan:
    try:
        return msgspec.convert(json.loads((night / PLAN).read_bytes()), Plan)
    except OSError as error:
        advice = f"`kconform night plan {night}` writes it"
        raise InputError(f"cannot read {night / PLAN}: {error.strerror}; {advice}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{night / PLAN} is damaged: {error}") from None
