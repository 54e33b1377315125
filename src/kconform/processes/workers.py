"""Keeps one idle worker of each kind, and starts new ones in the right environment."""

from __future__ import annotations

from contextvars import ContextVar
from typing import NamedTuple

from kconform.backends import BACKENDS
from kconform.core.backend import BACKEND_VARIABLE, DEFAULT_BACKEND
from kconform.core.stack import Stack
from kconform.core.toolchain import GPU_VARIABLE
from kconform.processes import isolation, software_gpu
from kconform.processes.launcher import Launcher
from kconform.processes.worker_process import WorkerProcess
from kconform.toolchains import TOOLCHAINS

_ENVIRONMENT = {
    "NVIDIA_TF32_OVERRIDE": "0",
    # Workers run side by side, where the spinning threads of NumPy slow each other down.
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONFAULTHANDLER": "1",
    # Converters iterate over sets of names; the same seed must give the same verdicts.
    "PYTHONHASHSEED": "0",
    # Other workers and other runtimes share a card.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "TQDM_DISABLE": "1",
    **{name: "1" for each in TOOLCHAINS.values() for name in each.telemetry_off},
}

#: The bytes by which a worker may grow before it is replaced, since the toolchains keep something
#: of every model. This keeps the processes of one core within 2 GB.
MOST_GROWTH = 600 * 10**6


class WorkerKind(NamedTuple):
    keras: int
    #: Whether TensorFlow may see the GPUs.
    gpu: bool
    #: Whether its routes open a port on every interface.
    listens: bool = False
    #: Whether another runtime than TensorFlow may see NVIDIA's cards.
    cuda: bool = False
    backend: str = DEFAULT_BACKEND


class Workers:
    def __init__(self, stack: Stack, launchers: dict[WorkerKind, Launcher] | None = None) -> None:
        """With the `launchers` of other Workers, it forks from their fork servers."""
        self.stack = stack
        self._guest = launchers is not None
        self.launchers = {} if launchers is None else launchers
        self.idle: dict[WorkerKind, WorkerProcess] = {}
        #: If set, pools that ran beside this one's leave their workers in `spare` when they close.
        self.keeps_spares = False
        self.spare: list[Workers] = []

    def launcher(self, kind: WorkerKind) -> Launcher:
        if kind not in self.launchers:
            legacy = self.stack.switches_keras(kind.keras)
            choices = {"TF_USE_LEGACY_KERAS": legacy, GPU_VARIABLE: kind.gpu}
            environment = _ENVIRONMENT | {name: str(int(on)) for name, on in choices.items()}
            environment |= {BACKEND_VARIABLE: kind.backend, **BACKENDS[kind.backend].environment}
            environment |= software_gpu.environment_for(self.stack.software_gpu)
            if not (kind.gpu or kind.cuda):
                # The converters' Grappler asks CUDA itself, whatever TensorFlow is told to see.
                environment["CUDA_VISIBLE_DEVICES"] = "-1"
            wrapper = isolation.WRAPPER if kind.listens and not isolation.obstacle() else ()
            if kind.listens:
                environment["no_grpc_proxy"] = "localhost"
            fork = not (kind.gpu or kind.listens or kind.cuda)
            self.launchers.setdefault(kind, Launcher(self.stack.python, environment, fork, wrapper))
        return self.launchers[kind]

    def take(self, kind: WorkerKind, fresh: bool) -> WorkerProcess:
        """Return the idle worker of this kind, or a new one if there is none or `fresh` is set."""
        if not fresh and (worker := self.idle.pop(kind, None)):
            if worker.alive:
                return worker
            worker.kill()
        return self.launcher(kind).start()

    def renew(self) -> None:
        """Kill the idle workers, so that later requests go to new ones."""
        while self.idle:
            self.idle.popitem()[1].kill()
        while self.spare:
            self.spare.pop().close()

    def retire_grown(self, most: int = MOST_GROWTH) -> None:
        """Kill the idle workers that have grown by more than `most` bytes.

        Call it only when the models that they have cached are no longer needed.
        """
        for kind in [kind for kind, each in self.idle.items() if each.growth > most]:
            self.idle.pop(kind).kill()

    def close(self) -> None:
        self.renew()
        while self.launchers and not self._guest:
            self.launchers.popitem()[1].close()


#: While this is set, new pools use these workers and leave them running. It saves their imports.
SHARED_WORKERS: ContextVar[Workers | None] = ContextVar("SHARED_WORKERS", default=None)
