"""Runs checks in long-lived workers, which are killed on a timeout and replaced after a crash."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec

from kconform.core import disk
from kconform.core.backend import Framework
from kconform.core.case import Case
from kconform.core.domain import Probe
from kconform.core.errors import BrokenStack, DiskFull, InputError, InternalError, WorkerLost
from kconform.core.finding import Finding, Kind, Stage
from kconform.core.interface import Interface
from kconform.core.options import frozen
from kconform.core.patterns import Pattern
from kconform.core.reason import Reason, Why
from kconform.core.recipe import RecordedStep
from kconform.core.reply import Lookup, Reply
from kconform.core.result import Verdict
from kconform.core.route import Check, Conditions, Route
from kconform.core.sites import Site
from kconform.core.stack import Stack
from kconform.core.toolchain import Device
from kconform.processes import isolation
from kconform.processes.failed_import import FailedImport
from kconform.processes.supervisor import TRIES, current_folder
from kconform.processes.worker_process import IMPORT_TIMEOUT, WorkerProcess
from kconform.processes.workers import SHARED_WORKERS, WorkerKind, Workers
from kconform.routes import as_its_device_takes
from kconform.toolchains import TOOLCHAINS

#: The most tries for one request. It exceeds TRIES because a kill during the imports does not count
#: towards those: it is cheap, and not the model's fault.
_STARTS = 10
_USUAL = Framework()


@dataclass
class _Request:
    """The progress and the outcome of one request to one worker."""

    #: The last thing that the worker began: a route's stage, or one of its own events.
    doing: Stage | str = "import"
    reply: Reply = field(default_factory=Reply)
    #: The worker's last message, or None if it died or timed out first.
    answer: Mapping[str, Any] | None = None
    death: Kind = Kind.CRASH
    how: str = ""
    #: Whether it was ended from outside.
    killed: bool = False
    #: Whether the judge's present work can be done again without the route.
    can_repeat_alone: bool = False


class Pool:
    """Sends requests to workers, and works out what it means when one dies."""

    def __init__(self, stack: Stack, conditions: Conditions, beside: Pool | None = None) -> None:
        """With `beside`, the pool has its own workers, but shares that pool's fork servers."""
        self.stack = stack
        self._conditions = conditions
        shared = None if beside else SHARED_WORKERS.get()
        if shared and shared.stack.software_gpu != stack.software_gpu:
            shared = None
        if beside and beside.workers.spare:
            shared = beside.workers.spare.pop()
        self._borrowed = shared is not None and beside is None
        self._host = beside.workers if beside else None
        launchers = self._host.launchers if self._host else None
        self.workers: Workers = shared or Workers(stack, launchers)
        self._busy: WorkerProcess | None = None
        self._stopped = False
        #: Is called with the name and the content of each event from a worker.
        self.listener: Callable[[str, Mapping[str, Any]], None] | None = None
        #: Replies for the models that Keras itself could not run, so that they are not retried.
        self._without_reference: dict[tuple[Case, Case | None], Reply] = {}

    def run(self, check: Check, record: bool = False) -> Reply:
        """Run a check in a worker. With `record`, the reply has the recipe for a reproduction."""
        check = as_its_device_takes(check)
        case, route = check.case, check.route
        if (case, check.original) in self._without_reference:
            return self._without_reference[case, check.original]
        self.require_privacy(route)
        kind = self.expect(route, check.device, case.framework)
        arguments = {"check": check.to_json(), "record": record}
        # Graph mode cannot be switched back off.
        requests = self._persist(kind, "kconform.worker.check:run", arguments, case.graph_mode)
        last = requests[-1]
        if self._died_of_the_runtime(last, kind, check):
            last.doing, last.how = Stage.RUN, f"{last.how} soon after the run"
        reply = replace(last.reply, verdict=_verdict(check, requests))
        in_keras = all(request.doing == "reference" for request in requests)
        if last.answer is None and in_keras:
            # Keras itself failed, so the other routes reuse this reply and do not wait again.
            self._without_reference[case, check.original] = reply
        return reply

    def _died_of_the_runtime(self, request: _Request, kind: WorkerKind, check: Check) -> bool:
        """Return whether a worker crashed while it judged, though the judge alone does not.

        A runtime that writes past a buffer returns as usual, and the next allocations crash.
        """
        crashed = request.answer is None and request.death is Kind.CRASH and not request.killed
        if not (crashed and request.doing == "judging" and request.can_repeat_alone):
            return False
        task, arguments = "kconform.worker.check:measure_alone", {"check": check.to_json()}
        answer = self._persist(kind, task, arguments, throwaway=True)[-1].answer
        return answer is not None and answer["event"] == "answer"

    def expect(self, route: Route, device: str, framework: Framework) -> WorkerKind:
        """Return the kind of worker that a route needs, and have its modules imported ahead.

        The fork server imports them before it next forks a worker of that kind.
        """
        toolchain = TOOLCHAINS[route.toolchain]
        kind = self._kind(framework, toolchain.device(device), route.listens)
        self.workers.launcher(kind).expect(("tensorflow", *toolchain.imports))
        return kind

    def ask(
        self,
        task: str,
        arguments: Mapping[str, Any],
        framework: Framework = _USUAL,
        device: Device | None = None,
        throwaway: bool = False,
    ) -> Any:
        """Call `module:function` in a worker, for anything that is not a check."""
        requests = self._persist(self._kind(framework, device), task, arguments, throwaway)
        last = requests[-1]
        if last.answer is None:
            raise WorkerLost(_gave_up(requests) if last.killed else last.how, last.killed)
        return _answer(last.answer, task)

    def locate(self, case: Case, pattern: Pattern) -> Lookup:
        """Look for the pattern's ops in the case's trace."""
        try:
            return msgspec.convert(self._look("layers_with", case, pattern), Lookup)
        except WorkerLost as how:
            code = Why.KILLED if how.killed else Why.WORKER_LOST
            return Lookup(failure=Reason(code, f"the worker {how}"))

    def trace_sites(self, case: Case, pattern: Pattern) -> list[Site] | None:
        """Return the ops of the case's trace, with facts for those that the pattern names."""
        try:
            sites = self._look("sites_of", case, pattern)
        except WorkerLost:
            return None
        return None if sites is None else msgspec.convert(sites, list[Site])

    def _look(self, task: str, case: Case, pattern: Pattern) -> Any:
        arguments = {
            "case": case.to_json(),
            "as_exported": case.as_exported,
            "pattern": asdict(pattern),
        }
        return self.ask(f"kconform.worker.lookup:{task}", arguments, case.framework)

    def require_privacy(self, route: Route) -> None:
        """Raise InputError if the route would open its port to the network without permission."""
        if route.listens and not self._conditions.allow_listening and isolation.obstacle():
            raise InputError(
                f"the route {route.name} listens on every interface, and this system gives it no "
                f"private network ({isolation.obstacle()}); --allow-listening runs it anyway, "
                "with its port open to anyone who can reach this machine"
            )

    def start(self, framework: Framework = _USUAL) -> None:
        """Start a worker and import TensorFlow at once.

        Ctrl-C can end the wait here, which it could not in a lane's thread.
        """
        self.workers.launcher(self._kind(framework, None)).expect(["tensorflow"])
        with contextlib.suppress(WorkerLost):
            self.ask("os:getpid", {}, framework)

    def stop(self) -> None:
        """Make the current request and all later ones raise KeyboardInterrupt.

        This is called from another thread.
        """
        self._stopped = True
        if worker := self._busy:
            worker.interrupt()

    def close(self) -> None:
        if self._host and self._host.keeps_spares:
            self._host.spare.append(self.workers)
        elif not self._borrowed:
            self.workers.close()

    def _kind(
        self, framework: Framework, device: Device | None, listens: bool = False
    ) -> WorkerKind:
        gpu = bool(device and device.tensorflow_gpu) or self._conditions.export_device == "gpu"
        cuda = bool(device and device.rule) and "nvidia" in self.stack.features
        return WorkerKind(framework.keras, gpu, listens, cuda and not gpu, framework.backend)

    def _persist(
        self, kind: WorkerKind, task: str, arguments: Mapping[str, Any], throwaway: bool = False
    ) -> list[_Request]:
        """Send a request, and retry if the worker is killed from outside or a reused one dies."""
        requests: list[_Request] = []
        while len(requests) < _STARTS and sum(a.doing != "import" for a in requests) < TRIES:
            if self._stopped:
                raise KeyboardInterrupt
            worker = self.workers.take(kind, throwaway)
            request = _Request()
            # An earlier model may have damaged the process, or filled the disk with its exports.
            used = worker.requests > 0
            reusable = False
            try:
                self._busy = worker
                if self._stopped:
                    raise KeyboardInterrupt
                where = {"folders": self._conditions.import_folders, "cwd": str(current_folder())}
                worker.send({"task": task, "arguments": arguments, **where})
                self._follow(worker, request)
                _require_room(request)
                self._require_imports(request)
                reusable = request.answer is not None and not throwaway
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
            if request.answer or request.death is Kind.TIMEOUT:
                return [request]
            if request.killed:
                requests.append(request)
            elif not used:
                return [request]
        return requests

    def _require_imports(self, request: _Request) -> None:
        if request.answer and request.answer["event"] == "import failed":
            failure = msgspec.convert(request.answer["failure"], FailedImport)
            advice = failure.advice(self.stack.python)
            # These modules import no toolchain but TensorFlow and Keras.
            if failure.task.startswith("kconform.worker."):
                raise BrokenStack(advice)
            raise InputError(advice)

    def _follow(self, worker: WorkerProcess, request: _Request) -> None:
        """Read the worker's events into `request` until it answers, dies or runs out of time."""
        timeout = self._conditions.timeout
        deadline = time.monotonic() + IMPORT_TIMEOUT
        while request.answer is None:
            try:
                message = worker.receive(deadline - time.monotonic())
            except TimeoutError:
                request.death = Kind.TIMEOUT
                waited = IMPORT_TIMEOUT if request.doing == "import" else timeout
                request.how = f"gave no answer within {waited:g} s"
                break
            except EOFError:
                request.how, request.killed = worker.cause_of_death(), worker.killed
                break
            event = message.pop("event")
            if self.listener:
                self.listener(event, message)
            request.reply = _with_event(request.reply, event, message)
            if event == "stage":
                request.doing = Stage(message["stage"])
            elif event == "question":
                worker.tell(self._answered_for(worker, **message))
                deadline = time.monotonic() + timeout
            elif event == "progress":
                deadline = time.monotonic() + timeout
            elif event == "import":
                request.doing = event
                deadline = time.monotonic() + IMPORT_TIMEOUT
            elif event in ("started", "reference", "model", "judging"):
                # Keras, the route and the judge each get the whole timeout.
                request.doing = event
                request.can_repeat_alone = message.get("can_repeat_alone", False)
                deadline = time.monotonic() + timeout
            elif event in ("answer", "disk full", "import failed", "bad input", "bug"):
                request.answer = {"event": event, **message}
        request.reply = replace(request.reply, log=worker.log())

    def _answered_for(
        self, asker: WorkerProcess, backend: str, task: str, **arguments: Any
    ) -> dict[str, Any]:
        """Have a worker on another back end do a task for one that is in the middle of a check."""
        framework = Framework(backend=backend)
        self.workers.launcher(self._kind(framework, None)).expect(["tensorflow"])
        try:
            self.ask(task, arguments, framework)
        except (DiskFull, BrokenStack):
            raise
        except InputError as error:
            return {"problem": str(error), "lost": False}
        except WorkerLost as how:
            return {"problem": f"the worker {how}", "lost": True}
        finally:
            self._busy = asker
        return {"problem": None}


