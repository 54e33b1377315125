"""A seed alone decides which models are generated."""

import sys

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from fixtures.graph_case import as_case
from fixtures.strategies import mixed


def drawn(strategy, count):
    examples = []

    @seed(1)
    @settings(max_examples=count)
    @given(strategy)
    def collect(example):
        examples.append(example)

    collect()
    return examples


def test_importing_a_module_changes_no_draw(tmp_path, monkeypatch):
    before = drawn(st.integers(), 300)
    (tmp_path / "edited.py").write_text(f"NUMBERS = {list(range(1000, 1200))}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "edited", __import__("edited"))
    assert drawn(st.integers(), 300) == before


def test_a_round_is_not_filled_with_near_copies():
    graphs = drawn(mixed.graphs(), 30)
    assert len({tuple(node.op for node in graph.nodes) for graph in graphs}) >= 24
    assert len({as_case(graph).name for graph in graphs}) == 30


def test_the_seed_decides_models_and_verdicts_on_every_route(run_suite):
    def checks(*args, env=None):
        run = run_suite("-k", "test_basic_indexing", "--route=concrete", *args, env=env)
        assert run.code == 0, run.output
        return run.results

    first = checks("--seed=7")
    again = checks("--seed=7", "--route=config", "-n", "1", env={"CI": "1", "PYTHONHASHSEED": "5"})
    assert [result for result in again if result["route"] == "concrete"] == first
    assert [r["case"] for r in again if r["route"] == "config"] == [r["case"] for r in first]
    # Hypothesis begins every run with the simplest model.
    assert len({r["case"] for r in checks("--seed=8")} & {r["case"] for r in first}) <= 2


def test_nightly_takes_a_fresh_seed(run_suite):
    headers = {
        line
        for _ in range(2)
        for line in run_suite("--profile=nightly", "--collect-only", "-k", "none").output.split(
            "\n"
        )
        if line.startswith("kconform: profile nightly, seed ")
    }
    assert len(headers) == 2
