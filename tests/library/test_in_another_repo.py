"""The plugin gives another repo's tests `conforms`, and leaves the rest of that repo alone."""

import pytest

DRAWN = """
from hypothesis import given, settings
from kconform import strategies

@settings(max_examples=4)
@given(model=strategies.slices())
def test_slices(model, conforms):
    conforms(model)
"""
ORDINARY = """
import gc, signal
from hypothesis import given, settings, strategies as st
from hypothesis.internal.conjecture import providers

def test_its_own_fixtures_and_process(device):
    assert device == "theirs"
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert gc.isenabled() and not gc.get_freeze_count()

@given(st.integers())
def test_its_own_hypothesis(n):
    assert settings.default.deadline and not settings.default.suppress_health_check
    assert providers._get_local_constants is not providers.Constants
"""
CONFTEST = """
import pytest

def pytest_addoption(parser):
    parser.addoption("--device", default="theirs")
    parser.addoption("--profile", action="store_true")

@pytest.fixture
def device(request):
    return request.config.getoption("device")
"""
ROUTES = ("--route", "concrete", "--route=config")


@pytest.fixture
def repo(repo_without_toolchains, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    repo_without_toolchains.write(test_a=DRAWN, test_b=ORDINARY, conftest=CONFTEST)
    return repo_without_toolchains


@pytest.mark.parametrize("args", [[], ["-n2"]])
def test_only_the_tests_that_take_conforms_change(repo, args):
    code, output = repo.pytest(*ROUTES, "--profile", "--kconform-device=cpu", *args)
    assert code == 0 and "4 passed" in output, output
    assert "--device is taken in this repo, so use --kconform-device" in output
    by_route = [
        [r["case"] for r in repo.results if r["route"] == n] for n in ("concrete", "config")
    ]
    assert by_route[0] == by_route[1] and len(by_route[0]) == 4


@pytest.mark.parametrize("args", [["--budget=0.0001"], ["--budget=0.0001", "-n2"], ["--shard=2/2"]])
def test_a_budget_or_a_shard_drops_no_other_test(repo, args):
    assert "2 passed" in repo.pytest(*ROUTES, *args)[1]


def test_a_run_without_conformance_tests_writes_no_report(repo):
    assert repo.pytest("test_b.py")[0] == 0
    assert not (repo.folder / "reports").exists()


def test_an_empty_shard_does_not_hide_another_tests_failure(repo):
    repo.write(test_c="def test_fails(): assert False")
    assert repo.pytest(*ROUTES, "--shard=2/2")[0] == 1


def test_a_conftest_can_load_the_plugin(repo_without_toolchains):
    repo = repo_without_toolchains
    repo.write(test_a=DRAWN, conftest="pytest_plugins = ['kconform.plugin']")
    done = repo.run("-m", "pytest", "--route=concrete", env={})
    assert done.returncode == 0 and len(repo.results) == 4, done.stdout


def test_a_failure_is_replayed_until_it_passes(repo):
    assert repo.pytest("test_a.py", "--route=concrete", STANDIN_WRONG="x0")[0] == 1
    again = ("test_b.py", "--route=concrete", "--replay=reports/latest")
    code, output = repo.pytest(*again, STANDIN_WRONG="x0")
    assert code == 1 and "FAILED kconform::test_earlier_failure[slicing_" in output
    assert repo.pytest(*again)[0] == 0
    assert "failures kept for replay" not in repo.pytest(*again)[1]


def test_case_files_run_under_their_names(repo):
    case = "def build(): ..."
    repo.write(cases__in__from_a_report=case, cases__in__helper="X = 1", by_path=case)
    repo.write(test_c="def test_it(conforms): conforms('by_path.py')")
    code, output = repo.pytest("test_c.py", "--route=concrete", "--case", "cases", "-v")
    assert code == 0 and "test_pinned_case[from_a_report-concrete-cpu]" in output
    assert {result["case"] for result in repo.results} == {"from_a_report", "by_path"}


def test_anything_else_is_refused_with_the_way_on(repo):
    repo.write(test_c="def test_it(conforms): conforms(object())")
    code, output = repo.pytest("test_c.py", "--route=concrete")
    assert code == 1 and "give a Keras model to the fixture assert_conforms" in output
