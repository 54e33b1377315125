"""Reads one of the TOML files that people write for kconform."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from kconform.core.errors import InputError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT = 1
MOST_BYTES = 4 * 2**20


def read_toml(path: Path, what: str) -> dict[str, Any]:
    """Return a TOML file's content, after checking its `format`. `what` names it in errors."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise InputError(f"{path} is over {MOST_BYTES >> 20} MiB, the limit for {what}")
        data = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if data.get("format") != FORMAT:
        raise InputError(
            f"{path}: this kconform reads `format = {FORMAT}`, "
            f"and the file has {data.get('format', 'no format line')!r}"
        )
    return data
