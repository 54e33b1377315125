"""Where the suite's files are: inside an installed wheel, or in the checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE / "_suite" if (PACKAGE / "_suite").is_dir() else PACKAGE.parents[1]
CASES = ROOT / "fixtures" / "cases"
KNOWN_ISSUES = ROOT / "fixtures" / "known_issues"
