"""Long work says what it is doing, and how far it is."""

import threading

import pytest

from kconform.checking.narration import Narrator
from kconform.cli import progress

pytestmark = pytest.mark.unit


def test_the_steps_of_an_export_that_needs_a_second_conversion():
    said = []
    narrator = Narrator(said.append)
    for stage in ("export", "convert", "export", "convert", "load", "run", "run", "convert", "run"):
        narrator("stage", {"stage": stage})
    for probe in ("a", "a", "b"):
        narrator("probes", {"probes": [probe]})
        narrator("stage", {"stage": "run"})
    assert [*dict.fromkeys(said)] == [
        "step 1 of 4, loading the model and running it in Keras",
        "step 2 of 4, converting it",
        "step 3 of 4, judging it on the samples",
        "step 2 of 4, converting it (try 2)",
        "step 3 of 4, judging it on the samples (try 2)",
        "step 4 of 4, searching the domain (probe 1)",
        "step 4 of 4, searching the domain (probe 2)",
    ]


def test_a_log_gets_the_present_step_only_once_the_work_is_long(monkeypatch, capfd):
    with progress.ShownProgress() as shown:
        shown.at("converting")
    assert capfd.readouterr().err == ""
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_SIGNS", 0.01)
    shown, lines, printed = progress.ShownProgress(), [], threading.Event()
    monkeypatch.setattr(
        shown._console, "print", lambda text, **_: (lines.append(text), printed.set())
    )
    shown.at("converting \x1b[31m")
    with shown:
        assert printed.wait(60)
    assert lines[0].startswith("after ") and "s: converting" in lines[0] and "\x1b" not in lines[0]
