"""Long-lived workers, killed on a timeout and replaced after a crash."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import msgspec

from kconform.core import disk
from kconform.core.case import Case
from kconform.core.errors import DiskFull, InputError, InternalError, WorkerLost
from kconform.core.finding import Finding, Kind, Stage
from kconform.core.interface import Interface
from kconform.core.patterns import Pattern
from kconform.core.recipe import Recipe, RecordedStep
from kconform.core.result import PERHAPS_MEMORY, Verdict
from kconform.core.route import Check, Conditions, Route
from kconform.core.sites import Facts, Site
from kconform.core.stack import Stack
from kconform.core.toolchain import Device
from kconform.processes import isolation
from kconform.processes.supervisor import TRIES
from kconform.processes.worker_process import IMPORT_TIMEOUT, WorkerProcess
from kconform.processes.workers import SHARED_WORKERS, WorkerKind, Workers
from kconform.toolchains import TOOLCHAINS
from kconform.toolchains.routes import as_its_device_takes

#: The most attempts in all. A kill during the imports is cheap and not the model's fault.
_STARTS = 10


@dataclass
class Outcome:
    """What a worker reported about one check before it answered or died."""

    verdict: Verdict = field(default_factory=Verdict)
    ops: tuple[str, ...] = ()
    facts: Facts = field(default_factory=dict)
    sites: tuple[Site, ...] = ()
    log: str = ""
    recipe: Recipe = field(default_factory=Recipe)
    #: For an export: the file's names, and the folder that holds it if it conforms.
    interface: Interface | None = None
    folder: str | None = None


@dataclass
class _Attempt:
    """One request to one worker."""

    #: The last thing that the worker began: a route's stage, or one of its own events.
    doing: Stage | str = "import"
    outcome: Outcome = field(default_factory=Outcome)
    #: The worker's final reply, or None if it died or timed out first.
    reply: Mapping[str, Any] | None = None
    death: Kind = Kind.CRASH
    how: str = ""
    #: Whether it was ended from outside.
    killed: bool = False


class Pool:
    """Sends requests to workers, and works out what it means when one dies."""

    def __init__(self, stack: Stack, conditions: Conditions, beside: Pool | None = None) -> None:
        """Beside another pool, it has its own workers and the other's fork servers."""
        self.stack = stack
        self._conditions = conditions
        shared = None if beside else SHARED_WORKERS.get()
        self._borrowed = (
            shared if shared and shared.stack.software_gpu == stack.software_gpu else None
        )
        launchers = beside.workers.launchers if beside else None
        self.workers: Workers = self._borrowed or Workers(stack, launchers)
        self._busy: WorkerProcess | None = None
        self._stopped = False
        #: Outcomes for the models that Keras itself could not run, so that they are not retried.
        self._without_reference: dict[tuple[Case, Case | None], Outcome] = {}

    def run(self, check: Check, record: bool = False) -> Outcome:
        """With `record`, the outcome has the recipe for a reproduction."""
        check = as_its_device_takes(check)
        case, route = check.case, check.route
        if (case, check.original) in self._without_reference:
            return self._without_reference[case, check.original]
        self.require_privacy(route)
        kind = self.expect(route, check.device, case.keras)
        arguments = {"check": check.to_json(), "record": record}
        # Graph mode cannot be switched back off.
        attempts = self._persist(kind, "kconform.worker.check:run", arguments, case.graph_mode)
        last = attempts[-1]
        outcome, doing, how = last.outcome, last.doing, last.how
        if last.reply:
            outcome.verdict = msgspec.convert(
                _answer(last.reply, f"{case.name} on {route.name}"), Verdict
            )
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
            # Keras itself failed, so the other routes reuse this outcome and do not wait again.
            self._without_reference[case, check.original] = outcome
        return outcome

    def expect(self, route: Route, device: str, keras: int) -> WorkerKind:
        """Has the route's modules imported before its kind of worker is next forked."""
        toolchain = TOOLCHAINS[route.toolchain]
        kind = self._kind(keras, toolchain.device(device), route.listens)
        self.workers.launcher(kind).expect(("tensorflow", *toolchain.imports))
        return kind

    def ask(
        self,
        task: str,
        arguments: Mapping[str, Any],
        keras: int = 3,
        device: Device | None = None,
        throwaway: bool = False,
    ) -> Any:
        """Call `module:function` in a worker, for anything that is not a check."""
        attempts = self._persist(self._kind(keras, device), task, arguments, throwaway)
        last = attempts[-1]
        if last.reply is None:
            raise WorkerLost(_gave_up(attempts) if last.killed else last.how)
        return _answer(last.reply, task)

    def locate(self, case: Case, pattern: Pattern) -> list[Any]:
        """For each matching op of the case's trace: its Keras layer, after those that hold it."""
        arguments = {"case": case.to_json(), "as_exported": case.as_exported}
        arguments["pattern"] = asdict(pattern)
        try:
            return list(self.ask("kconform.worker.check:layers_with", arguments, case.keras))
        except WorkerLost:
            return []

    def require_privacy(self, route: Route) -> None:
        if route.listens and not self._conditions.allow_listening and isolation.obstacle():
            raise InputError(
                f"the route {route.name} listens on every interface, and this system gives it no "
                f"private network ({isolation.obstacle()}); --allow-listening runs it anyway, "
                "with its port open to anyone who can reach this machine"
            )

    def start(self, keras: int) -> None:
        """Imports TensorFlow now, where Ctrl-C can end the wait, and not in a lane's thread."""
        self.workers.launcher(self._kind(keras, None)).expect(["tensorflow"])
        with contextlib.suppress(WorkerLost):
            self.ask("os:getpid", {}, keras)

    def stop(self) -> None:
        """From another thread: its present request and all later ones end as on Ctrl-C."""
        self._stopped = True
        if worker := self._busy:
            worker.interrupt()

    def close(self) -> None:
        if not self._borrowed:
            self.workers.close()

    def _kind(self, keras: int, device: Device | None, listens: bool = False) -> WorkerKind:
        gpu = bool(device and device.tensorflow_gpu) or self._conditions.export_device == "gpu"
        cuda = bool(device and device.rule) and "nvidia" in self.stack.features
        return WorkerKind(keras, gpu, listens, cuda and not gpu)

    def _persist(
        self, kind: WorkerKind, task: str, arguments: Mapping[str, Any], throwaway: bool = False
    ) -> list[_Attempt]:
        """Send a request, and retry if the worker is killed from outside or a reused one dies."""
        attempts: list[_Attempt] = []
        while len(attempts) < _STARTS and sum(a.doing != "import" for a in attempts) < TRIES:
            if self._stopped:
                raise KeyboardInterrupt
            worker, attempt = self.workers.take(kind, throwaway), _Attempt()
            # An earlier model may have damaged the process, or filled the disk with its exports.
            used, reusable = worker.requests > 0, False
            try:
                self._busy = worker
                if self._stopped:
                    raise KeyboardInterrupt
                worker.send({"task": task, "arguments": arguments})
                self._follow(worker, attempt)
                _require_room(attempt)
                reusable = attempt.reply is not None and not throwaway
            except DiskFull:
                if used:
                    continue
                raise
            finally:
                self._busy = None
                if reusable and not self._stopped:
                    self.workers.idle[kind] = worker
                else:
                    worker.kill()
            if attempt.reply or attempt.death is Kind.TIMEOUT:
                return [attempt]
            if attempt.killed:
                attempts.append(attempt)
            elif not used:
                return [attempt]
        return attempts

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
                outcome.recipe.steps.append(msgspec.convert(message, RecordedStep))
            elif event == "recipe":
                vars(outcome.recipe).update(message)
            elif event == "interface":
                outcome.interface = msgspec.convert(message, Interface)
            elif event == "file":
                outcome.folder = message["folder"]
            elif event == "progress":
                deadline = time.monotonic() + timeout
            elif event == "import":
                attempt.doing, deadline = event, time.monotonic() + IMPORT_TIMEOUT
            elif event in ("started", "reference", "model", "judging"):
                # Keras, the route and the judge each get the whole timeout.
                attempt.doing, deadline = event, time.monotonic() + timeout
                if event == "model":
                    outcome.ops, outcome.facts = tuple(message["ops"]), message["facts"]
                    outcome.sites = msgspec.convert(message["sites"], tuple[Site, ...])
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
    tries = f"in each of {len(attempts)} tries, last {where}"
    return f"{last.how} from outside {tries}; {PERHAPS_MEMORY}"


def _answer(message: Mapping[str, Any], about: str) -> Any:
    if message["event"] == "bad input":
        raise InputError(message["message"])
    if message["event"] != "answer":
        raise InternalError(f"{about}:\n{message['message']}")
    return message["value"]
