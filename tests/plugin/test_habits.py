"""What a user of pytest expects to work does, in a clone and under `kconform run`."""

import re

import pytest

from kconform.core.paths import ROOT
from kconform.routes import ROUTES
from nights import KCONFORM_RUN, Night

DRAWN = ("-k", "basic_indexing", "--route=concrete")


@pytest.fixture
def collected(forked_suite):
    def ids_and_summary(*args):
        *ids, _, summary = forked_suite("--collect-only", "-q", *args).output.splitlines()
        return ids, summary

    return ids_and_summary


def test_the_hypothesis_seed_is_the_seed(tmp_path):
    huge = 2**100
    ours, theirs, other = (
        Night(tmp_path / str(n), *DRAWN, seed).ended()
        for n, seed in enumerate([f"--seed={huge}", f"--hypothesis-seed={huge}", "--seed=8"])
    )
    assert theirs.run["seed"] == huge
    assert ours.results == theirs.results != other.results


@pytest.mark.parametrize("args", [["--hypothesis-seed=x"], ["--hypothesis-seed=1", "--seed=2"]])
def test_a_seed_that_cannot_be_used_is_a_usage_error(forked_suite, args):
    run = forked_suite(*args)
    assert run.code == pytest.ExitCode.USAGE_ERROR and "--hypothesis-seed" in run.output


def test_a_failed_test_runs_alone_by_its_id_and_by_lf_with_or_without_xdist(tmp_path):
    def run(name, *args):
        night = Night(tmp_path / name, *args, command=KCONFORM_RUN, cwd=tmp_path, wrong="^argmax")
        return night.ended()

    first = run("first", "-m", "pinned", "--route=concrete", "-n1")
    [failed] = re.findall(r"(?m)^FAILED (\S+)", first.output)
    for again in (run("id", failed, "-p", "no:xdist"), run("lf", "--lf", "-n0")):
        assert again.code == 1, again.output
        assert [result["case"] for result in again.results] == ["argmax_plain"]


@pytest.mark.parametrize("path", ["notes.py", ".", "suites/test_nothing.py"])
def test_a_path_that_is_no_test_of_the_suite_is_refused(tmp_path, path):
    (tmp_path / "notes.py").touch()
    night = Night(tmp_path, path, command=KCONFORM_RUN, cwd=tmp_path).ended()
    assert night.code == pytest.ExitCode.USAGE_ERROR
    assert "no test of the suite, which has suites/test_blocks.py" in night.output


def test_the_help_begins_with_the_suites_own_options(fresh_command):
    code, out, _ = fresh_command("run", "--help")
    assert code == 0 and "--profile" in "".join(out.splitlines()[:12]) and "--route" in out


def test_every_test_has_the_marker_of_a_family_and_the_count_is_true(collected):
    families = re.findall(r'(?m)^    "(\w+): ', (ROOT / "pyproject.toml").read_text())
    ids, summary = collected("--profile=full", "-m", " or ".join(families))
    assert summary.startswith(f"{len(ids)} tests collected")


def test_an_operator_is_in_the_ids_of_its_tests(collected):
    ids, _ = collected("-k", "floor_divide", "--profile=full")
    assert "suites/test_operators.py::test_plain_use[ops.floor_divide-onnx-cpu]" in ids


def test_a_test_that_is_no_part_of_the_suite_is_collected_whatever_its_parameters(collected):
    ids, _ = collected(__file__, "-k", "own_parameter")
    assert len(ids) == 1


@pytest.mark.parametrize("route", ["onnx"])
def test_a_route_can_be_a_tests_own_parameter(route):
    assert route in ROUTES
