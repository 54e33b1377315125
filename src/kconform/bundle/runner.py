"""Opens a bundle's files in a worker process, since a runtime may crash or hang."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, cast

from kconform.bundle.contents import FileToJudge
from kconform.core.errors import InputError, InternalError
from kconform.core.finding import Finding, Kind, Stage
from kconform.core.reason import Reason, Why
from kconform.core.result import Verdict
from kconform.core.stack import Stack
from kconform.processes.worker_process import IMPORT_TIMEOUT, WorkerProcess
from kconform.processes.workers import WorkerKind, Workers
from kconform.toolchains import TOOLCHAINS

_TASK = "kconform.bundle.judging:judged"
#: The kind of worker that opens the files. Its runtimes can see NVIDIA's cards.
_KIND = WorkerKind(keras=3, gpu=False, cuda=True)


@dataclass
class _Exchange:
    """What a worker said about one request before it answered or died."""

    stage: Stage | None = None
    #: The runtime's calls, from which `kconform import` writes a script.
    calls: list[Mapping[str, Any]] = field(default_factory=list)
    answer: Mapping[str, Any] | None = None
    death: Kind = Kind.CRASH
    how: str = ""
    killed: bool = False


class DeviceRunner:
    def __init__(self, bundle: Path, stack: Stack, timeout: float) -> None:
        self._bundle = bundle
        self._stack = stack
        self._timeout = timeout
        self._workers = Workers(stack)
        self._place: tuple[str, str] | None = None

    def close(self) -> None:
        self._workers.close()

    def absence(self, toolchain: str, device: str) -> str | None:
        """Return why a device cannot be used, or None if it can."""
        owner = TOOLCHAINS[toolchain]
        assert owner.portable is not None
        if why := owner.ruled_out(device, self._stack):
            return why
        asks = owner.device(device).rule is not None
        arguments = {"module": owner.portable.module, "device": device if asks else None}
        exchange = self._ask((toolchain, ""), "kconform.bundle.judging:absence", arguments)
        if exchange.answer is None:
            return f"when asked for it, the worker {exchange.how}"
        return cast(str | None, _value(exchange.answer))

    def judged(self, given: FileToJudge, device: str) -> dict[str, Any]:
        """Return the file's line of results.jsonl for this device."""
        file = given.file
        arguments = {
            "file": asdict(file),
            "path": str(given.path),
            "data": str(self._bundle / file.data),
            "device": device,
            "original": given.original,
        }
        exchange = self._ask((file.toolchain, device), _TASK, arguments)
        if exchange.answer:
            line: dict[str, Any] = _value(exchange.answer)
        else:
            line = file.result(device, _after_death(exchange)).to_json()
        toolchain = TOOLCHAINS[file.toolchain]
        unread = [each["detail"] for each in line["findings"] if each["stage"] == Stage.LOAD]
        if unread and not given.original and toolchain.device(device).rule is None:
            raise InputError(f"{given.path} does not load; it may be cut short: {unread[0]}")
        if toolchain.device(device).vulkan and (driver := self._stack.software_gpu):
            line["notes"].append(driver.note)
        if line["findings"]:
            line["calls"] = exchange.calls
        return line

    def _ask(self, place: tuple[str, str], task: str, arguments: Mapping[str, Any]) -> _Exchange:
        """Send a request to a worker, which is replaced when the toolchain or device changes."""
        if place != self._place:
            self._workers.renew()
            self._place = place
        while True:
            worker = self._workers.take(_KIND, fresh=False)
            exchange = _Exchange()
            # An earlier file may have damaged the process, so only a new one's death counts.
            used = worker.requests > 0
            try:
                worker.send({"task": task, "arguments": arguments})
                self._follow(worker, exchange)
            finally:
                if exchange.answer is None:
                    worker.kill()
                else:
                    self._workers.idle[_KIND] = worker
            if exchange.answer or exchange.death is Kind.TIMEOUT or not used:
                return exchange

    def _follow(self, worker: WorkerProcess, exchange: _Exchange) -> None:
        while exchange.answer is None:
            timeout = self._timeout if exchange.stage else IMPORT_TIMEOUT
            try:
                message = worker.receive(timeout)
            except TimeoutError:
                exchange.death = Kind.TIMEOUT
                exchange.how = f"gave no answer within {timeout:g} s"
                return
            except EOFError:
                exchange.how, exchange.killed = worker.cause_of_death(), worker.killed
                return
            if message["event"] == "stage":
                exchange.stage = Stage(message["stage"])
            elif message["event"] == "call":
                exchange.calls.append(message["call"])
            elif message["event"] not in ("started", "progress"):
                exchange.answer = message


def _value(answer: Mapping[str, Any]) -> Any:
    if answer["event"] in ("bad input", "disk full"):
        raise InputError(answer["message"])
    if answer["event"] != "answer":
        raise InternalError(
            f"internal error, not a finding:\n{answer.get('failure') or answer['message']}"
        )
    return answer["value"]


def _after_death(exchange: _Exchange) -> Verdict:
    """Return the verdict for a worker that died or timed out without an answer."""
    text = f"the worker {exchange.how}"
    if exchange.killed:
        reason = Reason(Why.KILLED, f"{text} from outside; the machine may be out of memory")
        return Verdict.inconclusive(reason)
    if exchange.stage in (None, Stage.COMPARE):
        return Verdict.inconclusive(Reason(Why.WORKER_LOST, f"{text}, outside the runtime"))
    assert exchange.stage is not None
    return Verdict((Finding(exchange.death, exchange.stage, text),))
