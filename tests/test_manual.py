"""The commands that the README and the guides show work, and print what is shown."""

import re

import pytest

from guides import assert_shown, examples
from kconform.core.paths import ROOT

GUIDES = ["running", "checking", "exporting", "quantization", "findings", "baselines"]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("reports/*.md")]


@pytest.mark.parametrize("name", ["README.md", *(f"docs/{guide}.md" for guide in GUIDES)])
def test_the_commands_that_a_page_shows(name, command, run_suite, warm_python, tmp_path):
    for folder in ("fixtures", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    found = list(examples(ROOT / name))
    assert found
    for (program, *args), shown in found:
        if program == "kconform":
            code, output, errors = command(*args)
            assert code == ("fail" in "".join(shown)), errors
        elif program == "python":
            done = warm_python(tmp_path, *args)
            output = done.stdout
            assert done.returncode == 1, done.stderr
        elif "--software-gpu" in args:
            # It needs a driver, and tests/checking/test_software_gpu.py runs it where there is one.
            continue
        else:
            assert program == "./run"
            run = run_suite(*args, *([] if shown else ["--collect-only", "-qq"]))
            output = run.output
            assert run.code == 0, output
        assert_shown(shown, output)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)
