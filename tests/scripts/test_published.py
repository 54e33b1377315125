"""What reports/ publishes agrees with the known issues and the catalogue."""

import re

from fixtures.operators import CATALOGUE
from kconform.checking.known.files import load_known_issues
from kconform.core.case import load_case
from scripts.publish import FAULTS, SUPPORT, SUPPORT_DTYPES
from scripts.support_table import issue_table, remedy_table

ISSUES = load_known_issues()
SCRIPTS = {path.stem: path for path in FAULTS.glob("*.py")}
STALE = "run `python -m scripts.publish`"


def test_the_support_table_has_todays_known_issues_and_operators():
    text = SUPPORT.read_text(encoding="utf-8")
    assert issue_table(ISSUES, SCRIPTS) + "\n\n" in text, STALE
    assert remedy_table() + "\n\n" in text, STALE
    operators = text.partition("## Known issues")[0] + SUPPORT_DTYPES.read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| `([\w.]+)`.*\| (.*) \|$", operators)
    assert {op for op, _ in rows} == {entry.op for entry in CATALOGUE.values()}, STALE
    cited = {name for _, names in rows for name in names.split(", ") if name}
    assert cited <= {issue.id for issue in ISSUES}, STALE


def test_every_silent_fault_that_any_cpu_shows_has_a_script_without_kconform():
    silent = {issue.id: issue for issue in ISSUES if issue.silent}
    anywhere = {
        n for n, each in silent.items() if "gpu" not in each.devices and not each.processors
    }
    assert anywhere <= set(SCRIPTS), STALE
    for name, path in SCRIPTS.items():
        source = load_case(path).source
        assert source.startswith(f'"""{silent[name].routes[0]}/'), STALE
        assert "kconform" not in source
