"""Long-lived workers, killed on a timeout and replaced after a crash."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kconform.case import Case
from kconform.devices import GPU_VARIABLE
from kconform.errors import InputError, InternalError, WorkerLost
from kconform.process import WorkerProcess
from kconform.recipe import Recipe, Step
from kconform.results import Finding, Kind, Stage, Verdict
from kconform.routes import Route
from kconform.sites import Facts, Site
from kconform.stack import Stack

#: Seconds for importing the toolchains, which the check's own timeout does not count.
IMPORT_TIMEOUT = 600.0

_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "NVIDIA_TF32_OVERRIDE": "0",
    "PYTHONFAULTHANDLER": "1",
    # Converters iterate over sets of names; the same seed must give the same verdicts.
    "PYTHONHASHSEED": "0",
    "TQDM_DISABLE": "1",
}
#: A Keras generation, and whether TensorFlow may see the GPUs.
_Flavour = tuple[int, bool]


@dataclass(frozen=True)
class Conditions:
    """What holds for every check of a run."""

    timeout: float
    opset: int | None = None
    export_device: str = "cpu"
    #: Whether a route that listens may run where it cannot have a private network.
    allow_listening: bool = False


@dataclass
class Outcome:
    """What a worker said about one check, up to its answer or its death."""

    verdict: Verdict = field(default_factory=Verdict)
    ops: tuple[str, ...] = ()
    facts: Facts = field(default_factory=dict)
    sites: tuple[Site, ...] = ()
    log: str = ""
    recipe: Recipe = field(default_factory=Recipe)
    #: The smallest case seen to have the new findings, once known issues' nodes were cut out.
    remainder: Case | None = None


class Pool:
    """One worker for each flavour, started when it is first needed."""

    def __init__(self, stack: Stack, conditions: Conditions) -> None:
        self._stack = stack
        self._conditions = conditions
        self._workers: dict[_Flavour, WorkerProcess] = {}
        self._without_reference: dict[Case, Outcome] = {}

    def run(self, case: Case, route: Route, device: str, record: bool = False) -> Outcome:
        """With `record`, the outcome has the recipe for a reproduction."""
        if case in self._without_reference:
            return self._without_reference[case]
        on_gpu = (route.runtime, device) == ("tensorflow", "gpu")
        flavour = case.keras, on_gpu or self._conditions.export_device == "gpu"
        worker = self._take(flavour, fresh=case.graph_mode)
        arguments = {
            "case": case.to_json(),
            "driver": route.driver,
            "target": route.target,
            "device": device,
            "opset": self._conditions.opset,
            "record": record,
        }
        reusable = False
        try:
            worker.send({"task": "kconform.worker.check:check", "arguments": arguments})
            outcome, death = self._follow(worker, case, route)
            # Graph mode cannot be switched back off.
            reusable = death is None and not case.graph_mode
        except InputError:
            reusable = not case.graph_mode
            raise
        finally:
            self._give_back(flavour, worker, reusable)
        if death is Kind.CRASH and worker.requests > 1:
            # An earlier model may have damaged the process. Only a crash in a new one counts.
            self._without_reference.pop(case, None)
            return self.run(case, route, device, record)
        return outcome

    def ask(
        self, task: str, arguments: Mapping[str, Any], keras: int = 3, gpu: bool = False
    ) -> Any:
        """Call `module:function` in a worker, for anything that is not a check."""
        flavour = keras, gpu or self._conditions.export_device == "gpu"
        worker, reusable = self._take(flavour), False
        try:
            worker.send({"task": task, "arguments": arguments})
            message = worker.receive(IMPORT_TIMEOUT)
            while message["event"] == "started":
                message = worker.receive(self._conditions.timeout)
            reusable = True
        except TimeoutError:
            raise WorkerLost(f"gave no answer within {self._conditions.timeout:g} s") from None
        except EOFError:
            raise WorkerLost(worker.cause_of_death()) from None
        finally:
            self._give_back(flavour, worker, reusable)
        return _answer(message, task)

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].kill()

    def _take(self, flavour: _Flavour, fresh: bool = False) -> WorkerProcess:
        if not fresh and (worker := self._workers.pop(flavour, None)):
            if worker.alive:
                return worker
            worker.kill()
        keras, gpu = flavour
        legacy = keras == 2 and not self._stack.bundles_keras_2
        choices = {"TF_USE_LEGACY_KERAS": str(int(legacy)), GPU_VARIABLE: str(int(gpu))}
        return WorkerProcess(self._stack.python, _ENVIRONMENT | choices)

    def _give_back(self, flavour: _Flavour, worker: WorkerProcess, reusable: bool) -> None:
        if reusable:
            self._workers[flavour] = worker
        else:
            worker.kill()

    def _follow(
        self, worker: WorkerProcess, case: Case, route: Route
    ) -> tuple[Outcome, Kind | None]:
        """Follow one check. Also says how the worker was lost, if it was."""
        outcome, timeout = Outcome(), self._conditions.timeout
        doing: Stage | str = "import"
        deadline = time.monotonic() + IMPORT_TIMEOUT
        while True:
            try:
                message = worker.receive(deadline - time.monotonic())
            except TimeoutError:
                death, how = Kind.TIMEOUT, f"gave no answer within {timeout:g} s"
                break
            except EOFError:
                death, how = Kind.CRASH, worker.cause_of_death()
                break
            event = message.pop("event")
            if event == "stage":
                doing = Stage(message["stage"])
            elif event == "step":
                outcome.recipe.steps.append(Step.from_json(message))
            elif event == "recipe":
                vars(outcome.recipe).update(message)
            elif event in ("reference", "model", "judging"):
                # Keras, the route and the judge each get the whole timeout.
                doing, deadline = event, time.monotonic() + timeout
                if event == "model":
                    outcome.ops, outcome.facts = tuple(message["ops"]), message["facts"]
                    outcome.sites = tuple(map(Site.from_json, message["sites"]))
            elif event != "started":
                answer = _answer({"event": event, **message}, f"{case.name} on {route.name}")
                outcome.verdict, outcome.log = Verdict.from_json(answer), worker.log()
                return outcome, None
        outcome.log = worker.log()
        if isinstance(doing, Stage):
            outcome.verdict = Verdict((Finding(death, doing, f"the worker {how}"),))
        elif doing == "reference":
            # No route is to blame, and every other route would wait for the same end.
            outcome.verdict = Verdict.inconclusive(f"no reference: Keras itself {how}")
            self._without_reference[case] = outcome
        elif doing == "judging":
            reason = f"while measuring the allowance, the judge {how}"
            outcome.verdict = Verdict.inconclusive(reason)
        elif death is Kind.TIMEOUT or worker.requests == 1:
            raise InternalError(f"the worker {how} before {route.name} began:\n{outcome.log}")
        return outcome, death


def _answer(message: Mapping[str, Any], about: str) -> Any:
    if message["event"] == "bad input":
        raise InputError(message["message"])
    if message["event"] != "answer":
        raise InternalError(f"{about}:\n{message['message']}")
    return message["value"]
