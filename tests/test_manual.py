"""The commands that the manual shows work, and print what is shown."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from guides import assert_shown, examples, exit_code, files
from kconform.bundle import command as verify_command
from kconform.cli.parser import command_parser
from kconform.core.paths import ROOT
from made_reports import check, write_report

README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md")), *sorted(ROOT.glob("reports/*.md"))]

#: The pages whose commands run as they are written.
AS_WRITTEN = ["running", "checking", "cases", "exporting", "domain", "quantization"]
AS_WRITTEN += ["findings", "baselines", "inspecting"]
#: These have a test of their own, below or in tests/library/test_guides.py.
WITH_A_TEST = ["backends", "bundles", "ci", "comparing", "own-converter", "own-layer"]
#: The commands of these pages are only parsed, and this is what running them would take.
ONLY_PARSED = {
    "bisecting": "a package index",
    "development": "these very tests",
    "devices": "other hardware",
    "federated": "another environment",
    "known-issues": "every witness, and edits to the clone",
    "mutants": "a long measurement",
    "nightly": "hours, and another host",
    "performance": "a long measurement",
    "pretrained": "a model hub",
    "routes": "the check that checking.md runs already",
    "stacks": "other environments",
}
#: Keeps a run of the suite to one small model.
ONE_CASE = ["-n0", "suites/test_pinned.py", "-k", "pinned_case and control_plain_static"]
SAVES_A_MODEL = """
import keras
x = keras.Input((4,), name="x")
keras.Model(x, {"y": keras.layers.Dense(2)(x)}).save("model.keras")
"""


def named(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def typed(command, run_suite, warm_python, lent_workers, tmp_path, monkeypatch):
    """Runs a page's command in a folder like a clone, and holds it to the lines shown under it."""
    for folder in ("fixtures", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    # `issues` and `night job` start the suite themselves. It is to use this session's fork servers.
    for name in [name for name in os.environ if name.startswith("PYTEST_XDIST")]:
        monkeypatch.delenv(name)
    for name, value in (lent_workers | {"PYTEST_ADDOPTS": "-pwarm"}).items():
        monkeypatch.setenv(name, value)

    def run(words, shown=()):
        program, *args = words
        if program == "kconform":
            code, output, errors = command(*args)
            assert code == exit_code(shown), output + errors
        elif args[:1] == ["bundle/verify.py"]:
            # In a process of its own, so that it uses the bundle's copy of kconform.
            done = subprocess.run([sys.executable, *args], capture_output=True, text=True)
            output = done.stdout
            assert done.returncode == 0, output + done.stderr
        elif program == "python":
            done = warm_python(tmp_path, *args)
            output = done.stdout
            assert done.returncode == 1, done.stderr
        else:
            assert program == "./run"
            suite = run_suite(*args, *([] if shown else ["--collect-only", "-qq"]))
            output = suite.output
            assert suite.code == 0, output
        assert_shown(shown, output)
        return output

    return run


def write_files(page):
    for name, text in files(page).items():
        Path(name).write_text(text)


@pytest.mark.parametrize("page", [README, *(DOCS / f"{n}.md" for n in AS_WRITTEN)], ids=named)
def test_the_commands_that_a_page_shows(page, typed):
    write_files(page)
    found = list(examples(page))
    assert found
    for words, shown in found:
        # It needs a driver, and tests/checking/test_software_gpu.py runs it where there is one.
        if "--software-gpu" not in words:
            typed(words, shown)


def test_the_commands_that_compare_reports(typed):
    write_files(DOCS / "cases.md")
    for stack in ("tf215", "tf219", "latest"):
        write_report(Path(".tox", stack, "report"), [check("sin")], stack=stack)
    for words, shown in examples(DOCS / "comparing.md"):
        expanded = (
            sorted(map(str, Path().glob(word))) if "*" in word else [word] for word in words
        )
        typed([word for each in expanded for word in each], shown)


def test_the_commands_that_check_on_another_machine(typed, run_suite, tmp_path):
    for words, shown in examples(DOCS / "bundles.md"):
        if words[0] == "./run":
            # The suite runs in the clone, which must not get the bundle.
            args = (w.replace("--bundle=", f"--bundle={tmp_path}{os.sep}") for w in words[1:])
            suite = run_suite(*args, *ONE_CASE)
            assert suite.code == 0 and "bundle: 1 file" in suite.output, suite.output
        else:
            output = typed(words, shown)
    assert "1 check: 0 with new findings" in output


def test_the_commands_of_a_night(typed):
    plan, job, conclude = (words for words, _ in examples(DOCS / "ci.md"))
    typed(plan)
    typed([*job, "--route=concrete", *ONE_CASE])
    assert typed(conclude).endswith("the night is green\n")
    assert Path("night/report/index.html").exists() and Path("night/next/default").is_dir()


@pytest.mark.parametrize(
    "backend", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in ("jax", "torch")]
)
def test_the_commands_on_another_back_end(backend, typed, real_checker, warm_python, tmp_path):
    if backend not in real_checker.stack.versions:
        pytest.skip(f"`./run --setup --backend {backend}` installs it")
    Path("save.py").write_text(SAVES_A_MODEL)
    assert warm_python(tmp_path, "save.py").returncode == 0
    commands = [words for words, _ in examples(DOCS / "backends.md") if backend in words]
    own = [words for words in commands if words[0] == "kconform"]
    assert own
    for words in own:
        typed([*words, "--route=keras_file"] if words[1] == "check" else words)


def test_no_page_has_commands_that_are_forgotten():
    with_commands = {page.stem for page in DOCS.glob("*.md") if any(examples(page))}
    assert with_commands == {*AS_WRITTEN, *WITH_A_TEST, *ONLY_PARSED}


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=named)
def test_the_real_parsers_take_every_command(page, pytestconfig):
    for words, _ in examples(page):
        # A shell variable stands for a number.
        program, *args = (re.sub(r"^\$\w+$", "1", word) for word in words)
        program = Path(program).name
        if program == "kconform" and args[0] == "run":
            program, args = "run", args[1:]
        if program == "kconform":
            command_parser().parse_args(args)
        elif program in ("run", "pytest"):
            # This session's parser has pytest's options, xdist's and the suite's.
            pytestconfig._parser.parse([word for word in args if word != "--setup"])
        elif args[:1] == ["bundle/verify.py"]:
            verify_command._parser().parse_args(args[1:])


def anchors(page):
    # A line of code may begin with # too.
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_the_readme_shows_the_test_that_its_guide_runs():
    shown = files(README)
    assert shown and shown.items() <= files(DOCS / "own-layer.md").items()
