"""Judges this bundle's files on every device of this machine. `--help` lists the options.

It needs Python 3.10 or later on Linux or macOS, NumPy, and the runtime of at least one file.
It exits 0 if all that ran conforms, 1 on a finding, and 2 if nothing could be judged.
"""

import hashlib
import json
import sys
from pathlib import Path


def obstacle(bundle: Path) -> str:
    """Return why the bundle's own code cannot be run here, or an empty string if it can."""
    if sys.version_info[:2] < (3, 10) or sys.platform == "win32":
        return "it needs Python 3.10 or later, on Linux or macOS"
    try:
        checksums = json.loads((bundle / "bundle.json").read_bytes())["checksums"]
        for name in (name for name in checksums if name.endswith(".py")):
            if hashlib.sha256((bundle / name).read_bytes()).hexdigest() != checksums[name]:
                return f"{bundle / name} is cut short or changed; copy the bundle again"
    except (OSError, ValueError, LookupError, TypeError) as error:
        return f"the bundle is cut short ({error}); copy it again"
    return ""


def main() -> int:
    bundle = Path(__file__).resolve().parent
    if why := obstacle(bundle):
        print(f"verify.py: {why}", file=sys.stderr)
        return 2
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(bundle))
    from kconform.bundle.command import run

    return run(bundle, sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
