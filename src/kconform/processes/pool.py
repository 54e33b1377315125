"""Long-lived workers, killed on a timeout and replaced after a crash."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kconform.core import disk
from kconform.core.case import Case
from kconform.core.errors import DiskFull, InputError, InternalError, WorkerLost
from kconform.core.finding import Finding, Kind, Stage
from kconform.core.recipe import Recipe, RecordedStep
from kconform.core.result import Verdict
from kconform.core.sites import Facts, Site
from kconform.core.stack import Stack
from kconform.devices import GPU_VARIABLE
from kconform.processes import isolation
from kconform.processes.launcher import Launcher
from kconform.processes.supervisor import TRIES
from kconform.processes.worker_process import IMPORT_TIMEOUT, WorkerProcess
from kconform.routes import Route

_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "NVIDIA_TF32_OVERRIDE": "0",
    "PYTHONFAULTHANDLER": "1",
    # Converters iterate over sets of names; the same seed must give the same verdicts.
    "PYTHONHASHSEED": "0",
    "TQDM_DISABLE": "1",
}
#: What a runtime's routes import, besides TensorFlow.
_MODULES = {
    "litert": ("ai_edge_litert.interpreter",),
    "onnxruntime": ("tf2onnx", "onnxruntime"),
    "coreml": ("coremltools",),
    "openvino": ("openvino",),
}
#: Kills before a worker has begun on its task cost little and say nothing about the model.
_STARTS = 10


class _WorkerType(NamedTuple):
    keras: int
    #: Whether TensorFlow may see the GPUs.
    gpu: bool
    #: Whether its routes open a port on every interface.
    listens: bool = False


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


@dataclass
class _Attempt:
    """One request to one worker."""

    #: The last thing that the worker began: a route's stage, or one of its own events.
    doing: Stage | str = "import"
    outcome: Outcome = field(default_factory=Outcome)
    #: The worker's last message. Without one, it was lost.
    reply: Mapping[str, Any] | None = None
    death: Kind = Kind.CRASH
    how: str = ""
    #: Whether it was ended from outside.
    killed: bool = False


class Pool:
    """One worker of each type, started when it is first needed."""

    def __init__(self, stack: Stack, conditions: Conditions) -> None:
        self._stack = stack
        self._conditions = conditions
        self._launchers: dict[_WorkerType, Launcher] = {}
        self._workers: dict[_WorkerType, WorkerProcess] = {}
        self._without_reference: dict[Case, Outcome] = {}

    def run(self, case: Case, route: Route, device: str, record: bool = False) -> Outcome:
        """With `record`, the outcome has the recipe for a reproduction."""
        if case in self._without_reference:
            return self._without_reference[case]
        on_gpu = (route.runtime, device) == ("tensorflow", "gpu")
        on_gpu |= self._conditions.export_device == "gpu"
        self.require_privacy(route)
        kind = _WorkerType(case.keras, on_gpu, route.listens)
        self._launcher(kind).expect(("tensorflow", *_MODULES.get(route.runtime, ())))
        arguments = {
            "case": case.to_json(),
            "driver": route.driver,
            "target": route.target,
            "device": device,
            "opset": self._conditions.opset,
            "record": record,
        }
        # Graph mode cannot be switched back off.
        attempts = self._persist(kind, "kconform.worker.check:check", arguments, case.graph_mode)
        last = attempts[-1]
        outcome, doing, how = last.outcome, last.doing, last.how
        if last.reply:
            outcome.verdict = Verdict.from_json(_answer(last.reply, f"{case.name} on {route.name}"))
            return outcome
        if doing == "reference":
            outcome.verdict = Verdict.inconclusive(f"no reference: Keras itself {how}")
        elif doing == "judging":
            reason = f"while measuring the allowance, the judge {how}"
            outcome.verdict = Verdict.inconclusive(reason)
        elif isinstance(doing, Stage):
            outcome.verdict = Verdict((Finding(last.death, doing, f"the worker {how}"),))
        elif not last.killed:
            raise InternalError(f"the worker {how} before {route.name} began:\n{outcome.log}")
        if last.killed:
            outcome.verdict = Verdict.inconclusive(f"the worker {_gave_up(attempts)}")
        if doing == "reference" and (not last.killed or all(a.doing == doing for a in attempts)):
            # No route is to blame, and every other route would wait for the same end.
            self._without_reference[case] = outcome
        return outcome

    def ask(
        self, task: str, arguments: Mapping[str, Any], keras: int = 3, gpu: bool = False
    ) -> Any:
        """Call `module:function` in a worker, for anything that is not a check."""
        kind = _WorkerType(keras, gpu or self._conditions.export_device == "gpu")
        attempts = self._persist(kind, task, arguments)
        last = attempts[-1]
        if last.reply is None:
            raise WorkerLost(_gave_up(attempts) if last.killed else last.how)
        return _answer(last.reply, task)

    def require_privacy(self, route: Route) -> None:
        if route.listens and not self._conditions.allow_listening and isolation.obstacle():
            raise InputError(
                f"the route {route.name} listens on every interface, and this system gives it no "
                f"private network ({isolation.obstacle()}); --allow-listening runs it anyway, "
                "with its port open to anyone who can reach this machine"
            )

    def renew(self) -> None:
        """Let new workers take whatever comes next."""
        while self._workers:
            self._workers.popitem()[1].kill()

    def close(self) -> None:
        self.renew()
        while self._launchers:
            self._launchers.popitem()[1].close()

    def _launcher(self, kind: _WorkerType) -> Launcher:
        if kind not in self._launchers:
            legacy = kind.keras == 2 and not self._stack.bundles_keras_2
            choices = {"TF_USE_LEGACY_KERAS": legacy, GPU_VARIABLE: kind.gpu}
            environment = _ENVIRONMENT | {name: str(int(on)) for name, on in choices.items()}
            wrapper = isolation.WRAPPER if kind.listens and not isolation.obstacle() else ()
            if kind.listens:
                environment["no_grpc_proxy"] = "localhost"
            fork = not (kind.gpu or kind.listens)
            self._launchers[kind] = Launcher(self._stack.python, environment, fork, wrapper)
        return self._launchers[kind]

    def _persist(
        self, kind: _WorkerType, task: str, arguments: Mapping[str, Any], throwaway: bool = False
    ) -> list[_Attempt]:
        """Repeat a request until it ends in a way that counts, which the last attempt has."""
        attempts: list[_Attempt] = []
        while len(attempts) < _STARTS and sum(a.doing != "import" for a in attempts) < TRIES:
            worker, attempt = self._take(kind, throwaway), _Attempt()
            # An earlier model may have damaged the process, or filled the disk with its exports.
            used, reusable = worker.requests > 0, False
            try:
                worker.send({"task": task, "arguments": arguments})
                self._follow(worker, attempt)
                _require_room(attempt)
                reusable = attempt.reply is not None and not throwaway
            except DiskFull:
                if used:
                    continue
                raise
            finally:
                if reusable:
                    self._workers[kind] = worker
                else:
                    worker.kill()
            if attempt.reply or attempt.death is Kind.TIMEOUT:
                return [attempt]
            if attempt.killed:
                attempts.append(attempt)
            elif not used:
                return [attempt]
        return attempts

    def _take(self, kind: _WorkerType, fresh: bool) -> WorkerProcess:
        if not fresh and (worker := self._workers.pop(kind, None)):
            if worker.alive:
                return worker
            worker.kill()
        return self._launcher(kind).start()

    def _follow(self, worker: WorkerProcess, attempt: _Attempt) -> None:
        outcome, timeout = attempt.outcome, self._conditions.timeout
        deadline = time.monotonic() + IMPORT_TIMEOUT
        while attempt.reply is None:
            try:
                message = worker.receive(deadline - time.monotonic())
            except TimeoutError:
                attempt.death, attempt.how = Kind.TIMEOUT, f"gave no answer within {timeout:g} s"
                break
            except EOFError:
                attempt.how, attempt.killed = worker.cause_of_death(), worker.killed
                break
            event = message.pop("event")
            if event == "stage":
                attempt.doing = Stage(message["stage"])
            elif event == "step":
                outcome.recipe.steps.append(RecordedStep.from_json(message))
            elif event == "recipe":
                vars(outcome.recipe).update(message)
            elif event == "import":
                attempt.doing, deadline = event, time.monotonic() + IMPORT_TIMEOUT
            elif event in ("started", "reference", "model", "judging"):
                # Keras, the route and the judge each get the whole timeout.
                attempt.doing, deadline = event, time.monotonic() + timeout
                if event == "model":
                    outcome.ops, outcome.facts = tuple(message["ops"]), message["facts"]
                    outcome.sites = tuple(map(Site.from_json, message["sites"]))
            else:
                attempt.reply = {"event": event, **message}
        outcome.log = worker.log()


def _require_room(attempt: _Attempt) -> None:
    """On a full disk a toolchain, a case or kconform itself can fail in any way at all."""
    reply = attempt.reply or {"event": "lost", "message": ""}
    if reply["event"] == "disk full":
        raise DiskFull(reply["message"])
    if reply["event"] != "answer":
        disk.require_room(reply["message"] + attempt.outcome.log)


def _gave_up(attempts: list[_Attempt]) -> str:
    last = attempts[-1]
    places = {
        "import": "while importing",
        "reference": "while Keras ran the model",
        "judging": "while judging",
    }
    where = (
        f"at {last.doing}" if isinstance(last.doing, Stage) else places.get(last.doing, "at work")
    )
    return (
        f"{last.how} from outside in each of {len(attempts)} tries, last {where}; "
        "the machine may be out of memory"
    )


def _answer(message: Mapping[str, Any], about: str) -> Any:
    if message["event"] == "bad input":
        raise InputError(message["message"])
    if message["event"] != "answer":
        raise InternalError(f"{about}:\n{message['message']}")
    return message["value"]
