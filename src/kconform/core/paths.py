"""Locates the suite's files, in an installed wheel or a checkout, and the user's own modules."""

import sys
import sysconfig
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE / "_suite" if (PACKAGE / "_suite").is_dir() else PACKAGE.parents[1]
CASES = ROOT / "fixtures" / "cases"
KNOWN_ISSUES = ROOT / "fixtures" / "known_issues"


def is_installed(path: str) -> bool:
    """Return whether a module or a folder of modules belongs to Python or to its packages."""
    return "-packages" in path or path.startswith(sysconfig.get_path("stdlib"))


def project_folders() -> tuple[str, ...]:
    """Return the folders from which this process imports the user's own modules."""
    folders = (Path(entry).absolute() for entry in sys.path if not is_installed(entry))
    own = (folder for folder in folders if folder.is_dir() and folder != PACKAGE.parent)
    return tuple(dict.fromkeys(map(str, own)))
