"""Chooses the devices of a run, and asks the runtimes which of them work on this machine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from kconform.core.errors import InputError, WorkerLost
from kconform.core.route import Route
from kconform.core.stack import Stack
from kconform.processes.pool import Pool
from kconform.toolchains import DEVICE_NAMES, TOOLCHAINS

ALL = "all"


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in (*DEVICE_NAMES, ALL):
            choices = ", ".join(DEVICE_NAMES)
            raise InputError(f"unknown device {name!r}; choose from {choices} or {ALL}")


def chosen(toolchain: str, asked: Sequence[str], stack: Stack) -> list[str]:
    """Return the devices to try: those that were named, or else those that the machine may have."""
    names = []
    for device in TOOLCHAINS[toolchain].devices:
        wanted_if_present = ALL in asked or (device.default and not asked)
        if device.name in asked or (wanted_if_present and not device.ruled_out(stack)):
            names.append(device.name)
    return names


class Discovery:
    """Finds out which devices work on this machine. It asks a worker once for each."""

    def __init__(self, stack: Stack, pool: Pool) -> None:
        self._stack = stack
        self._pool = pool
        self._answers: dict[tuple[str, str], str | None] = {}

    def absence(self, toolchain: str, name: str) -> str | None:
        """Return why a device cannot be used, or None if it can."""
        owner = TOOLCHAINS[toolchain]
        device = owner.device(name)
        why = owner.ruled_out(name, self._stack)
        if why or device.rule is None:
            return why
        if (toolchain, name) not in self._answers:
            task = f"{owner.module}.run:absence"
            try:
                why = self._pool.ask(task, {"device": name}, device=device)
            except WorkerLost as how:
                why = f"when asked for it, the worker {how}"
            self._answers[toolchain, name] = why
        return self._answers[toolchain, name]

    def require_routes(self, routes: Sequence[Route], names: Sequence[str]) -> None:
        """Raise InputError unless each of these named routes can run, on the devices asked for."""
        for route in routes:
            if missing := [name for name in route.needs if name not in self._stack.versions]:
                raise InputError(
                    f"the route {route.name} is absent: {self._stack.python} does not have "
                    f"{' and '.join(missing)}; install that, or leave the route out"
                )
            devices = [d for d in chosen(route.toolchain, names, self._stack) if d in route.devices]
            if not devices:
                raise InputError(f"the route {route.name} has none of the chosen devices")
            if all(self.absence(route.toolchain, device) for device in devices):
                why = self.absence(route.toolchain, devices[0])
                raise InputError(f"the route {route.name} is absent on {devices[0]}: {why}")

    def require(self, names: Sequence[str], exporter: str, routes: Sequence[Route]) -> None:
        """Raise InputError unless each named device works on at least one of the routes.

        A route that listens also needs a private network, or `--allow-listening`.
        """
        for route in routes:
            if all(package in self._stack.versions for package in route.needs):
                self._pool.require_privacy(route)
        for name in names:
            if name == ALL:
                continue
            having = (route.toolchain for route in routes if name in route.devices)
            absences = {toolchain: self.absence(toolchain, name) for toolchain in having}
            if not absences:
                raise InputError(f"none of the chosen routes has the device {name}")
            if all(absences.values()):
                reasons = "; ".join(f"{toolchain}: {why}" for toolchain, why in absences.items())
                raise InputError(f"the device {name} is absent ({reasons}); see `kconform devices`")
        if why := self.absence("tensorflow", exporter):
            raise InputError(f"cannot export on the {exporter}: {why}")