def _with_event(reply: Reply, event: str, message: Mapping[str, Any]) -> Reply:
    """Return the reply with what one of the worker's events adds to it."""
    if event in ("stage", "reached") and reply.reached.is_before(Stage(message["stage"])):
        return replace(reply, reached=Stage(message["stage"]))
    if event == "model":
        sites = msgspec.convert(message["sites"], tuple[Site, ...])
        ops, outputs = tuple(message["ops"]), tuple(message["outputs"])
        return replace(reply, ops=ops, facts=message["facts"], sites=sites, outputs=outputs)
    if event == "step":
        steps = [*reply.recipe.steps, msgspec.convert(message, RecordedStep)]
        return replace(reply, recipe=replace(reply.recipe, steps=steps))
    if event == "recipe":
        return replace(reply, recipe=replace(reply.recipe, **message))
    if event == "interface":
        return replace(reply, interface=msgspec.convert(message, Interface))
    if event == "probes":
        return replace(reply, probes=tuple(Probe(*each) for each in frozen(message["probes"])))
    if event == "ranges":
        return replace(reply, ranges=frozen(message["ranges"]))
    if event == "file":
        return replace(reply, folder=message["folder"], latency=message["latency"])
    return reply


def _verdict(check: Check, requests: list[_Request]) -> Verdict:
    """Return the worker's verdict, or what it means that the worker gave none."""
    last = requests[-1]
    if last.answer:
        about = f"{check.case.name} on {check.route.name}"
        return msgspec.convert(_answer(last.answer, about), Verdict)
    if last.killed:
        return Verdict.inconclusive(Reason(Why.KILLED, f"the worker {_gave_up(requests)}"))
    if last.doing == "reference":
        text = f"no reference: Keras itself {last.how}"
        return Verdict.inconclusive(Reason(Why.WORKER_LOST, text))
    if last.doing == "judging":
        text = f"while measuring the allowance, the judge {last.how}"
        return Verdict.inconclusive(Reason(Why.WORKER_LOST, text))
    if isinstance(last.doing, Stage):
        return Verdict((Finding(last.death, last.doing, f"the worker {last.how}"),))
    raise InternalError(f"the worker {last.how} before {check.route.name} began:\n{last.reply.log}")


def _require_room(request: _Request) -> None:
    """Raise DiskFull if the request did not end in an answer, and the disk was full.

    On a full disk a toolchain, a case or kconform itself can fail in any way at all.
    """
    answer = request.answer or {"event": "lost", "message": ""}
    if answer["event"] == "disk full":
        raise DiskFull(answer["message"])
    if answer["event"] != "answer":
        disk.require_room(answer["message"] + request.reply.log)


def _gave_up(requests: list[_Request]) -> str:
    """Return the words for a worker that was killed from outside in every try."""
    last = requests[-1]
    places = {
        "import": "while importing",
        "reference": "while Keras ran the model",
        "judging": "while judging",
    }
    where = places.get(last.doing, "at work")
    if isinstance(last.doing, Stage):
        where = f"at {last.doing}"
    tries = f"in each of {len(requests)} tries, last {where}"
    return f"{last.how} from outside {tries}; the machine may be out of memory"


def _answer(message: Mapping[str, Any], about: str) -> Any:
    """Return the value in a worker's last message, or raise the error that it reports."""
    if message["event"] == "bad input":
        raise InputError(message["message"])
    if message["event"] != "answer":
        raise InternalError(f"{about}:\n{message['message']}")
    return message["value"]
