"""A tox plugin that takes the environments, and their Pythons, from stacks.toml."""

import runpy
from pathlib import Path
from typing import Any

from tox.config.loader.memory import MemoryLoader
from tox.plugin import impl

_ENVIRONMENTS = runpy.run_path(str(Path(__file__).parent / "scripts" / "environments.py"))[
    "environments"
]()


@impl
def tox_extend_envs() -> list[str]:
    return list(_ENVIRONMENTS)


@impl
def tox_add_core_config(core_conf: Any, state: Any) -> None:
    usual = [name for name, each in _ENVIRONMENTS.items() if each.usual]
    core_conf.loaders.insert(0, MemoryLoader(env_list=",".join(usual)))


@impl
def tox_add_env_config(env_conf: Any, state: Any) -> None:
    if env_conf.name in _ENVIRONMENTS:
        # Last, so that tox.ini can say otherwise.
        env_conf.loaders.append(MemoryLoader(base_python=[_ENVIRONMENTS[env_conf.name].python]))
