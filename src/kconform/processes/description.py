"""Describes a run and its stack, for a report's run.json."""

from __future__ import annotations

import platform
import secrets
from dataclasses import asdict
from datetime import datetime, timezone
from typing import Any

from kconform.core import __version__
from kconform.core.stack import Stack
from kconform.toolchains import OPTIONS

#: The version of the report folder's format.
FORMAT = 1


def describe_run(stack: Stack, /, **fields: Any) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "kconform": __version__,
        "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        # Tells a run from any other, also from one with the same seed in the same second.
        "run_id": secrets.token_hex(8),
        "seed": None,
        "shard": None,
        "budget": None,
        **{option.name: None for option in OPTIONS},
        **fields,
        **({"software_gpu": stack.software_gpu.name} if stack.software_gpu else {}),
        "platform": platform.platform(),
        "versions": dict(stack.versions),
        "origins": {name: asdict(origin) for name, origin in stack.origins.items()},
        "known_issues": {},
    }
