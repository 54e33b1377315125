"""Asks the runtimes which of their devices work on this machine."""

from __future__ import annotations

from collections.abc import Sequence

from kconform.core.errors import InputError, WorkerLost
from kconform.core.stack import Stack
from kconform.devices import ALL, Device, devices_of
from kconform.processes.pool import Pool
from kconform.routes import Route

#: The package that each runtime is, where that is not its name.
_PACKAGES = {
    "keras": "tensorflow",
    "litert": "ai-edge-litert",
    "coreml": "coremltools",
    "tff": "tensorflow-federated",
}


class Discovery:
    def __init__(self, stack: Stack, pool: Pool) -> None:
        self._stack = stack
        self._pool = pool
        self._answers: dict[Device, str | None] = {}

    def absence(self, device: Device) -> str | None:
        """Why a device cannot be used, or None if it can."""
        if (package := _PACKAGES.get(device.runtime, device.runtime)) not in self._stack.versions:
            return f"not installed: {package}"
        if why := device.ruled_out(self._stack):
            return why
        if device.name in ("cpu", "xnnpack", "evaluator"):
            return None
        if device not in self._answers:
            try:
                self._answers[device] = self._pool.ask(
                    f"kconform.worker.runtimes.{device.runtime}:absence",
                    {"device": device.name},
                    gpu=device.runtime == "tensorflow",
                )
            except WorkerLost as how:
                self._answers[device] = f"when asked for it, the worker {how}"
        return self._answers[device]

    def require(self, names: Sequence[str], exporter: str, routes: Sequence[Route]) -> None:
        """Each device that the user named must work on at least one of the routes.

        And each of the routes that listens must have a private network, or leave to do without.
        """
        for route in routes:
            if all(package in self._stack.versions for package in route.needs):
                self._pool.require_privacy(route)
        runtimes = dict.fromkeys(route.runtime for route in routes)
        for name in (name for name in names if name != ALL):
            found = [d for runtime in runtimes for d in devices_of(runtime) if d.name == name]
            if not found:
                raise InputError(f"none of the chosen routes has the device {name}")
            if all(map(self.absence, found)):
                reasons = "; ".join(f"{d.runtime}: {self.absence(d)}" for d in found)
                raise InputError(f"the device {name} is absent ({reasons}); see `kconform devices`")
        [device] = [device for device in devices_of("tensorflow") if device.name == exporter]
        if why := self.absence(device):
            raise InputError(f"cannot export on the {exporter}: {why}")
