"""The environment that the workers run in, and the versions that it holds."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class VulkanDriver:
    """A software Vulkan driver, which runs shaders on the CPU."""

    name: str
    manifest: str

    def __str__(self) -> str:
        return f"{self.name}, a software Vulkan driver"

    @property
    def note(self) -> str:
        """The note that is added to each result which ran on this driver."""
        return f"on {self}, and not on a GPU"


@dataclass(frozen=True)
class Origin:
    """Where a package is loaded from."""

    path: str
    #: The commit of its checkout, or of the repository that it was installed from.
    commit: str | None = None
    #: A hash of its Python files, if they are neither a release's nor that commit's.
    digest: str | None = None

    @property
    def identity(self) -> str:
        """Text that identifies a fork on any machine. It is empty for a release."""
        if self.commit:
            changes = f" with changes {self.digest}" if self.digest else ""
            return f"commit {self.commit[:12]}{changes}"
        return f"files {self.digest}" if self.digest else ""


def labels(
    versions: Mapping[str, str], origins: Mapping[str, Origin], paths: bool = True
) -> dict[str, str]:
    """Return the versions, with each fork's identity added, and with `paths` its folder too."""
    found = dict(versions)
    for name, origin in origins.items():
        if origin.identity and name in found:
            where = f" in {origin.path}" if paths else ""
            found[name] += f" ({origin.identity}{where})"
    return found


@dataclass(frozen=True)
class Stack:
    python: str
    versions: Mapping[str, str]
    #: The platform, and the kinds of accelerator that have a driver.
    features: frozenset[str] = frozenset()
    #: The packages that are installed but cannot work, each with the reason.
    broken: Mapping[str, str] = field(default_factory=dict)
    #: The software driver that stands in for a GPU, if one does.
    software_gpu: VulkanDriver | None = None
    origins: Mapping[str, Origin] = field(default_factory=dict)

    @property
    def labels(self) -> dict[str, str]:
        return labels(self.versions, self.origins)

    @property
    def identities(self) -> dict[str, str]:
        return labels(self.versions, self.origins, paths=False)

    @property
    def bundles_keras_2(self) -> bool:
        """Whether the `keras` package is itself Keras 2, as it is up to TensorFlow 2.15."""
        return self.versions.get("keras", "").startswith("2.")

    @property
    def default_keras(self) -> int:
        """The generation of Keras, 2 or 3, that `tf.keras` refers to."""
        legacy = os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")
        return 2 if self.bundles_keras_2 or legacy else 3

    def switches_keras(self, generation: int) -> bool:
        """Return whether a worker needs TF_USE_LEGACY_KERAS to get this generation of Keras.

        It must not be set for TensorFlow 2.15, which would then ignore its bundled Keras 2.
        """
        return generation == 2 and not self.bundles_keras_2

    def versions_for(self, generation: int) -> Mapping[str, str]:
        return versions_for(self.versions, generation)

    def has_keras(self, generation: int) -> bool:
        if self.bundles_keras_2:
            return generation == 2
        return ("tf-keras" if generation == 2 else "keras") in self.versions


def versions_for(versions: Mapping[str, str], generation: int) -> Mapping[str, str]:
    """Return the versions, with `keras` set to that of the Keras which this generation uses."""
    if (
        generation == 2
        and "tf-keras" in versions
        and not versions.get("keras", "").startswith("2.")
    ):
        return {**versions, "keras": versions["tf-keras"]}
    return versions
